#include "tui/export/verdict.h"

#include <inttypes.h>
#include <stdio.h>

#define say(sentences, ...) strings_add_owned(sentences, text_format(__VA_ARGS__))

struct label count_label(int64_t count, const char *noun)
{
    struct label label;
    snprintf(label.text, sizeof(label.text), "%" PRId64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return label;
}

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
            expected->seq, count_label(last - expected->seq, "record").text);
}

static void explain_good(struct strings *sentences, const struct verdict *verdict)
{
    say(sentences, "OK: %s and %s checked; the chain is unbroken.",
        count_label(verdict->head.seq, "record").text, count_label(verdict->blobs, "blob").text);
    if (verdict->pruned > 0)
        say(sentences, "Pruned, as the log records: %s.",
            count_label(verdict->pruned, "blob").text);
    if (verdict->recoveries > 0)
        say(sentences, "Set aside after a crash: %s.",
            count_label(verdict->recoveries, "torn line").text);
    if (verdict->torn_bytes > 0)
        say(sentences,
            "The last line is torn (%s): a crash cut a write short, or a running gate is making "
            "one. It is not a record, and the gate sets it aside when it next starts.",
            count_label(verdict->torn_bytes, "byte").text);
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
