#include "engine/model/proposal.h"

#include <limits.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"

#define BLANKS " \t\r\n"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

const char *const route_names[] = {"client", "json", "raw", NULL};

const struct schema proposal_schema = SCHEMA(proposal,
    FIELD(proposal, id, FIELD_STRING),
    FIELD(proposal, name, FIELD_STRING),
    FIELD(proposal, agent, FIELD_STRING),
    FIELD(proposal, code, FIELD_BYTES),
    FIELD(proposal, language, FIELD_STRING),
    FIELD(proposal, reason, FIELD_STRING),
    FIELD(proposal, context, FIELD_BYTES),
    FIELD(proposal, session, FIELD_STRING),
    FIELD(proposal, shell, FIELD_STRING),
    FIELD(proposal, cwd, FIELD_STRING),
    FIELD(proposal, fixed_cwd, FIELD_BOOL),
    FIELD(proposal, takes_input, FIELD_BOOL),
    FIELD(proposal, args, FIELD_STRINGS),
    FIELD(proposal, hosts, FIELD_STRINGS),
    FIELD(proposal, timeout, FIELD_DURATION),
    FIELD(proposal, memory, FIELD_SIZE),
    FIELD(proposal, withheld, FIELD_STRINGS));

struct input_file {
    char *path;
    struct buffer content;
    bool executable;
};

static const struct schema input_schema = SCHEMA(input_file,
    FIELD(input_file, path, FIELD_STRING, .required = true),
    FIELD(input_file, content, FIELD_BYTES, .required = true),
    FIELD(input_file, executable, FIELD_BOOL));

void proposal_free(struct proposal *proposal)
{
    schema_free(&proposal_schema, proposal);
}

static void input_free(struct input_file *input)
{
    schema_free(&input_schema, input);
}

static bool add_input(struct bundle_writer *writer, const json_t *object, struct error *error)
{
    OWNED(input_free) struct input_file input = {0};
    if (!json_is_object(object))
        return error_set(error, "each must be an object with \"path\" and \"content\"");
    if (!schema_from_json(&input_schema, object, &input, error))
        return false;
    struct bundle_entry entry = {
        .path = input.path + (text_starts(input.path, "./") ? 2 : 0),
        .type = FILE_REGULAR,
        .mode = input.executable ? 0755 : 0644,
        .size = (int64_t)input.content.size,
    };
    if (!tree_path_is_plain(entry.path))
        return error_set(error, "\"%s\" must be a relative path without \"..\"", input.path);
    return bundle_add(writer, &entry, buffer_text(&input.content), error);
}

/* Either spelling of "inputs", as the list. */
static json_t *inputs_as_list(json_t *inputs)
{
    if (!json_is_object(inputs))
        return json_incref(inputs);
    json_t *list = json_array();
    for (void *at = json_object_iter(inputs); at; at = json_object_iter_next(inputs, at))
        json_array_append_new(list, json_pack("{ss sO}", "path", json_object_iter_key(at),
                                              "content", json_object_iter_value(at)));
    return list;
}

static bool read_inputs(json_t *inputs, int *bundle, struct error *error)
{
    OWNED_JSON json_t *list = inputs_as_list(inputs);
    if (list && !json_is_null(list) && !json_is_array(list))
        return error_set(error, "must be a list of files, or an object of paths and their text");
    if (json_array_size(list) == 0)
        return true;
    OWNED_FD int file = fd_from_bytes("", 0, error);
    if (file < 0)
        return false;
    struct bundle_writer writer = {.fd = file, .limit = INPUTS_LIMIT};
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add_input(&writer, json_array_get(list, i), error))
            return false;
    *bundle = take_fd(&file);
    return true;
}

bool proposal_from_json(const json_t *object, struct proposal *proposal, int *inputs,
                        struct error *error)
{
    *inputs = -1;
    if (!schema_from_json(&proposal_schema, object, proposal, error))
        return false;
    if (proposal->code.size == 0 && !json_is_string(json_object_get(object, "code")))
        return error_set(error, "the proposal has no \"code\"");
    return read_inputs(json_object_get(object, "inputs"), inputs, error) ||
           error_wrap(error, "inputs");
}

bool proposal_id_is_valid(const char *id)
{
    size_t length = id ? strspn(id, LETTERS_AND_DIGITS "._-:") : 0;
    return length > 0 && length <= ID_LIMIT && id[length] == '\0' && id[0] != '.' && id[0] != '-';
}

static size_t size_of_text(const char *text)
{
    return text ? strlen(text) : 0;
}

static size_t size_of_list(const struct strings *list)
{
    size_t size = 0;
    list_each (item, list)
        size += strlen(*item) + 1;
    return size;
}

size_t proposal_size(const struct proposal *proposal)
{
    enum { COST_OF_AN_ITEM = 40 };
    size_t size = 0;
    for (const struct field *field = proposal_schema.fields; field->name; field++) {
        const void *member = (const char *)proposal + field->offset;
        if (field->type == FIELD_STRING)
            size += size_of_text(*(char *const *)member);
        else if (field->type == FIELD_BYTES)
            size += ((const struct buffer *)member)->size;
        else if (field->type == FIELD_STRINGS)
            size += size_of_list(member) +
                    ((const struct strings *)member)->count * COST_OF_AN_ITEM;
    }
    return size;
}

static bool check_sizes(const struct proposal *proposal, struct error *error)
{
    const struct {
        const char *key;
        size_t size;
        size_t limit;
    } sizes[] = {
        {"language", size_of_text(proposal->language), NAME_MAX},
        {"name", size_of_text(proposal->name), NAME_MAX},
        {"agent", size_of_text(proposal->agent), NAME_MAX},
        {"session", size_of_text(proposal->session), NAME_MAX},
        {"shell", size_of_text(proposal->shell), NAME_MAX},
        {"cwd", size_of_text(proposal->cwd), PATH_MAX},
        {"reason", size_of_text(proposal->reason), 16 << 10},
        {"context", proposal->context.size, 1 << 20},
        {"args", size_of_list(&proposal->args), 128 << 10},
        {"hosts", size_of_list(&proposal->hosts), 4 << 10},
        {"withheld", size_of_list(&proposal->withheld), 1 << 20},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i].size > sizes[i].limit)
            return error_set(error, "\"%s\" is %zu bytes long, and the limit is %zu", sizes[i].key,
                             sizes[i].size, sizes[i].limit);
    return true;
}

static bool check_values(const struct proposal *proposal, struct error *error)
{
    if (proposal->id && !proposal_id_is_valid(proposal->id))
        return error_set(error,
                         "\"id\" must be up to %d letters, digits and \"._-:\", and not start "
                         "with \".\" or \"-\"",
                         ID_LIMIT);
    if (proposal->cwd && proposal->cwd[0] != '/')
        return error_set(error, "\"cwd\" must be an absolute path");
    if (proposal->timeout < 0 || proposal->memory < 0)
        return error_set(error, "\"timeout\" and \"memory\" cannot be negative");
    return true;
}

enum { SHORTEST_FENCE = 3 };

/* Judged by the first and last line, so that a CRLF file inside a here-document stays one. */
static bool was_saved_with_crlf(const struct buffer *code)
{
    const char *first = memchr(code->data, '\n', code->size);
    const char *last = memrchr(code->data, '\n', code->size);
    return first &&
           ((first > code->data && first[-1] == '\r') || (last > code->data && last[-1] == '\r'));
}

static bool was_saved_with_cr(const struct buffer *code)
{
    return code->data[code->size - 1] == '\r' && !memchr(code->data, '\n', code->size);
}

/* Any other carriage return stays, to be flagged. The last may have lost its LF to $(...). */
static void mend_line_ends(struct buffer *code)
{
    bool cr_alone = was_saved_with_cr(code);
    if (!cr_alone && !was_saved_with_crlf(code))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < code->size; i++) {
        char byte = code->data[i];
        if (byte == '\r' && (cr_alone || i + 1 == code->size))
            code->data[kept++] = '\n';
        else if (byte != '\r' || code->data[i + 1] != '\n')
            code->data[kept++] = byte;
    }
    buffer_resize(code, kept);
}

static bool is_blank(const char *text)
{
    return text[strspn(text, BLANKS)] == '\0';
}

static const char *next_line(const char *text)
{
    const char *end = strchrnul(text, '\n');
    return *end ? end + 1 : end;
}

/* How many of `mark` a line starts with, if enough for a fence. */
static size_t fence_width(const char *line, char mark)
{
    size_t width = strspn(line, (const char[]){mark, '\0'});
    return width >= SHORTEST_FENCE ? width : 0;
}

/* The line that closes a fence, or NULL. Fenced blocks that the script holds are passed over. */
static const char *find_closing_fence(const char *body, char mark, size_t width)
{
    size_t inner = 0;
    for (const char *line = body; *line; line = next_line(line)) {
        const char *start = line + strspn(line, " ");
        size_t found = fence_width(start, mark);
        if (found < width)
            continue;
        const char *after = start + found + strspn(start + found, " \t");
        if (*after != '\n' && *after != '\0')
            inner++;
        else if (inner-- == 0)
            return line;
    }
    return NULL;
}

/* The language that a label's first word names: "Python 3", " sh title=a". */
static enum language language_from_label(const char *label)
{
    label += strspn(label, " \t");
    OWNED_MEMORY char *word = text_slice(label, strcspn(label, BLANKS));
    return language_from_name(word);
}

static bool remove_fence(struct buffer *code, enum language *fenced, struct error *error)
{
    const char *opening = code->data + strspn(code->data, BLANKS);
    size_t width = *opening == '`' || *opening == '~' ? fence_width(opening, *opening) : 0;
    if (width == 0)
        return true;
    const char *body = next_line(opening);
    const char *closing = find_closing_fence(body, *opening, width);
    if (!closing)
        return error_set(error, "the script opens a Markdown fence and never closes it, so it may "
                                "have been cut short");
    if (!is_blank(next_line(closing)))
        return error_set(error, "more text follows the script's Markdown fence: send one block, "
                                "or the code alone");
    *fenced = language_from_label(opening + width);
    size_t start = (size_t)(body - code->data);
    buffer_resize(code, (size_t)(closing - code->data));
    buffer_drop_front(code, start);
    return true;
}

/* script_tidy, which also gives the language that a Markdown fence named, if any. */
static bool script_unwrap(struct buffer *code, enum language *fenced, struct error *error)
{
    *fenced = LANGUAGE_UNKNOWN;
    if (!text_check_encoding(code->data, code->size, error))
        return false;
    if (code->size > SCRIPT_LIMIT)
        return error_set(error, "the script is larger than the limit of %d MiB",
                         SCRIPT_LIMIT >> 20);
    /* Shells drop NUL bytes, so what ran would not be what was shown. */
    if (memchr(buffer_text(code), '\0', code->size))
        return error_set(error, "the script holds a NUL byte: it is binary or UTF-16, and must "
                                "be saved as UTF-8 text");
    if (text_starts(buffer_text(code), BYTE_ORDER_MARK))
        buffer_drop_front(code, strlen(BYTE_ORDER_MARK));
    if (code->size > 0) {
        mend_line_ends(code);
        if (!remove_fence(code, fenced, error))
            return false;
    }
    return !is_blank(buffer_text(code)) || error_set(error, "the script is empty");
}

bool script_tidy(struct buffer *code, struct error *error)
{
    enum language fenced;
    return script_unwrap(code, &fenced, error);
}

/* Programs that fill in a template send "" for what they do not have. */
static void drop_empty_texts(struct proposal *proposal)
{
    for (const struct field *field = proposal_schema.fields; field->name; field++) {
        char **text = (char **)((char *)proposal + field->offset);
        if (field->type == FIELD_STRING && text_equal(*text, ""))
            text_replace(text, NULL);
    }
}

static bool refuse_language(const char *what, const char *spelling, size_t size,
                            struct error *error)
{
    OWNED_BUFFER struct buffer known = {0};
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++)
        buffer_format(&known, "%s%s", known.size ? ", " : "", language_names[language]);
    return error_set(error, "unknown %s \"%.*s\": the languages are %s", what,
                     (int)(size < NAME_MAX ? size : NAME_MAX), spelling, known.data);
}

static bool choose_language(const struct proposal *proposal, enum language fenced,
                            enum language *language, struct error *error)
{
    const struct buffer *code = &proposal->code;
    if (proposal->language) {
        *language = language_from_label(proposal->language);
        return *language != LANGUAGE_UNKNOWN ||
               refuse_language("language", proposal->language, strlen(proposal->language), error);
    }
    const enum language hints[] = {
        language_from_shebang(code->data, code->size),
        proposal->name ? language_from_path(proposal->name) : LANGUAGE_UNKNOWN,
        fenced,
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        *language = hints[i];
        if (*language != LANGUAGE_UNKNOWN)
            return true;
    }
    return !text_starts(code->data, "#!") ||
           refuse_language("interpreter", code->data, strcspn(code->data, "\n"), error);
}

bool proposal_prepare(struct proposal *proposal, enum language *language, struct error *error)
{
    enum language fenced;
    drop_empty_texts(proposal);
    return check_sizes(proposal, error) && check_values(proposal, error) &&
           script_unwrap(&proposal->code, &fenced, error) &&
           choose_language(proposal, fenced, language, error);
}
