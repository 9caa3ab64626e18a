#include "tui/export/page.h"

#include <inttypes.h>
#include <locale.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "tui/export/html.h"
#include "tui/export/verdict.h"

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
    {"changes kept", "kept"},
    {"changes discarded", "discarded"},
    {"changes undone", "undone"},
    {"malformed, refused", "refused"},
};

static const char *const outside[] = {
    "Anything that an agent did without going through this gate.",
    "Whether an agent's name and reason are true. They are its own words; uids come from the "
    "kernel.",
    "What a script read. Workspace files appear only where a run changed them.",
    "What passed over a granted connection, beyond its host and its size.",
    "Output past the limit, changed files past the size of a diff, and blobs that were pruned.",
    "Whether the person who approved a script had read it.",
    "Whether the clock was right. Times are those of the gate's machine, in UTC.",
    "Whether the gate's own user, or root, cut the log or wrote it anew. Only a checkpoint that "
    "was "
    "kept elsewhere shows that.",
};

struct survey {
    int64_t counts[COUNT_OF(tiles)];
    int64_t gate_records[GATE_RECORDS_SHOWN]; /* a ring of the last ones' offsets */
    int64_t gate_record_count;
    struct label first;
    struct label last;
};

static bool survey_record(void *context, const struct record *record, struct error *error UNUSED)
{
    struct survey *survey = context;
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        survey->counts[i] += span_is(record->event, tiles[i].event) &&
                             (!tiles[i].text || record_has(record, tiles[i].text));
    if (record->id.size == 0 || span_is(record->status, "active") ||
        span_is(record->status, "revoked"))
        survey->gate_records[survey->gate_record_count++ % GATE_RECORDS_SHOWN] = record->offset;
    size_t date = strlen("YYYY-MM-DD");
    memcpy(survey->last.text, record->time.data, record->time.size < date ? 0 : date);
    if (!*survey->first.text)
        survey->first = survey->last;
    return true;
}

static void add_head(struct buffer *out, const struct page *page, const struct survey *survey)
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
         page->origin, survey->first.text, survey->last.text);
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

static void add_summary(struct buffer *out, const struct survey *survey)
{
    html(out, "<h2>Summary</h2><ul class=\"tiles\">\n");
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        buffer_format(out, "<li%s><b>%" PRId64 "</b> %s</li>\n",
                      survey->counts[i] ? "" : " class=\"none\"", survey->counts[i],
                      tiles[i].title);
    html(out, "</ul>\n");
}

static const char *tone_of(const struct story *story)
{
    const struct run_report *report = &story->finished.report;
    if (!status_is_final(story->status))
        return "open";
    if (story->status == STATUS_DONE)
        return report->exit_code == 0 && report->stop_reason == STOP_EXIT ? "good" : "bad";
    return story->status == STATUS_ERROR ? "bad" : "not-run";
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void add_story(struct buffer *out, const struct account *account)
{
    const struct story *story = &account->story;
    const char *severity = severity_names[flags_highest(&story_version(story)->flags)];
    OWNED_MEMORY char *title = account_title(&story->proposed);
    OWNED_MEMORY char *outcome = account_outcome(story);
    html(out, "<details class=\"story %s%s\"><summary>", tone_of(story),
         *severity ? " flagged" : "");
    html_time(out, story->proposed_at);
    html(out,
         "<span><b>%s</b> <small>%s</small></span><span>%s</span>"
         "<span><i class=\"%s\">%s</i></span><span>%s%s</span><span class=\"outcome\">%s</span>"
         "</summary>\n<ol>",
         title, or_dash(story->id), or_dash(story->proposed.agent), severity, severity,
         story_decider(story)->kind ? actor_label(story_decider(story)).text : or_dash(NULL),
         story->edited.actor.kind ? ", edited" : "", outcome);
    list_each (step, &account->steps)
        html_step(out, step);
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
             count_label(shown, "proposal").text, count_label(all, "proposal").text);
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
static void add_account(struct buffer *out, const struct page *page, const struct offsets *offsets,
                        void (*add)(struct buffer *out, const struct account *account))
{
    OWNED_ACCOUNT struct account account = {0};
    struct error error;
    if (account_read(&account, page->log, page->blobs, offsets, &error))
        add(out, &account);
    else
        html(out, "<p class=\"warning\">%s</p>\n", error.text);
}

static void add_gate_record(struct buffer *out, const struct account *account)
{
    list_each (step, &account->steps)
        html_step(out, step);
}

static void add_gate(struct buffer *out, const struct page *page, struct survey *survey)
{
    int64_t all = survey->gate_record_count;
    int64_t shown = all < GATE_RECORDS_SHOWN ? all : GATE_RECORDS_SHOWN;
    html(out,
         "<h2>The gate itself</h2><details class=\"gate\"><summary>Starts and their settings, "
         "standing approvals, refused input, prunes and crashes: %s%s</summary><ol>\n",
         shown < all ? "the last " : "", count_label(shown, "record").text);
    for (int64_t i = all - shown; i < all; i++)
        add_account(out, page, &(struct offsets){&survey->gate_records[i % GATE_RECORDS_SHOWN], 1},
                    add_gate_record);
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

static bool write_parts(const struct page *page, struct survey *survey, int file,
                        struct error *error)
{
    OWNED_BUFFER struct buffer out = {0};
    add_head(&out, page, survey);
    add_verdict(&out, page);
    add_summary(&out, survey);
    add_stories_heading(&out, (int64_t)page->stories->count, survey->counts[0]);
    list_each (thread, page->stories) {
        add_account(&out, page, &thread->offsets, add_story);
        if (!flush(&out, file, error))
            return false;
    }
    html(&out, "</div>\n");
    add_gate(&out, page, survey);
    add_outside(&out);
    return flush(&out, file, error);
}

bool page_write(const struct page *page, int file, struct error *error)
{
    OWNED_READER struct reader reader = {.log = page->log, .lenient = true};
    struct survey survey = {0};
    if (!reader_each(&reader, survey_record, &survey, error))
        return false;
    /* The renderer goes by the locale, and the page is UTF-8 whatever the terminal is. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t usual = uselocale(unicode);
    bool written = write_parts(page, &survey, file, error);
    uselocale(usual);
    if (unicode)
        freelocale(unicode);
    return written;
}
