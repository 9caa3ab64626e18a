#include "engine/scan/match/fragment.h"

#include <time.h>

enum { FLAG_LIMIT = 200, RULE_FLAG_LIMIT = 50, NESTING_LIMIT = 8 };
/* No rule, however it is written, may hold the gate up for longer: in microseconds. */
enum { TIME_ALLOWANCE = 300000, BYTES_PER_MICROSECOND = 4 };

static size_t script_offset(struct fragment *fragment, size_t at)
{
    for (; fragment && fragment->source.pieces.count; fragment = fragment->parent)
        at = excerpt_origin(&fragment->source, at);
    return at;
}

void fragment_give_up(struct fragment *fragment, size_t at)
{
    size_t *first = &fragment->state->findings.incomplete_at;
    size_t offset = at == NOWHERE ? NOWHERE : script_offset(fragment, at);
    *first = offset < *first ? offset : *first;
}

static int64_t microseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

bool fragment_has_time(struct fragment *fragment, size_t at)
{
    /* Processor time counts, so that a busy machine raises no flag; but it is slow to read. */
    struct scan_state *state = fragment->state;
    int64_t tick = microseconds(CLOCK_MONOTONIC_COARSE);
    if (state->out_of_time || tick == state->tick)
        return !state->out_of_time;
    state->tick = tick;
    int64_t now = microseconds(CLOCK_THREAD_CPUTIME_ID);
    if (!state->deadline)
        state->deadline = now + TIME_ALLOWANCE +
                          (int64_t)state->input->size / BYTES_PER_MICROSECOND;
    state->out_of_time = now > state->deadline;
    if (state->out_of_time)
        fragment_give_up(fragment, at);
    return !state->out_of_time;
}

bool fragment_spend(struct fragment *fragment, size_t bytes, size_t at)
{
    struct scan_state *state = fragment->state;
    bool affordable = bytes < state->bytes_left && fragment_has_time(fragment, at);
    state->bytes_left = affordable ? state->bytes_left - bytes : 0;
    if (!affordable)
        fragment_give_up(fragment, at);
    return affordable;
}

void fragment_queue(struct fragment *fragment, enum language language,
                    const struct excerpt *excerpt, struct scan_span part)
{
    enum { SETUP_COST = 64 };
    size_t origin = excerpt_origin(excerpt, part.start);
    if (fragment->depth == NESTING_LIMIT) {
        fragment_give_up(fragment, origin);
    } else if (fragment_spend(fragment, part.end - part.start + SETUP_COST, origin)) {
        struct fragment *nested = list_add(&fragment->nested);
        *nested = (struct fragment){fragment->state, language,
                                    .folder = text_copy(fragment->folder), .parent = fragment,
                                    .depth = fragment->depth + 1};
        excerpt_add_part(&nested->source, excerpt, part.start, part.end);
        excerpt_add(&nested->source, "", 0, excerpt_origin(excerpt, part.end));
        nested->code = buffer_text(&nested->source.text);
        nested->size = nested->source.text.size;
    }
}

/* False once the rule has no more room. Each rule has room for one at least. */
static bool findings_add(struct findings *findings, struct finding finding)
{
    size_t of_rule = 0;
    list_each (other, findings) {
        if (other->rule != finding.rule || other->stopped != finding.stopped)
            continue;
        if (other->where.start == finding.where.start || other->where.end == finding.where.end)
            return true;
        of_rule++;
    }
    if (of_rule == 0 || (of_rule < RULE_FLAG_LIMIT && findings->count < FLAG_LIMIT)) {
        *list_add(findings) = finding;
        return true;
    }
    if (!findings->left_out.rule || findings->left_out.rule->severity < finding.rule->severity)
        findings->left_out = finding;
    return false;
}

void fragment_add_finding(struct fragment *fragment, size_t rule, struct scan_span where,
                          bool stopped)
{
    struct scan_state *state = fragment->state;
    size_t last = where.end > where.start ? where.end - 1 : where.start;
    struct finding finding = {
        &state->rules->list.items[rule],
        {script_offset(fragment, where.start), script_offset(fragment, last) + 1},
        stopped};
    if (!findings_add(&state->findings, finding) || stopped)
        state->exhausted[rule] = true;
}

static struct flag *add_flag(struct flags *flags, const struct finding *finding, const char *id,
                             char *message)
{
    struct flag *flag = list_add(flags);
    flag->rule = text_copy(id);
    flag->category = finding->rule->category;
    flag->severity = finding->stopped ? SEVERITY_HIGH : finding->rule->severity;
    flag->offset = (int64_t)finding->where.start;
    flag->length = (int64_t)finding->where.end - flag->offset;
    flag->message = message;
    return flag;
}

static void add_flags(const struct findings *findings, struct flags *flags)
{
    list_each (finding, findings) {
        const struct rule *rule = finding->rule;
        if (finding->stopped)
            add_flag(flags, finding, "scan.match-limit",
                     text_format("is too tangled for the rule %s to check", rule->id));
        else
            add_flag(flags, finding, rule->id, text_copy(rule->message));
    }
    if (findings->left_out.rule)
        add_flag(flags, &findings->left_out, "scan.more-flags",
                 text_format("has more flags than are shown, such as %s here",
                             findings->left_out.rule->id));
    if (findings->incomplete_at != NOWHERE) {
        static const struct rule grade = {.category = CATEGORY_HIDDEN_TEXT,
                                          .severity = SEVERITY_HIGH};
        size_t at = findings->incomplete_at;
        add_flag(flags, &(struct finding){&grade, {at, at + 1}}, "scan.incomplete",
                 text_copy("is unclosed or too intricate from here on, so flags may be missing"));
    }
}

static int compare_flags(const void *left, const void *right)
{
    const struct flag *a = left;
    const struct flag *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->severity != b->severity ? (int)b->severity - (int)a->severity
                                      : strcmp(a->rule, b->rule);
}

/* Keeps a span inside the script, and from ending in the middle of a character. */
static void fit_span(struct flag *flag, const char *code, int64_t size)
{
    if (flag->offset >= size)
        flag->offset = size ? size - 1 : 0;
    int64_t end = flag->offset + (flag->length > 0 ? flag->length : 1);
    for (int extra = 0; extra < 3 && end < size && is_continuation_byte(code[end]); extra++)
        end++;
    flag->length = (end < size ? end : size) - flag->offset;
}

static void find_lines(struct flag *flag, const struct flag *end, const char *code, size_t size)
{
    struct cursor in = {code, size};
    in.at = cursor_sees(&in, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (int64_t line = 1, column = 1; flag < end; flag++) {
        in.size = (size_t)flag->offset > in.at ? (size_t)flag->offset : in.at;
        for (size_t newline = 0; (newline = cursor_find(&in, '\n')) < in.size;
             in.at = newline + 1) {
            line++;
            column = 1;
        }
        for (; in.at < in.size; in.at++)
            column += !is_continuation_byte(code[in.at]);
        flag->line = line;
        flag->column = column;
    }
}

void findings_finish(struct findings *findings, const char *code, size_t size, struct flags *flags)
{
    size_t first = flags->count;
    add_flags(findings, flags);
    free(findings->items);
    if (flags->count == first)
        return;
    for (size_t i = first; i < flags->count; i++)
        fit_span(&flags->items[i], code, (int64_t)size);
    qsort(flags->items + first, flags->count - first, sizeof *flags->items, compare_flags);
    find_lines(flags->items + first, flags->items + flags->count, code, size);
}
