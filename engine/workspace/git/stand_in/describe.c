/* A change to the repository in words and diffs, made from the checked objects alone. */
#include <string.h>
#include <sys/param.h>

#include "engine/base/diff/diff.h"
#include "engine/workspace/changes/change_rules.h"
#include "engine/workspace/git/stand_in/collect.h"

enum { SHORT_NAME = 7, DIFF_LIMIT = 100 << 10, LISTED_LIMIT = 50, SUBJECT_LIMIT = 100 };

#define PLAIN_DIFF "--no-ext-diff", "--no-textconv", "--no-color", "--stat", "--patch"
#define NEW_COMMITS "--diff-merges=first-parent", "--ignore-missing", "--stdin", "--not", "--all"
#define EMPTY_TREE_SHA1 "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
#define EMPTY_TREE_SHA256 "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"

static const char *short_ref(const char *name)
{
    name += text_starts(name, GIT_SYMBOLIC) ? strlen(GIT_SYMBOLIC) : 0;
    if (text_starts(name, "refs/heads/"))
        return name + strlen("refs/heads/");
    return text_starts(name, "refs/") ? name + strlen("refs/") : name;
}

static void add_value(struct buffer *text, const char *words, const char *value)
{
    bool symbolic = text_starts(value, GIT_SYMBOLIC);
    buffer_format(text, "%s%.*s", words, symbolic ? -1 : SHORT_NAME, short_ref(value));
}

static char *spell_move(const struct ref_move *move)
{
    struct buffer text = {0};
    buffer_add_text(&text, short_ref(move->name));
    if (move->from)
        add_value(&text, move->to ? " moved " : " deleted, was ", move->from);
    if (move->to)
        add_value(&text, move->from ? " -> " : " made at ", move->to);
    return buffer_take(&text);
}

static bool add_output(const struct git_collection *collection, const char *const *words,
                       const struct buffer *input, struct buffer *text, struct error *error)
{
    struct stand_in_call call = collection->call;
    size_t start = text->size;
    call.cut_at = DIFF_LIMIT;
    if (!stand_in_run(&call, words, input, text, error))
        return false;
    if (text->size - start >= DIFF_LIMIT)
        buffer_format(text, "\n[cut after %s]\n", size_label(DIFF_LIMIT).text);
    return true;
}

/* The commit that HEAD will be at, or the empty tree. */
static const char *new_head(const struct git_collection *collection)
{
    const char *value = git_files_content(&collection->refs, "HEAD")->data;
    if (text_starts(value, GIT_SYMBOLIC))
        value = git_files_content(&collection->refs, value + strlen(GIT_SYMBOLIC))->data;
    bool is_sha1 = collection->call.repository->hash_size == GIT_SHA1_SIZE;
    return *value ? value : is_sha1 ? EMPTY_TREE_SHA1 : EMPTY_TREE_SHA256;
}

static bool add_staged(const struct git_collection *collection, struct buffer *staged,
                       struct error *error)
{
    const char *head = new_head(collection);
    return !collection->call.index ||
           add_output(collection,
                      WORDS("diff", "--cached", PLAIN_DIFF, "--end-of-options", head, "--"), NULL,
                      staged, error);
}

static void add_state(const struct git_collection *collection, struct buffer *text)
{
    OWNED_STRINGS struct strings paths = {0};
    git_files_compare(&collection->original, &collection->kept, &paths);
    list_each (path, &paths) {
        const struct buffer *before = git_files_content(&collection->original, *path);
        const struct buffer *after = git_files_content(&collection->kept, *path);
        if (git_role_of(*path) < GIT_STATE && !text_equal(*path, "logs/refs/stash"))
            continue;
        if (text->size + before->size + after->size > DIFF_LIMIT) {
            buffer_format(text, "%s changed, and is too long to show\n", *path);
            continue;
        }
        OWNED_DIFF struct diff diff = diff_lines(before->data, before->size, after->data,
                                                 after->size);
        diff_unified(text, &diff, *path, *path);
    }
}

/* A stash that is popped loses nothing, and dropping one shows in its log. */
static bool warn_of_lost_commits(struct git_collection *collection, struct error *error)
{
    OWNED_BUFFER struct buffer asked = {0};
    OWNED_BUFFER struct buffer lost = {0};
    list_each (move, &collection->moves) {
        if (move->from && refs_is_object_name(collection, move->from, strlen(move->from)) &&
            !text_equal(move->name, "refs/stash"))
            buffer_format(&asked, "%s\n", move->from);
    }
    if (asked.size == 0)
        return true;
    list_each (ref, &collection->refs) {
        if (refs_is_object_name(collection, ref->content.data, ref->content.size))
            buffer_format(&asked, "^%s\n", ref->content.data);
    }
    if (!stand_in_run(&collection->call, WORDS("rev-list", "-1", "--ignore-missing", "--stdin"),
                      &asked, &lost, error))
        return false;
    if (lost.size > 0)
        collection->warning = "some commits would no longer be on any branch";
    return true;
}

static void warn_of_path(struct git_collection *collection, const char *path)
{
    if (!collection->warning && *path && change_rules_warning(path))
        collection->warning = "it stages or commits a file that something runs by itself";
}

static bool warn_of_paths(struct git_collection *collection, struct error *error)
{
    OWNED_BUFFER struct buffer paths = {0};
    list_each (path, &collection->staged)
        warn_of_path(collection, *path);
    if (!stand_in_run(&collection->call,
                      WORDS("log", "--format=", "--name-only", "-z", NEW_COMMITS),
                      &collection->reached, &paths, error))
        return false;
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1)
        warn_of_path(collection, paths.data + at);
    return true;
}

static void add_title(const struct git_collection *collection, const struct buffer *subjects,
                      bool stages, struct buffer *text)
{
    OWNED_STRINGS struct strings parts = {0};
    const char *subject = buffer_text(subjects);
    bool stashes = false;
    list_each (move, &collection->moves) {
        stashes |= text_equal(move->name, "refs/stash");
        if (parts.count < LISTED_LIMIT)
            strings_add_owned(&parts, spell_move(move));
    }
    if (collection->moves.count > parts.count)
        strings_add_owned(&parts,
                          text_format("%zu more refs", collection->moves.count - parts.count));
    if (stages || parts.count == 0)
        strings_add(&parts, stages ? "changes staged" : "its index or state changed");
    OWNED_MEMORY char *joined = strings_join(&parts, ", ");
    buffer_add_text(text, "git: ");
    if (*subject && !stashes)
        buffer_format(text, "commit \"%.*s\"%s, ", (int)MIN(strcspn(subject, "\n"), SUBJECT_LIMIT),
                      subject, subject[strcspn(subject, "\n") + 1] ? " and more" : "");
    buffer_format(text, "%s\n", joined);
}

bool describe_git_changes(struct git_collection *collection, struct buffer *text,
                          struct error *error)
{
    const struct buffer *tips = &collection->reached;
    OWNED_BUFFER struct buffer subjects = {0};
    OWNED_BUFFER struct buffer staged = {0};
    OWNED_BUFFER struct buffer state = {0};
    if (!add_output(collection,
                    WORDS("log", "--format=%s", "--ignore-missing", "--stdin", "--not", "--all"),
                    tips, &subjects, error) ||
        !add_staged(collection, &staged, error) || !warn_of_lost_commits(collection, error) ||
        !warn_of_paths(collection, error))
        return false;
    add_title(collection, &subjects, staged.size > 0, text);
    if (subjects.size &&
        !add_output(collection, WORDS("log", "--format=medium", PLAIN_DIFF, NEW_COMMITS), tips,
                    text, error))
        return false;
    if (staged.size)
        buffer_format(text, "\nStaged:\n%s", staged.data);
    add_state(collection, &state);
    buffer_add_text(text, buffer_text(&state));
    return true;
}
