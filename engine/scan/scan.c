#include "engine/scan/scan.h"

#include "engine/base/path.h"
#include "engine/scan/match/match.h"
#include "engine/scan/shell/reader.h"
#include "engine/scan/source/reader.h"

/* All that is read a second time may be this many times the script, and this much more. */
enum { REREADING_FACTOR = 4, REREADING_ALLOWANCE = 1 << 20 };

static void scan_fragment(struct fragment *fragment);

/* Called after each step of a reader: findings are limited, so they must come in reading order. */
static void scan_nested(struct fragment *fragment)
{
    list_each (nested, &fragment->nested)
        scan_fragment(nested);
    free(take(fragment->nested).items);
}

static bool scan_batch(void *context, const struct shell_batch *batch)
{
    struct shell_reader *reader = context;
    reader->batch = batch;
    const struct shell_command *first = batch->commands.items;
    list_each (command, &batch->commands) {
        if (!fragment_has_time(reader->fragment, excerpt_origin(&batch->values, 0)))
            return false;
        shell_reader_command(reader, command);
        scan_nested(reader->fragment);
        if (command->piped && command + 1 < batch->commands.items + batch->commands.count)
            continue;
        if (command > first)
            shell_reader_pipeline(reader, first, command);
        first = command + 1;
    }
    return true;
}

/* Frees what the fragment owns. */
static void scan_fragment(struct fragment *fragment)
{
    OWNED_MEMORY char *valid = replace_invalid_utf8(fragment->code, fragment->size);
    OWNED_MEMORY unsigned char *marks = must_allocate(fragment->size + 1, 1);
    fragment->code = valid ? valid : fragment->code;
    fragment->marks = marks;
    if (language_is_shell(fragment->language)) {
        struct shell_reader reader = {fragment};
        fragment_give_up(fragment, shell_parse(fragment->language, fragment->code, fragment->size,
                                               marks, scan_batch, &reader));
        shell_reader_free(&reader);
    } else {
        struct source_reader *reader = source_reader_new(fragment);
        while (source_reader_advance(reader))
            scan_nested(fragment);
        source_reader_free(reader);
    }
    match_text(fragment);
    excerpt_free(&fragment->source);
    free(fragment->folder);
}

/* One bare \n means that a shell sees each \r as part of a word, so they must stay. */
static bool ends_lines_with_crlf(struct cursor in)
{
    bool any = false;
    for (; (in.at = cursor_find(&in, '\n')) < in.size; in.at++, any = true)
        if (in.at == 0 || in.code[in.at - 1] != '\r')
            return false;
    return any;
}

/* Leaves out the marks of a file saved on Windows. False if it has none. */
static bool strip_windows_marks(struct cursor in, struct excerpt *stripped)
{
    bool crlf = ends_lines_with_crlf(in);
    in.at = cursor_sees(&in, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (!crlf && in.at == 0)
        return false;
    while (in.at < in.size) {
        size_t end = crlf ? cursor_find(&in, '\n') : in.size;
        bool whole = end < in.size;
        excerpt_add(stripped, in.code + in.at, end - whole - in.at, in.at);
        excerpt_add(stripped, "\n", whole, end - whole);
        in.at = end + whole;
    }
    return true;
}

void scan(struct rules *rules, const struct scan_input *input, struct flags *flags)
{
    OWNED_MEMORY bool *exhausted = must_allocate(rules->list.count, sizeof(bool));
    struct scan_state state = {
        rules,
        input,
        .findings.incomplete_at = NOWHERE,
        .exhausted = exhausted,
        .bytes_left = REREADING_FACTOR * input->size + REREADING_ALLOWANCE,
    };
    struct fragment script = {
        &state,
        input->language ?: language_guess(input->code, input->size),
        input->code,
        input->size,
        .folder = path_resolve(input->workspace, ".", input->start ? input->start : "."),
    };
    if (strip_windows_marks((struct cursor){input->code, input->size}, &script.source)) {
        script.code = buffer_text(&script.source.text);
        script.size = script.source.text.size;
    }
    scan_fragment(&script);
    findings_finish(&state.findings, input->code, input->size, flags);
}

static bool is_unseen_example(UNUSED void *context, const char *path)
{
    return text_starts(path_name(path), "unseen");
}

static enum language example_language(const struct rule *rule, const char *example)
{
    enum language named = language_from_shebang(example, strlen(example));
    if (named)
        return named;
    return rule->languages.count ? language_from_name(rule->languages.items[0])
                                 : language_guess(example, strlen(example));
}

static bool flags_example(struct rules *rules, const struct rule *rule, const char *example)
{
    struct scan_input input = {example, strlen(example), example_language(rule, example),
                               .workspace = "/home/user/project", .is_unseen = is_unseen_example};
    OWNED_FLAGS struct flags flags = {0};
    scan(rules, &input, &flags);
    list_each (flag, &flags)
        if (text_equal(flag->rule, rule->id))
            return true;
    return false;
}

void rule_test(struct rules *rules, const struct rule *rule, struct strings *failures)
{
    bool *disabled = &rules->list.items[rule - rules->list.items].disabled;
    bool was_disabled = take(*disabled);
    if (rule->match.count == 0)
        strings_add(failures, "has no example under \"match\"");
    list_each (example, &rule->match)
        if (!flags_example(rules, rule, *example))
            strings_add_owned(failures, text_format("must match, but does not: %s", *example));
    list_each (example, &rule->no_match)
        if (flags_example(rules, rule, *example))
            strings_add_owned(failures, text_format("must not match, but does: %s", *example));
    *disabled = was_disabled;
}
