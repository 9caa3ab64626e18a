#include "tui/export/page.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/u64_map.h"
#include "tui/export/verdict.h"
#include "tui/phrase.h"
#include "tui/render.h"

/* The page shows this much of each; the rest is in the log and blobs beside it. */
enum { SCRIPT_SHOWN = 256 << 10, TEXT_SHOWN = 32 << 10, FACTS_SHOWN = 200 };

static void add_text(struct buffer *out, const char *text, size_t size, bool keep_tabs)
{
    static const char special[] = "<>&\"'";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
    OWNED_BUFFER struct buffer rendered = {0};
    (keep_tabs ? render_block : render_line)(&rendered, text, size);
    for (const char *rest = buffer_text(&rendered); *rest;) {
        size_t plain = strcspn(rest, special);
        buffer_add(out, rest, plain);
        rest += plain;
        if (*rest)
            buffer_add_text(out, entities[strchr(special, *rest++) - special]);
    }
}

/* Adds the template as it is, and each argument rendered and escaped. Only %s is understood. */
PRINTF_LIKE(2) static void html(struct buffer *out, const char *template, ...)
{
    va_list arguments;
    va_start(arguments, template);
    for (const char *gap; (gap = strstr(template, "%s")); template = gap + 2) {
        const char *text = va_arg(arguments, const char *);
        buffer_add(out, template, gap - template);
        add_text(out, text, strlen(text), false);
    }
    buffer_add_text(out, template);
    va_end(arguments);
}

/* In UTC, to the second. */
static void html_time(struct buffer *out, int64_t time)
{
    struct label label = clock_label(time);
    buffer_format(out, "<time datetime=\"%s\">%.10s %.8s</time>", label.text, label.text,
                  label.text + strlen("YYYY-MM-DDT"));
}

static void add_flags(struct buffer *out, const struct flags *flags, int64_t line, size_t *next)
{
    for (; *next < flags->count && flags->items[*next].line <= line; ++*next) {
        const struct flag *flag = &flags->items[*next];
        const char *severity = severity_names[flag->severity];
        html(out, "<p class=\"flag %s\"><b>%s</b> %s: %s <small>%s</small></p>", severity, severity,
             category_names[flag->category], flag->message, flag->rule);
    }
}

static const char *line_class(const struct fact *fact, const char *line)
{
    if (fact->kind != BODY_DIFF)
        return "";
    return *line == '+'   ? " class=\"added\""
           : *line == '-' ? " class=\"removed\""
           : *line == ' ' ? ""
                          : " class=\"hunk\"";
}

static void add_lines(struct buffer *out, const struct fact *fact, size_t shown)
{
    const char *text = buffer_text(&fact->body);
    const char *end = text + shown;
    size_t next_flag = 0;
    for (int64_t number = 1; text < end; number++) {
        const char *newline = memchr(text, '\n', end - text);
        size_t size = (newline ? newline : end) - text;
        buffer_format(out, "<code%s>", line_class(fact, text));
        add_text(out, text, size, true);
        html(out, "</code>\n");
        add_flags(out, &fact->flags, number, &next_flag);
        text += size + 1;
    }
    add_flags(out, &fact->flags, INT64_MAX, &next_flag);
}

static void add_body(struct buffer *out, const struct fact *fact)
{
    size_t limit = fact->kind == BODY_TEXT ? TEXT_SHOWN : SCRIPT_SHOWN;
    html(out, "<div class=\"block%s\">", fact->kind == BODY_SCRIPT ? " script" : "");
    add_lines(out, fact, MIN(fact->body.size, limit));
    html(out, "</div>");
    if (fact->body.size > limit)
        html(out,
             "<p class=\"warning\">Only the first %s of %s is shown. All of it is in the record "
             "beside this page.</p>",
             size_label((int64_t)limit).text, size_label((int64_t)fact->body.size).text);
}

static void add_facts(struct buffer *out, const struct timeline_step *step)
{
    OWNED_U64_MAP struct u64_map counts = {0}; /* by label, so no list crowds others out */
    int64_t left_out = 0;
    list_each (fact, &step->facts) {
        int64_t count = ++*u64_map_place(&counts, text_key(fact->label));
        if (!fact->weight && !fact->kind && count > FACTS_SHOWN) {
            left_out++;
            continue;
        }
        html(out, "<dt>%s</dt><dd class=\"%s\">", fact->label, fact->weight ? "warning" : "plain");
        add_text(out, buffer_text(&fact->text), fact->text.size, false);
        if (fact->kind)
            add_body(out, fact);
        html(out, "</dd>\n");
    }
    if (left_out > 0)
        html(out,
             "<dt>not shown</dt><dd class=\"warning\">%s of this record; see " AUDIT_FILE "</dd>",
             phrase_count(left_out, "more item").text);
}

/* Each is an item of a list, with all its facts. */
static void add_steps(struct buffer *out, const struct timeline *timeline)
{
    list_each (step, &timeline->steps) {
        html(out, "<li><h3><b>%s</b> <span>%s</span> <small>", step->event, step->headline);
        html_time(out, step->time);
        buffer_format(out, " &middot; record %" PRId64 "</small></h3>\n<dl>", step->seq);
        add_facts(out, step);
        html(out, "</dl></li>\n");
    }
}

__asm__(".pushsection .rodata\n"
        "page_style: .incbin \"tui/export/page.css\"\n"
        ".byte 0\n"
        ".popsection");
extern const char page_style[] __attribute__((visibility("hidden")));

enum { GATE_RECORDS_SHOWN = 200 };

/* Each counts the records of one event, or those of them that hold some text. */
static const struct tile {
    const char *title;
    const char *event;
    const char *text;
} tiles[] = {
    {"proposed", "proposed"},
    {"flagged", "proposed", "\"flags\":[{"},
    {"approved by a person", "approved", "\"by\":\"operator:"},
    {"approved by a policy", "approved", "\"by\":\"policy:"},
    {"edits", "edited"},
    {"rejected", "rejected"},
    {"ran to an end", "finished"},
    {"gate errors", "failed"},
    {"gathered from drafts", "gathered"},
    {"changes kept", "kept"},
    {"changes discarded", "discarded"},
    {"changes undone", "undone"},
    {"ports forwarded", "forwarded"},
    {"malformed, refused", "refused"},
};

static const char *const outside[] = {
    "Anything that an agent did without going through this gate.",
    "Whether an agent's name and reason are true. They are its own words; uids come from the "
    "kernel.",
    "What a script read. Workspace files appear only where a run changed them.",
    "What passed over a granted connection, beyond its host and its size, or over a forwarded "
    "port.",
    "Output past the limit, changed files past the size of a diff, and blobs that were pruned.",
    "Whether the person who approved a script had read it.",
    "Whether the clock was right. Times are those of the gate's machine, in UTC.",
    "Whether the gate's own user, or root, cut the log or wrote it anew. Only a checkpoint that "
    "was kept elsewhere shows that.",
};

struct log_totals {
    int64_t counts[COUNT_OF(tiles)];
    int64_t stories;
    int64_t gate_records[GATE_RECORDS_SHOWN]; /* a ring of the last ones' offsets */
    int64_t gate_record_count;
    struct label first;
    struct label last;
};

static bool count_record(void *context, const struct record *record, struct error *error UNUSED)
{
    struct log_totals *totals = context;
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        totals->counts[i] += span_is(record->event, tiles[i].event) &&
                             (!tiles[i].text || record_has(record, tiles[i].text));
    totals->stories += timeline_starts_story(record);
    if (record->id.size == 0 || span_is(record->status, "active") ||
        span_is(record->status, "revoked"))
        totals->gate_records[totals->gate_record_count++ % GATE_RECORDS_SHOWN] = record->offset;
    size_t date = strlen("YYYY-MM-DD");
    memcpy(totals->last.text, record->time.data, record->time.size < date ? 0 : date);
    if (!*totals->first.text)
        totals->first = totals->last;
    return true;
}

static void add_head(struct buffer *out, const struct page *page, const struct log_totals *totals)
{
    html(out, "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
              "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
              "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
              "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
              "<title>signoff audit record</title>\n<style>\n");
    buffer_add_text(out, page_style);
    html(out,
         "</style></head><body>\n<header><h1>signoff audit record</h1>\n"
         "<p>Scripts that agents proposed, who decided on each, and what came of it.</p>"
         "<p><small>%s &middot; %s to %s &middot; exported ",
         page->origin, totals->first.text, totals->last.text);
    html_time(out, clock_now());
    html(out, " &middot; all times UTC</small></p></header>\n");
}

static void add_verdict(struct buffer *out, const struct page *page)
{
    OWNED_STRINGS struct strings sentences = verdict_explain(page->verdict, page->expected);
    OWNED_MEMORY char *checkpoint = checkpoint_text(&page->verdict->head);
    bool good = verdict_is_good(page->verdict);
    html(out, "<section class=\"verdict %s\">", good ? "good" : "bad");
    list_each (sentence, &sentences)
        html(out, "<p>%s</p>\n", *sentence);
    if (good)
        html(out, "<p>This copy ends at checkpoint <code>%s</code>.</p>", checkpoint);
    else
        html(out, "<p>Do not rely on what follows: it shows the log as it now stands.</p>");
    html(out, "<p>This page is only a view. The evidence is " AUDIT_FILE " and " BLOBS_FOLDER
              "/ beside it; <code>signoff log verify FOLDER</code> checks them again.</p>"
              "</section>\n");
}

static void add_summary(struct buffer *out, const struct log_totals *totals)
{
    html(out, "<h2>Summary</h2><ul class=\"tiles\">\n");
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        buffer_format(out, "<li%s><b>%" PRId64 "</b> %s</li>\n",
                      totals->counts[i] ? "" : " class=\"none\"", totals->counts[i],
                      tiles[i].title);
    html(out, "</ul>\n");
}

static const char *tone_of(const struct story *story)
{
    const struct run_report *report = &story->finished.report;
    if (!status_is_final(story->status))
        return "open";
    if (story->is_gathered)
        return story->changes_status == CHANGES_KEPT ? "good" : "not-run";
    if (story->status == STATUS_DONE)
        return report->exit_code == 0 && report->stop_reason == STOP_EXIT ? "good" : "bad";
    return story->status == STATUS_ERROR ? "bad" : "not-run";
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void add_story(struct buffer *out, const struct timeline *timeline)
{
    const struct story *story = &timeline->story;
    const char *severity = severity_names[flags_highest(&story_version(story)->flags)];
    OWNED_MEMORY char *title = timeline_title(&story->proposed);
    OWNED_MEMORY char *outcome = timeline_outcome(story);
    const struct actor *decider = story->is_gathered ? &story_vote(story, QUESTION_KEEP)->actor
                                                     : story_decider(story);
    html(out, "<details class=\"story %s%s\"><summary>", tone_of(story),
         *severity ? " flagged" : "");
    html_time(out, story->proposed_at);
    html(out,
         "<span><b>%s</b> <small>%s</small></span><span>%s</span>"
         "<span><i class=\"%s\">%s</i></span><span>%s%s</span><span class=\"outcome\">%s</span>"
         "</summary>\n<ol>",
         title, or_dash(story->id), or_dash(story->proposed.agent), severity, severity,
         decider->kind ? actor_label(decider).text : or_dash(NULL),
         story->edited.actor.kind ? ", edited" : "", outcome);
    add_steps(out, timeline);
    html(out, "</ol></details>\n");
}

static void add_stories_heading(struct buffer *out, int64_t shown, int64_t all)
{
    static const char *const views[][2] = {{"all", "All"},         {"flagged", "Flagged"},
                                           {"good", "Succeeded"},  {"bad", "Failed"},
                                           {"not-run", "Not run"}, {"open", "Still open"}};
    html(out, "<h2>Proposals</h2>\n");
    if (shown < all)
        html(out,
             "<p class=\"warning\">This page shows %s of the %s in the log. The options of "
             "<code>signoff log export</code> choose others.</p>",
             phrase_count(shown, "proposal").text, phrase_count(all, "proposal").text);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        html(out, "<input type=\"radio\" name=\"view\" id=\"%s\"%s><label for=\"%s\">%s</label>\n",
             views[i][0], i == 0 ? " checked" : "", views[i][0], views[i][1]);
    html(out,
         "<div class=\"stories\"><div class=\"columns\"><span>Proposed</span><span>Script</span>"
         "<span>Agent</span><span>Flags</span><span>Decided by</span><span>Outcome</span>"
         "</div>\n");
}

static bool flush(struct buffer *out, int file, struct error *error)
{
    size_t size = out->size;
    out->size = 0;
    return fd_write_all(file, out->data, size, error);
}

/* One that cannot be read is a line on the page: a damaged log must still be open to inspection. */
static void add_timeline(struct buffer *out, const struct page *page, const struct offsets *offsets,
                         void (*add)(struct buffer *out, const struct timeline *timeline))
{
    OWNED_TIMELINE struct timeline timeline = {page->log, page->stories};
    struct error error;
    if (timeline_read(&timeline, page->blobs, offsets, &error))
        add(out, &timeline);
    else
        html(out, "<p class=\"warning\">%s</p>\n", error.text);
}

static void add_gate(struct buffer *out, const struct page *page, struct log_totals *totals)
{
    int64_t all = totals->gate_record_count;
    int64_t shown = all < GATE_RECORDS_SHOWN ? all : GATE_RECORDS_SHOWN;
    html(out,
         "<h2>The gate itself</h2><details class=\"gate\"><summary>Starts and their settings, "
         "standing approvals, sessions, forwarded ports, refused input, prunes and crashes: "
         "%s%s</summary><ol>\n",
         shown < all ? "the last " : "", phrase_count(shown, "record").text);
    for (int64_t i = all - shown; i < all; i++)
        add_timeline(out, page, &(struct offsets){&totals->gate_records[i % GATE_RECORDS_SHOWN], 1},
                     add_steps);
    html(out, "</ol></details>\n");
}

static void add_outside(struct buffer *out)
{
    html(out, "<h2>What lies outside the record</h2><ul>\n");
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        html(out, "<li>%s</li>\n", outside[i]);
    html(out, "</ul>\n<footer><small>Made by signoff " SIGNOFF_VERSION ". Control and invisible "
              "characters are spelled out, as in ^M and &lt;U+202E&gt;.</small></footer>\n"
              "</body></html>\n");
}

static bool write_parts(const struct page *page, struct log_totals *totals, int file,
                        struct error *error)
{
    OWNED_BUFFER struct buffer out = {0};
    add_head(&out, page, totals);
    add_verdict(&out, page);
    add_summary(&out, totals);
    add_stories_heading(&out, (int64_t)page->stories->count, totals->stories);
    list_each (story, page->stories) {
        add_timeline(&out, page, &story->offsets, add_story);
        if (!flush(&out, file, error))
            return false;
    }
    html(&out, "</div>\n");
    add_gate(&out, page, totals);
    add_outside(&out);
    return flush(&out, file, error);
}

bool page_write(const struct page *page, int file, struct error *error)
{
    OWNED_READER struct reader reader = {.log = page->log, .lenient = true};
    struct log_totals totals = {0};
    if (!reader_each(&reader, count_record, &totals, error))
        return false;
    /* The renderer goes by the locale, and the page is UTF-8 whatever the terminal is. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t usual = uselocale(unicode);
    bool written = write_parts(page, &totals, file, error);
    uselocale(usual);
    if (unicode)
        freelocale(unicode);
    return written;
}
