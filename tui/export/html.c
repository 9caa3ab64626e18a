#include "tui/export/html.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "engine/base/clock.h"
#include "tui/export/verdict.h"
#include "tui/render.h"

/* The page shows this much of each; the rest is in the log and blobs beside it. */
enum { SCRIPT_SHOWN = 256 << 10, TEXT_SHOWN = 32 << 10, FACTS_SHOWN = 200 };

static void add_escaped(struct buffer *out, const struct buffer *rendered)
{
    static const char special[] = "<>&\"'";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
    for (const char *text = buffer_text(rendered); *text;) {
        size_t size = strcspn(text, special);
        buffer_add(out, text, size);
        text += size;
        if (*text)
            buffer_add_text(out, entities[strchr(special, *text++) - special]);
    }
}

static void add_text(struct buffer *out, const char *text, size_t size, bool keep_tabs)
{
    OWNED_BUFFER struct buffer rendered = {0};
    (keep_tabs ? render_block : render_line)(&rendered, text, size);
    add_escaped(out, &rendered);
}

void html(struct buffer *out, const char *template, ...)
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

void html_time(struct buffer *out, int64_t time)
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
    if (fact->kind != FACT_DIFF)
        return "";
    return *line == '+'   ? " class=\"added\""
           : *line == '-' ? " class=\"removed\""
           : *line == ' ' ? ""
                          : " class=\"hunk\"";
}

static void add_lines(struct buffer *out, const struct fact *fact, size_t shown)
{
    const char *text = buffer_text(&fact->text);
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

static void add_block(struct buffer *out, const struct fact *fact)
{
    size_t limit = fact->kind == FACT_TEXT ? TEXT_SHOWN : SCRIPT_SHOWN;
    size_t shown = fact->text.size < limit ? fact->text.size : limit;
    html(out, "<dd><div class=\"block%s\">", fact->kind == FACT_SCRIPT ? " script" : "");
    add_lines(out, fact, shown);
    html(out, "</div><small>sha256 %s</small>", fact->sha256);
    if (shown < fact->text.size)
        html(out,
             "<p class=\"warning\">Only the first %s of %s is shown. All of it is in " BLOBS_FOLDER
             "/%s.</p>",
             size_label((int64_t)shown).text, size_label((int64_t)fact->text.size).text,
             fact->sha256);
    html(out, "</dd>\n");
}

static void add_facts(struct buffer *out, const struct step *step)
{
    int64_t plain = 0;
    list_each (fact, &step->facts) {
        if (fact->kind == FACT_PLAIN && ++plain > FACTS_SHOWN)
            continue;
        html(out, "<dt>%s</dt>", fact->label);
        if (fact->kind != FACT_PLAIN && fact->kind != FACT_WARNING) {
            add_block(out, fact);
            continue;
        }
        html(out, "<dd class=\"%s\">", fact->kind == FACT_WARNING ? "warning" : "plain");
        add_text(out, buffer_text(&fact->text), fact->text.size, false);
        html(out, "</dd>\n");
    }
    if (plain > FACTS_SHOWN)
        html(out,
             "<dt>not shown</dt><dd class=\"warning\">%s of this record; see " AUDIT_FILE "</dd>",
             count_label(plain - FACTS_SHOWN, "more item").text);
}

void html_step(struct buffer *out, const struct step *step)
{
    html(out, "<li><h3><b>%s</b> <span>%s</span> <small>", step->event, step->headline);
    html_time(out, step->time);
    buffer_format(out, " &middot; record %" PRId64 "</small></h3>\n<dl>", step->seq);
    add_facts(out, step);
    html(out, "</dl></li>\n");
}
