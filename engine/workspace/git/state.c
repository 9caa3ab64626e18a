#include "engine/workspace/git/state.h"

#include <fnmatch.h>
#include <string.h>

#include "engine/base/map.h"
#include "engine/base/path.h"
#include "engine/base/tree.h"
#include "engine/workspace/git/config.h"

#define PACKED_REFS "packed-refs"

/* The first glob that matches the path, or a folder above it, decides. */
static const struct git_kind_rule {
    enum git_kind kind;
    bool per_worktree;
    const char *const *globs;
} kinds[] = {
    {GIT_KIND_FOREIGN, false, WORDS("*.lock", "*/.*", "hooks/*.sample", "logs/refs/replace")},
    {GIT_KIND_REF, true, WORDS("HEAD", "refs/bisect", "refs/worktree", "refs/rewritten")},
    {GIT_KIND_SHOWN, false,
     WORDS("refs/replace", "hooks", "info/exclude", "info/attributes", "info/user-*")},
    {GIT_KIND_REF, false, WORDS("refs")},
    {GIT_KIND_LOG, true, WORDS("logs/HEAD", "logs/refs/bisect", "logs/refs/worktree")},
    {GIT_KIND_STATE, false, WORDS(GIT_STASH_LOG, "shallow")},
    {GIT_KIND_LOG, false, WORDS("logs/refs")},
    {GIT_KIND_WHOLE, false, WORDS("config", PACKED_REFS, "objects/info/alternates")},
    {GIT_KIND_WHOLE, true, WORDS("index", "gitdir", "commondir", "COMMIT_EDITMSG", "FETCH_HEAD")},
    {GIT_KIND_SHOWN, true, WORDS("info/sparse-checkout", "config.worktree", "locked")},
    {GIT_KIND_PSEUDOREF, true, WORDS("ORIG_HEAD", "AUTO_MERGE")},
    {GIT_KIND_STATE, true,
     WORDS("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG",
           "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "BISECT_*")},
    {GIT_KIND_SEQUENCER, true, WORDS("rebase-merge", "rebase-apply", "sequencer")},
    {GIT_KIND_FOREIGN, true, WORDS("modules")},
    {GIT_KIND_FOREIGN, false, NULL},
};

/* The lines that a script may add to the files that can name a program or its options. */
static const struct git_screen_rule {
    const char *const *files;
    const char *const *lines;
} screens[] = {
    {WORDS("rebase-merge/git-rebase-todo*", "sequencer/todo"),
     WORDS("#*", "@(noop|break|b)",
           "@(pick|reword|edit|squash|fixup|drop|label|reset|merge|revert|update-ref|[presfdltmu]) "
           "*")},
    {WORDS("rebase-merge/strategy"), WORDS("@(ort|recursive|resolve|octopus|ours|subtree)")},
    {WORDS("sequencer/opts"), WORDS("\\[options]", "\t+([a-z-]) = @(true|false|+([0-9]))",
                                    "\tstrategy-option = @(ours|theirs)")},
    {WORDS("rebase-apply/apply-opt", "BISECT_NAMES"), WORDS("")},
    {WORDS("shallow"), WORDS("+([0-9a-f])")},
};

static const struct git_kind_rule *find_rule(const char *rest)
{
    const struct git_kind_rule *rule = kinds;
    while (rule->globs && !git_matches(rule->globs, rest, FNM_LEADING_DIR))
        rule++;
    return rule;
}

const char *git_after_own(const char *path)
{
    const char *slash = text_starts(path, "worktrees/") ? strchr(path + strlen("worktrees/"), '/')
                                                        : NULL;
    return slash ? slash + 1 : path;
}

bool git_belongs_to_worktree(const char *rest)
{
    OWNED_MEMORY char *first = text_slice(rest, strcspn(rest, "/"));
    return find_rule(text_equal(first, "modules") ? first : rest)->per_worktree;
}

enum git_kind git_kind_of_file(const char *path)
{
    const char *rest = git_after_own(path);
    const struct git_kind_rule *rule = find_rule(rest);
    return rest == path || rule->per_worktree ? rule->kind : GIT_KIND_FOREIGN;
}

enum git_kind git_kind_of_key(const char *key)
{
    const char *rest = git_after_own(key);
    if (text_starts(rest, "index/"))
        return GIT_KIND_ENTRY;
    if (text_starts(rest, "flags/"))
        return GIT_KIND_FLAGS;
    return text_starts(key, KEY_CONFIG)  ? GIT_KIND_SETTING
           : text_starts(key, KEY_LINK)  ? GIT_KIND_LINK
           : text_starts(key, KEY_SHOWN) ? GIT_KIND_SHOWN
                                         : git_kind_of_file(key);
}

bool git_is_ref_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at <= ' ' || strchr("\x7f~^:?*[\\", *at))
            return false;
    }
    return text_starts(name, "refs/") && tree_path_is_plain(name) && !strstr(name, "..") &&
           !strstr(name, "@{") && !text_ends(name, ".") && git_kind_of_file(name) == GIT_KIND_REF;
}

bool git_is_object_name(const char *text, size_t length, size_t hash_size)
{
    return length == 2 * hash_size && strspn(text, "0123456789abcdef") >= length &&
           strspn(text, "0") < length;
}

static bool has_own(const char *path, const char *own)
{
    return text_starts(path, own) && git_after_own(path) == path + strlen(own);
}

bool git_layout_has(const struct git_layout *layout, const char *path)
{
    list_each (worktree, &layout->worktrees) {
        if (has_own(path, worktree->own))
            return true;
    }
    return has_own(path, layout->primary) || (has_own(path, "") && !git_belongs_to_worktree(path));
}

static size_t line_length(const char *text)
{
    size_t length = strcspn(text, "\n");
    return length + (text[length] == '\n');
}

/* The name on a line of packed-refs, which the caller frees; NULL for a line that has none. */
static char *packed_name(const char *line)
{
    size_t value = strcspn(line, " \n");
    return strchr("#^", *line) || line[value] != ' '
               ? NULL
               : text_slice(line + value + 1, strcspn(line + value + 1, "\n"));
}

static struct git_file *add_value(struct git_files *state, const char *prefix, const char *name,
                                  const char *data, size_t size)
{
    OWNED_MEMORY char *key = text_format("%s%s", prefix, name);
    return git_files_add(state, key, data, size);
}

static void read_packed_refs(const char *line, struct git_files *state)
{
    for (; *line; line += line_length(line)) {
        OWNED_MEMORY char *name = packed_name(line);
        if (name && git_is_ref_name(name) && !git_belongs_to_worktree(name))
            git_files_add(state, name, line, strcspn(line, " "));
    }
}

static bool read_index(const struct git_file *file, size_t hash_size, struct git_files *state,
                       struct error *error)
{
    OWNED_INDEX_FILE struct index_file entries = {0};
    OWNED_MEMORY char *own = text_slice(file->path, git_after_own(file->path) - file->path);
    OWNED_MEMORY char *index = text_format("%sindex/", own);
    OWNED_MEMORY char *flags = text_format("%sflags/", own);
    if (!index_file_parse(&file->content, hash_size, &entries, error))
        return false;
    list_each (entry, &entries) {
        bool continues = entry > entries.items && text_equal(entry[-1].path, entry->path) &&
                         !entry[-1].only_intended;
        if (!entry->only_intended && !continues)
            add_value(state, index, entry->path, "", 0);
        if (!entry->only_intended)
            buffer_format(&state->items[state->count - 1].content, "%o %s %u\n", entry->mode,
                          entry->object.hex, entry->stage);
    }
    list_each (entry, &entries) {
        if (entry->skipped || entry->assumed_unchanged || entry->only_intended)
            buffer_format(&add_value(state, flags, entry->path, "", 0)->content, "%s%s%s",
                          entry->skipped ? "s" : "", entry->assumed_unchanged ? "a" : "",
                          entry->only_intended ? "i" : "");
    }
    return true;
}

/* So that Git refuses to take, move or delete a branch that is checked out elsewhere. */
static void show_other_worktree(const struct git_files *files, const struct git_layout *layout,
                                const struct git_file *head, struct git_files *state)
{
    OWNED_MEMORY char *own = text_slice(head->path, git_after_own(head->path) - head->path);
    OWNED_MEMORY char *prefix = text_format(KEY_SHOWN "%s", own);
    OWNED_MEMORY char *link_path = text_format("%sgitdir", own);
    const struct git_file *link = git_files_find(files, link_path);
    bool is_bare = !link && !text_equal(path_name(layout->folder), ".git");
    const char *const parts[][2] = {{"HEAD", head->content.data},
                                    {"commondir", "../.."},
                                    {"gitdir", link ? link->content.data : layout->folder},
                                    {"locked", "it is outside the sandbox"}};
    for (size_t i = 0; !is_bare && i < COUNT_OF(parts); i++)
        add_value(state, prefix, parts[i][0], parts[i][1], strlen(parts[i][1]));
}

static bool read_file(const struct git_file *file, size_t hash_size, struct git_files *state,
                      struct error *error)
{
    const struct buffer *content = &file->content;
    enum git_kind kind = git_kind_of_file(file->path);
    if (text_equal(git_after_own(file->path), "index"))
        return read_index(file, hash_size, state, error);
    if (kind == GIT_KIND_SHOWN)
        add_value(state, KEY_SHOWN, file->path, content->data, content->size)->mode =
            S_ISLNK(file->mode)    ? S_IFLNK
            : file->mode & S_IXUSR ? 0755
                                   : 0;
    else if (kind == GIT_KIND_REF)
        git_files_add(state, file->path, content->data, strcspn(content->data, "\n"));
    else if (kind == GIT_KIND_LOG)
        git_add_scrubbed(&git_files_add(state, file->path, "", 0)->content, content->data,
                         content->size);
    else if (kind > GIT_KIND_LOG)
        git_files_add(state, file->path, content->data, content->size);
    return true;
}

bool git_state_read(const struct git_files *files, const struct git_layout *layout,
                    struct git_files *state, struct error *error)
{
    bool read = true;
    read_packed_refs(git_files_content(files, PACKED_REFS)->data, state);
    list_each (file, files) {
        if (git_layout_has(layout, file->path))
            read = read && read_file(file, layout->hash_size, state, error);
        else if (text_equal(git_after_own(file->path), "HEAD"))
            show_other_worktree(files, layout, file, state);
    }
    list_each (worktree, &layout->worktrees)
        add_value(state, KEY_LINK, worktree->link, worktree->own, strlen(worktree->own));
    git_files_sort(state);
    return read;
}

static void note_lines(struct map *set, const char *line)
{
    for (; *line; line += line_length(line))
        map_set_bytes(set, line, strcspn(line, "\n"), set);
}

static void screen_lines(struct buffer *text, const char *const *allowed, const char *given)
{
    OWNED_BUFFER struct buffer old = take(*text);
    OWNED_MAP struct map known = {0};
    note_lines(&known, given);
    buffer_reserve(text, old.size);
    for (const char *line = old.data; *line; line += line_length(line)) {
        OWNED_MEMORY char *bare = text_slice(line, strcspn(line, "\n"));
        if (!*bare || map_get_bytes(&known, bare, strlen(bare)) ||
            git_matches(allowed, bare, FNM_EXTMATCH))
            buffer_add(text, line, line_length(line));
    }
}

void git_state_screen(struct git_files *state, const struct git_files *given)
{
    list_each (value, state) {
        if (git_kind_of_key(value->path) < GIT_KIND_STATE)
            continue;
        for (const struct git_screen_rule *rule = screens; rule < screens + COUNT_OF(screens);
             rule++) {
            if (git_matches(rule->files, git_after_own(value->path), FNM_CASEFOLD))
                screen_lines(&value->content, rule->lines,
                             git_files_content(given, value->path)->data);
        }
    }
}

void git_state_add_settings(struct git_files *state, const struct git_files *settings)
{
    OWNED_GIT_FILES struct git_files values = {0};
    list_each (setting, settings) {
        if (!text_equal(setting->path, "core.worktree"))
            add_value(&values, KEY_CONFIG, setting->path, setting->content.data,
                      setting->content.size);
    }
    git_files_patch(state, &values);
}

bool git_state_take_entry(const char **lines, struct index_file_entry *entry)
{
    char *rest;
    if (!**lines)
        return false;
    entry->mode = strtoul(*lines, &rest, 8);
    size_t length = strcspn(++rest, " ");
    memcpy(entry->object.hex, rest, length);
    entry->object.hex[length] = '\0';
    entry->stage = strtoul(rest + length, NULL, 10);
    *lines += line_length(*lines);
    return true;
}

void git_log_extend(struct buffer *log, const char *lines, const char *known)
{
    OWNED_MAP struct map seen = {0};
    note_lines(&seen, known);
    note_lines(&seen, buffer_text(log));
    for (; *lines; lines += line_length(lines)) {
        if (!map_get_bytes(&seen, lines, strcspn(lines, "\n")))
            buffer_add(log, lines, line_length(lines));
    }
}

/* One making of changes to the files. */
struct git_state_writer {
    struct git_files *files;
    const struct git_layout *layout;
    const struct git_files *changes;
    const struct git_index_model *model;
    bool is_new;
    struct git_files settings; /* the changes to them */
    struct strings indexes;    /* the OWN of each that changes */
    struct buffer packed;
    bool removes_refs;
};

static void writer_free(struct git_state_writer *writer)
{
    git_files_free(&writer->settings);
    strings_free(&writer->indexes);
    buffer_free(&writer->packed);
}

static void put_line(struct git_files *files, const char *folder, const char *name,
                     const char *prefix, const char *text)
{
    OWNED_MEMORY char *path = text_format("%s%s", folder, name);
    buffer_format(&git_files_set(files, path, "", 0)->content, "%s%s\n", prefix, text);
}

/* Both are absolute. The caller frees the result. */
static char *relative_path(const char *from_folder, const char *to)
{
    OWNED_MEMORY char *folder = text_copy(from_folder);
    struct buffer path = {0};
    for (; !path_below(folder, to); *strrchr(folder, '/') = '\0')
        buffer_add_text(&path, "../");
    buffer_add_text(&path, path_below(folder, to));
    return buffer_take(&path);
}

/* As `git worktree add` and `git submodule add` write them. */
static void write_link(struct git_state_writer *writer, const struct git_file *change)
{
    const char *folder = writer->layout->folder;
    const char *own = change->content.data;
    OWNED_MEMORY char *link = path_join(writer->layout->top, change->path + strlen(KEY_LINK));
    OWNED_MEMORY char *worktree = path_parent(link);
    if (text_equal(link, folder))
        return;
    OWNED_MEMORY char *target = *own ? text_format("%s/%.*s", folder, (int)strlen(own) - 1, own)
                                     : relative_path(worktree, folder);
    OWNED_MEMORY char *back = relative_path(folder, worktree);
    put_line(writer->files, "", change->path, "gitdir: ", target);
    if (*own) {
        put_line(writer->files, own, "gitdir", "", link);
        put_line(writer->files, own, "commondir", "", "../..");
    } else {
        config_set(&writer->settings, "core.worktree", back);
    }
}

static void remove_file(struct git_files *files, const char *path)
{
    if (git_files_find(files, path))
        git_files_remove(files, path);
}

static void write_removal(struct git_state_writer *writer, enum git_kind kind, const char *name)
{
    const char *rest = git_after_own(name);
    list_each (worktree, &writer->layout->worktrees) {
        if (kind == GIT_KIND_LINK && !*worktree->own &&
            text_equal(worktree->link, name + strlen(KEY_LINK)))
            git_files_set(&writer->settings, "core.worktree", "", 0);
    }
    OWNED_MEMORY char *own = text_slice(name, rest - name - (rest > name));
    if (*own && text_equal(rest, "HEAD"))
        git_files_remove(writer->files, own);
    remove_file(writer->files, name);
    writer->removes_refs |= kind == GIT_KIND_REF;
}

/* A new repository has its tags and remote branches packed, as after a clone. */
static void write_value(struct git_state_writer *writer, enum git_kind kind, const char *name,
                        const struct git_file *change)
{
    const char *value = change->content.data;
    if (kind == GIT_KIND_LINK) {
        write_link(writer, change);
    } else if (kind != GIT_KIND_REF) {
        struct git_file *file = git_files_set(writer->files, name, value, change->content.size);
        file->mode = kind == GIT_KIND_SHOWN ? change->mode : file->mode;
    } else if (writer->is_new && !text_starts(value, GIT_SYMBOLIC) &&
               (text_starts(name, "refs/tags/") || text_starts(name, "refs/remotes/"))) {
        buffer_format(&writer->packed, "%s %s\n", value, name);
    } else {
        put_line(writer->files, "", name, "", value);
    }
}

static void write_change(struct git_state_writer *writer, const struct git_file *change)
{
    enum git_kind kind = git_kind_of_key(change->path);
    const char *name = change->path + (kind == GIT_KIND_SHOWN ? strlen(KEY_SHOWN) : 0);
    if (kind == GIT_KIND_ENTRY || kind == GIT_KIND_FLAGS) {
        OWNED_MEMORY char *own = text_slice(name, git_after_own(name) - name);
        if (!strings_contain(&writer->indexes, own))
            strings_add(&writer->indexes, own);
    } else if (kind == GIT_KIND_SETTING) {
        git_files_set(&writer->settings, name + strlen(KEY_CONFIG), change->content.data,
                      change->content.size);
    } else if (change->mode == GIT_FILE_GONE) {
        write_removal(writer, kind, name);
    } else {
        write_value(writer, kind, name, change);
    }
}

/* The line after a tag's, which starts with ^, goes with it. */
static void write_packed_refs(struct git_state_writer *writer)
{
    const struct buffer *packed = git_files_content(writer->files, PACKED_REFS);
    OWNED_BUFFER struct buffer rest = {0};
    bool stays = true;
    for (const char *line = packed->data; *line; line += line_length(line)) {
        OWNED_MEMORY char *name = packed_name(line);
        const struct git_file *change = name ? git_files_find(writer->changes, name) : NULL;
        if (*line != '^')
            stays = !change || change->mode != GIT_FILE_GONE;
        if (stays)
            buffer_add(&rest, line, line_length(line));
    }
    buffer_add_text(&rest, buffer_text(&writer->packed));
    if (rest.size != packed->size)
        git_files_set(writer->files, PACKED_REFS, rest.data, rest.size);
}

static bool write_config(struct git_state_writer *writer, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, git_files_content(writer->files, "config")->data);
    if (!config_edit(&text, &writer->settings, error))
        return false;
    git_files_set(writer->files, "config", text.data, text.size);
    return true;
}

/* The changes whose keys start with the prefix, as a view. */
static struct git_files changes_below(const struct git_files *changes, const char *prefix)
{
    size_t first = path_position(changes->items, changes->count, sizeof(*changes->items), prefix);
    size_t end = first;
    while (end < changes->count && text_starts(changes->items[end].path, prefix))
        end++;
    return (struct git_files){changes->items + first, end - first};
}

/* Moves the entries that stay from `old`. A changed one keeps the flags that its path had. */
static void change_entries(struct index_file *old, const struct git_files *all, const char *own,
                           struct index_file *new)
{
    OWNED_MEMORY char *prefix = text_format("%sindex/", own);
    OWNED_MEMORY bool *goes = must_allocate(old->count, sizeof(*goes));
    struct git_files changes = changes_below(all, prefix);
    list_each (change, &changes) {
        const char *path = change->path + strlen(prefix);
        const struct index_file_entry *was = index_file_find(old, path);
        struct index_file_entry entry = {0};
        for (const char *lines = change->content.data; git_state_take_entry(&lines, &entry);) {
            entry.path = text_copy(path);
            entry.skipped = was && was->skipped && entry.stage == 0;
            entry.assumed_unchanged = was && was->assumed_unchanged && entry.stage == 0;
            *list_add(new) = entry;
        }
        for (; was && text_equal(was->path, path); was++)
            goes[was - old->items] = true;
    }
    for (size_t i = 0; i < old->count; i++) {
        if (!goes[i])
            *list_add(new) = take(old->items[i]);
    }
    index_file_sort(new);
}

/* An entry that is only intended exists by its flag alone. */
static void change_flags(struct index_file *entries, const struct git_files *all, const char *own,
                         size_t hash_size)
{
    OWNED_MEMORY char *prefix = text_format("%sflags/", own);
    struct git_files changes = changes_below(all, prefix);
    struct index_file old = take(*entries);
    struct git_hasher empty;
    git_hasher_start(&empty, hash_size);
    git_hasher_add(&empty, "blob 0", sizeof("blob 0"));
    struct index_file_entry intended = {
        .object = git_hasher_finish(&empty), S_IFREG | 0644, .only_intended = true};
    list_each (change, &changes) {
        const char *letters = change->content.data;
        struct index_file_entry *entry = index_file_find(&old, change->path + strlen(prefix));
        if (entry && entry->stage == 0) {
            entry->skipped = strchr(letters, 's') != NULL;
            entry->assumed_unchanged = strchr(letters, 'a') != NULL;
            entry->mode = entry->only_intended && !strchr(letters, 'i') ? 0 : entry->mode;
        } else if (!entry && strchr(letters, 'i')) {
            intended.path = text_copy(change->path + strlen(prefix));
            *list_add(entries) = intended;
        }
    }
    list_each (entry, &old) {
        if (entry->mode)
            *list_add(entries) = take(*entry);
    }
    index_file_free(&old);
    index_file_sort(entries);
}

/*
 * Git doubts a file that is no older than the index, by whole seconds. The new index is younger, so
 * the doubt is written into the entry.
 */
static void describe_entries(const struct git_state_writer *writer, const char *own, time_t written,
                             const struct index_file *model, struct index_file *entries)
{
    list_each (entry, entries) {
        if (entry->status.modified[0] >= (uint32_t)written)
            entry->status = (struct index_file_status){0};
        if (entry->status.modified[0] || entry->stage || !writer->model->describe)
            continue;
        const struct index_file_entry *like = index_file_find(model, entry->path);
        if (like && like->mode == entry->mode && text_equal(like->object.hex, entry->object.hex))
            writer->model->describe(writer->model->context, own, like, entry);
    }
}

/* A script's own index is never kept: its cached trees could hide what a later commit holds. */
static bool write_index(const struct git_state_writer *writer, const char *own, struct error *error)
{
    size_t hash_size = writer->layout->hash_size;
    OWNED_MEMORY char *path = text_format("%sindex", own);
    const struct git_file *file = git_files_find(writer->files, path);
    OWNED_INDEX_FILE struct index_file old = {0};
    OWNED_INDEX_FILE struct index_file model = {0};
    OWNED_INDEX_FILE struct index_file entries = {0};
    if (!index_file_parse(git_files_content(writer->files, path), hash_size, &old, error) ||
        !index_file_parse(git_files_content(writer->model->files, path), hash_size, &model, error))
        return false;
    change_entries(&old, writer->changes, own, &entries);
    change_flags(&entries, writer->changes, own, hash_size);
    describe_entries(writer, own, file ? file->modified.tv_sec : 0, &model, &entries);
    if (file || entries.count)
        index_file_write(&entries, &model, hash_size,
                         &git_files_set(writer->files, path, "", 0)->content);
    return true;
}

/* Removals come first, since a ref may take the place of a folder of refs. */
bool git_state_write(struct git_files *files, const struct git_layout *layout,
                     const struct git_files *changes, const struct git_index_model *model,
                     struct error *error)
{
    OWNED(writer_free)
    struct git_state_writer writer = {files, layout, changes, model,
                                      !git_files_find(files, "config")};
    for (int removals = 1; removals >= 0; removals--) {
        list_each (change, changes) {
            if ((change->mode == GIT_FILE_GONE) == removals)
                write_change(&writer, change);
        }
    }
    if (writer.removes_refs || writer.packed.size)
        write_packed_refs(&writer);
    list_each (file, files) {
        OWNED_MEMORY char *own = text_slice(file->path, git_after_own(file->path) - file->path);
        if (writer.is_new && text_equal(git_after_own(file->path), "index") &&
            !strings_contain(&writer.indexes, own))
            strings_add(&writer.indexes, own);
    }
    bool written = !writer.settings.count || write_config(&writer, error);
    list_each (own, &writer.indexes)
        written = written && write_index(&writer, *own, error);
    return written;
}
