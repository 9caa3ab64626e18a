#include "tui/export/verdict.h"

#include <inttypes.h>

#include "tui/phrase.h"

#define say(sentences, ...) strings_add_owned(sentences, text_format(__VA_ARGS__))

static void explain_anchor(struct strings *sentences, int64_t last,
                           const struct checkpoint *expected)
{
    if (!expected)
        say(sentences, "The end is unanchored: without a checkpoint kept elsewhere (--expect), a "
                       "cut tail or a log rewritten whole would go unseen.");
    else if (expected->seq == last)
        say(sentences, "The checkpoint matches the last record, so the whole log is anchored.");
    else
        say(sentences, "The checkpoint matches record %" PRId64 "; the rest (%s) is unanchored.",
            expected->seq, phrase_count(last - expected->seq, "record").text);
}

static void explain_good(struct strings *sentences, const struct verdict *verdict)
{
    say(sentences, "OK: %s and %s checked; the chain is unbroken.",
        phrase_count(verdict->head.seq, "record").text, phrase_count(verdict->blobs, "blob").text);
    if (verdict->pruned > 0)
        say(sentences, "Pruned, as the log records: %s.",
            phrase_count(verdict->pruned, "blob").text);
    if (verdict->recoveries > 0)
        say(sentences, "Set aside after a crash: %s.",
            phrase_count(verdict->recoveries, "torn line").text);
    if (verdict->torn_bytes > 0)
        say(sentences,
            "The last line is torn (%s): a crash cut a write short, or a running gate is making "
            "one. It is not a record, and the gate sets it aside when it next starts.",
            phrase_count(verdict->torn_bytes, "byte").text);
}

struct strings verdict_explain(const struct verdict *verdict, const struct checkpoint *expected)
{
    struct strings sentences = {0};
    if (verdict_is_good(verdict)) {
        explain_good(&sentences, verdict);
        explain_anchor(&sentences, verdict->head.seq, expected);
    } else if (verdict->bad_record > 0) {
        say(&sentences, "FAILED at record %" PRId64 ": %s.", verdict->bad_record,
            verdict->fault.text);
    } else {
        say(&sentences, "FAILED: %s.", verdict->fault.text);
    }
    return sentences;
}
