#include "engine/scan/match/findings.h"

enum { FLAG_LIMIT = 200, RULE_FLAG_LIMIT = 50 };

bool findings_add(struct findings *findings, struct finding finding)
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

void findings_give_up(struct findings *findings, size_t at)
{
    if (!findings->incomplete || at < findings->incomplete_at)
        findings->incomplete_at = at;
    findings->incomplete = true;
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
    if (findings->incomplete) {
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
