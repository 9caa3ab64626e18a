#include "engine/scan/match/match.h"

#include <limits.h>

#include "engine/base/path.h"
#include "engine/scan/syntax.h"

/* How far a searching regex sees from where it starts. */
enum { SEARCH_WINDOW = 4096 };
enum { LEAST_BLANKS = 16 };

static bool is_live(const struct scan_state *state, const struct pattern *pattern)
{
    return pattern->rule == NOWHERE ||
           (!state->exhausted[pattern->rule] && !state->rules->list.items[pattern->rule].disabled);
}

static void record(struct fragment *fragment, const struct pattern *pattern,
                   enum match_result outcome, struct scan_span where)
{
    if (pattern->rule != NOWHERE)
        fragment_add_finding(fragment, pattern->rule, where, outcome == MATCH_STOPPED);
    else if (outcome == MATCH_STOPPED)
        fragment_give_up(fragment, where.start);
}

static const struct pattern_groups *groups_for(struct fragment *fragment, enum rule_context context)
{
    struct patterns *patterns = &fragment->state->rules->patterns;
    if (!patterns->groups[fragment->language][context].built)
        patterns_group(patterns, fragment->language, context);
    return &patterns->groups[fragment->language][context];
}

bool match_is_possible(struct fragment *fragment, enum rule_context context, const char *start,
                       size_t size)
{
    const struct pattern_groups *groups = groups_for(fragment, context);
    list_each (group, groups)
        if (size && prefilter_test(&group->prefilter, start, size))
            return !fragment->state->out_of_time;
    return false;
}

enum argument_use match_subject(struct fragment *fragment, enum rule_context context,
                                const char *subject, size_t size, struct scan_span where)
{
    if (!match_is_possible(fragment, context, subject, size))
        return USE_NONE;
    OWNED_MEMORY char *valid = replace_invalid_utf8(subject, size);
    struct cursor text = {valid ? valid : subject, size};
    const struct pattern_groups *groups = groups_for(fragment, context);
    enum argument_use use = USE_NONE;
    list_each (group, groups) {
        for (uint64_t left = prefilter_test(&group->prefilter, text.code, size); left;
             left &= left - 1) {
            struct pattern *pattern = group->patterns[__builtin_ctzll(left)];
            if (!is_live(fragment->state, pattern) || !fragment_has_time(fragment, where.start))
                continue;
            struct scan_span found;
            enum match_result outcome = pattern_match(&fragment->state->rules->patterns, pattern,
                                                      &text, false, &found);
            if (outcome != MATCH_NONE)
                record(fragment, pattern, outcome, where);
            if (outcome == MATCH_FOUND && pattern->use > use)
                use = pattern->use;
        }
    }
    return use;
}

static enum rule_context context_at(struct fragment *fragment, size_t at)
{
    static const enum rule_context contexts[TOKEN_COMMAND + 1] = {
        [TOKEN_COMMENT] = CONTEXT_COMMENT,
        [TOKEN_DOCSTRING] = CONTEXT_DOCSTRING,
        [TOKEN_STRING] = CONTEXT_STRING,
        [TOKEN_HEREDOC] = CONTEXT_HEREDOC,
    };
    return contexts[mark_token(fragment->marks[at])];
}

/* Returns where the pattern may next be tried: its matches do not overlap. */
static size_t search_at(struct fragment *fragment, struct pattern *pattern, size_t at)
{
    if (!(pattern->contexts >> context_at(fragment, at) & 1) ||
        !is_live(fragment->state, pattern) || !fragment_has_time(fragment, at))
        return at;
    size_t end = fragment->size - at > SEARCH_WINDOW ? at + SEARCH_WINDOW : fragment->size;
    while (end < fragment->size && is_continuation_byte(fragment->code[end]))
        end++;
    struct scan_span found = {at, at};
    enum match_result outcome = pattern_match(&fragment->state->rules->patterns, pattern,
                                              &(struct cursor){fragment->code, end, at},
                                              end < fragment->size, &found);
    if (outcome != MATCH_NONE)
        record(fragment, pattern, outcome, found);
    return found.end;
}

static void search_group(struct fragment *fragment, const struct pattern_group *group)
{
    size_t resume[PREFILTER_WIDTH] = {0};
    for (size_t at = 0; !fragment->state->out_of_time; at++) {
        at = prefilter_search(&group->prefilter, fragment->code, fragment->size, at);
        if (at == fragment->size)
            return;
        uint64_t left = prefilter_test(&group->prefilter, fragment->code + at, fragment->size - at);
        for (; left; left &= left - 1) {
            int i = __builtin_ctzll(left);
            if (at >= resume[i])
                resume[i] = search_at(fragment, group->patterns[i], at);
        }
    }
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Indentation starts as they do, so a regex that searched for them would be run on every line. */
static void match_blanks(struct fragment *fragment)
{
    for (size_t at = 0; at < fragment->size; at += LEAST_BLANKS) {
        if (!is_space(fragment->code[at]))
            continue;
        size_t start = at;
        while (start > 0 && is_space(fragment->code[start - 1]))
            start--;
        while (at < fragment->size && is_space(fragment->code[at]))
            at++;
        if (at - start < LEAST_BLANKS || at == fragment->size)
            continue;
        const char *newline = memrchr(fragment->code + start, '\n', at - start);
        size_t shown = newline ? (size_t)(newline + 1 - fragment->code) : start;
        match_subject(fragment, CONTEXT_BLANKS, fragment->code + start, at - start,
                      (struct scan_span){shown, at});
    }
}

void match_text(struct fragment *fragment)
{
    match_blanks(fragment);
    const struct pattern_groups *groups = groups_for(fragment, CONTEXT_CODE);
    list_each (group, groups)
        search_group(fragment, group);
}

/* What follows one of the spellings at the start of a path, or NULL. */
static const char *after_any(const char *path, const char *const *spellings)
{
    for (; *spellings; spellings++) {
        const char *rest = text_starts(path, *spellings) ? path + strlen(*spellings) : NULL;
        if (rest && (!*rest || *rest == '/'))
            return rest;
    }
    return NULL;
}

static const char *after_home(const char *path)
{
    static const char *const spellings[] = {"$HOME", "${HOME}", "$ENV{HOME}", NULL};
    if (text_starts(path, "${HOME__") ||
        (path[0] == '~' && (!path[1] || is_word(path[1]) || path[1] == '/')))
        return strchrnul(path, '/');
    return after_any(path, spellings);
}

static const char *after_current_folder(const char *path)
{
    static const char *const spellings[] = {"$PWD", "${PWD}", "$(pwd)", "$(pwd_-P)", "~+", NULL};
    return after_any(path, spellings);
}

/* The first `fixed` bytes of the path are a root, or climbs, which ".." does not undo. */
struct lexical_path {
    struct buffer path;
    size_t fixed;
};

static void climb(struct lexical_path *lexical)
{
    struct buffer *path = &lexical->path;
    if (path->size > lexical->fixed) {
        const char *slash = memrchr(path->data + lexical->fixed, '/', path->size - lexical->fixed);
        buffer_resize(path, slash ? (size_t)(slash - path->data) : lexical->fixed);
    } else if (!text_equal(buffer_text(path), "/")) {
        buffer_add_text(path, path->size ? "/.." : "..");
        lexical->fixed = path->size;
    }
}

static void follow(struct lexical_path *lexical, const char *path)
{
    for (size_t size = 0; *path; path += size + (path[size] == '/')) {
        size = strchrnul(path, '/') - path;
        if (words_have("..", path, size)) {
            climb(lexical);
        } else if (size && !words_have(".", path, size)) {
            if (lexical->path.size && lexical->path.data[lexical->path.size - 1] != '/')
                buffer_add_byte(&lexical->path, '/');
            buffer_add(&lexical->path, path, size);
        }
    }
}

static void start_path(struct lexical_path *lexical, const char *path)
{
    const char *rest = after_home(path);
    if (rest || path[0] == '/')
        buffer_add_text(&lexical->path, rest ? "~" : "/");
    lexical->fixed = lexical->path.size;
    follow(lexical, rest ? rest : path);
}

/* The part of the path inside the workspace, also where it climbs out and comes back; or NULL. */
static char *inside_workspace(const char *workspace, const char *path)
{
    struct lexical_path whole = {0};
    if (path[0] != '/')
        start_path(&whole, workspace);
    follow(&whole, path[0] == '/' ? "" : path);
    const char *below = path_below(workspace, path[0] == '/' ? path : buffer_text(&whole.path));
    char *inside = below ? text_copy(*below ? below : ".") : NULL;
    buffer_free(&whole.path);
    return inside;
}

char *path_resolve(const char *workspace, const char *folder, const char *path)
{
    const char *relative = after_current_folder(path);
    bool rooted = !relative && (path[0] == '/' || after_home(path));
    if (!relative && !rooted && path[0] == '$')
        return text_copy(path);
    struct lexical_path lexical = {0};
    start_path(&lexical, rooted ? path : folder);
    follow(&lexical, rooted ? "" : relative ? relative : path);
    const char *text = buffer_text(&lexical.path);
    /* A file that is merely named "~" is in the workspace. */
    char *resolved = !rooted && folder[0] != '~' && after_home(text) ? text_format("./%s", text)
                                                                     : NULL;
    if (workspace && (text[0] == '/' || text_starts(text, "..")))
        resolved = inside_workspace(workspace, text);
    resolved = resolved ? resolved : text_copy(*text ? text : ".");
    buffer_free(&lexical.path);
    return resolved;
}

static bool is_outside(const char *resolved)
{
    return is_one_of(resolved[0], "/~$") || path_below("..", resolved);
}

void match_path(struct fragment *fragment, const char *path, struct scan_span where)
{
    if (!*path || !fragment_has_time(fragment, where.start))
        return;
    /* The move to a folder outside has its flag; each word after it needs none. */
    bool plain = is_outside(fragment->folder) && !strstr(path, "..");
    const char *folder = plain ? "." : fragment->folder;
    OWNED_MEMORY char *resolved = path_resolve(fragment->state->input->workspace, folder, path);
    match_subject(fragment, CONTEXT_PATH, resolved, strlen(resolved), where);
}

bool match_unseen(struct fragment *fragment, const char *path, struct scan_span where)
{
    const struct scan_input *input = fragment->state->input;
    if (!input->is_unseen || !*path || strlen(path) >= PATH_MAX ||
        !fragment_has_time(fragment, where.start))
        return false;
    OWNED_MEMORY char *resolved = path_resolve(input->workspace, fragment->folder, path);
    if (is_outside(resolved) || text_equal(resolved, ".") ||
        !input->is_unseen(input->context, resolved))
        return false;
    match_subject(fragment, CONTEXT_UNSEEN, resolved, strlen(resolved), where);
    return true;
}

static bool match_module_files(struct fragment *fragment, const struct syntax *syntax,
                               const char *stem, struct scan_span where)
{
    for (const char *const *ending = syntax->module_endings; *ending; ending++) {
        OWNED_MEMORY char *path = text_format("%s%s", stem, *ending);
        if (match_unseen(fragment, path, where))
            return true;
    }
    return false;
}

static void match_module_path(struct fragment *fragment, const struct syntax *syntax,
                              const char *name, struct scan_span where)
{
    const char *location = fragment->depth ? NULL : fragment->state->input->location;
    char *current = fragment->folder;
    OWNED_MEMORY char *own = location ? path_resolve(NULL, ".", location) : NULL;
    fragment->folder = own ? own : current;
    if (is_one_of(name[0], "./~"))
        match_path(fragment, name, where);
    if (!syntax->relative_modules || is_one_of(name[0], "./"))
        match_module_files(fragment, syntax, name, where);
    fragment->folder = current;
}

void match_module(struct fragment *fragment, enum language language, const char *name,
                  struct scan_span where)
{
    const struct syntax *syntax = syntax_of(language);
    if (language == fragment->language)
        match_subject(fragment, CONTEXT_IMPORT, name, strlen(name), where);
    if (!syntax->dotted_modules) {
        match_module_path(fragment, syntax, name, where);
        return;
    }
    /* Importing a.b runs a as well. */
    OWNED_MEMORY char *stem = text_copy(name + strspn(name, "."));
    for (char *end = stem; *end && fragment->state->input->is_unseen; *end++ = '/') {
        end = strchrnul(end, '.');
        bool last = !take(*end);
        if (match_module_files(fragment, syntax, stem, where) || last)
            return;
    }
}
