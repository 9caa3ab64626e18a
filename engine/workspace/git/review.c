/* A change to a repository in words and diffs, made from the checked objects alone. */
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/diff/diff.h"
#include "engine/workspace/changes/change_rules.h"
#include "engine/workspace/git/export.h"

enum {
    SHORT_NAME = 7,
    DIFF_LIMIT = 100 << 10,
    LISTED_LIMIT = 50,
    SUBJECT_LIMIT = 100,
    COMMITS_LIMIT = 1000
};

#define PLAIN_DIFF "--no-ext-diff", "--no-textconv", "--no-color"
#define NEW_COMMITS "--diff-merges=first-parent", "--ignore-missing", "--stdin"

struct git_review {
    struct git_export *export;
    struct buffer asked; /* names the new commits */
    struct strings subjects;
    struct buffer staged;
    struct strings parts; /* of the title */
    size_t unlisted;
};

static void review_free(struct git_review *review)
{
    buffer_free(&review->asked);
    strings_free(&review->subjects);
    buffer_free(&review->staged);
    strings_free(&review->parts);
}

static bool matches(const char *glob, const char *key)
{
    return fnmatch(glob, git_after_own(key), FNM_EXTMATCH) == 0;
}

/* The value of another key of the same worktree. */
static const char *beside(const struct git_export *export, const char *key, const char *name,
                          __typeof__(git_export_to) value_of)
{
    OWNED_MEMORY char *other = text_format("%.*s%s", (int)(git_after_own(key) - key), key, name);
    return value_of(export, other);
}

/* NULL on a branch that has no commit yet. */
static const char *head_commit(const struct git_export *export, const char *key,
                               __typeof__(git_export_to) value_of)
{
    const char *value = beside(export, key, "HEAD", value_of);
    if (value && text_starts(value, GIT_SYMBOLIC))
        value = value_of(export, value + strlen(GIT_SYMBOLIC));
    return value && git_is_object_name(value, strlen(value), export->hash_size) ? value : NULL;
}

/* A partial clone may lack the contents. */
static bool add_diff(const struct git_export *export, const char *const *words,
                     const struct buffer *input, struct buffer *text, struct error *error)
{
    struct git_call call = export->call;
    size_t start = text->size;
    bool added = false;
    call.cut_at = DIFF_LIMIT;
    for (int brief = 0; !added && brief <= git_repository_is_partial(export->repository); brief++) {
        OWNED_STRINGS struct strings all = {0};
        strings_add(&all, words[0]);
        strings_add(&all, brief ? "--name-status" : "--stat");
        strings_add(&all, brief ? "--no-renames" : "--patch");
        for (const char *const *word = words + 1; *word; word++)
            strings_add(&all, *word);
        added = git_run(&call, (const char *const *)all.items, input, text, error);
    }
    if (text->size - start >= DIFF_LIMIT)
        buffer_format(text, "\n[cut after %s]\n", size_label(DIFF_LIMIT).text);
    return added;
}

static void warn_of_path(struct git_export *export, const char *path)
{
    bool is_run = change_rules_warning(path) != NULL;
    list_each (worktree, &export->repository->host.layout.worktrees) {
        OWNED_MEMORY char *file = text_format("%s/%.*s%s", export->repository->site->top,
                                              (int)(path_name(worktree->link) - worktree->link),
                                              worktree->link, path);
        list_each (run, &export->repository->run_by_git)
            is_run |= path_below(*run, file) != NULL;
    }
    if (is_run && !export->warning)
        export->warning = "it stages or commits a file that something runs by itself";
}

/* Each commit gives an empty field, its subject after a mark, and the paths that it changes. */
static bool list_commits(struct git_review *review, struct error *error)
{
    struct git_export *export = review->export;
    OWNED_BUFFER struct buffer fields = {0};
    OWNED_MEMORY char *limit = text_format("--max-count=%d", COMMITS_LIMIT + 1);
    if (!export->reached.size)
        return true;
    buffer_add_text(&review->asked, export->reached.data);
    git_add_exclusions(&review->asked, &export->repository->host.state, &export->held);
    if (!git_run(&export->call,
                 WORDS("log", "--format=%x00:%s", "--name-only", "--no-renames", "-z", limit,
                       NEW_COMMITS),
                 &review->asked, &fields, error))
        return false;
    const char *end = fields.data + fields.size;
    bool is_first = false;
    for (char *field = fields.data; field < end; field += strlen(field) + 1) {
        if (*field || field + 1 == end) {
            warn_of_path(export, field + (is_first && *field == '\n'));
            is_first = false;
            continue;
        }
        field++;
        strings_add(&review->subjects, field + (*field == ':'));
        is_first = true;
    }
    if (review->subjects.count > COMMITS_LIMIT)
        export->warning = "it has more commits than are looked through";
    return true;
}

static bool add_staged(struct git_review *review, const char *key, struct error *error)
{
    struct git_export *export = review->export;
    OWNED_MEMORY char *index = text_format("%.*sindex", (int)(git_after_own(key) - key), key);
    const struct git_file *file = git_files_find(&export->kept, index);
    struct git_hasher hasher;
    git_hasher_start(&hasher, export->hash_size);
    git_hasher_add(&hasher, "tree 0", sizeof("tree 0"));
    struct hash empty_tree = git_hasher_finish(&hasher);
    const char *head = head_commit(export, key, git_export_to) ?: empty_tree.hex;
    return !file ||
           (git_file_put(export->checked, "index", file, error) &&
            add_diff(export,
                     WORDS("diff", "--cached", PLAIN_DIFF, "--ignore-submodules=none", head, "--"),
                     NULL, &review->staged, error));
}

static bool review_indexes(struct git_review *review, struct error *error)
{
    struct git_export *export = review->export;
    OWNED_MEMORY char *done = NULL;
    list_each (change, &export->changes) {
        if (git_kind_of_key(change->path) != GIT_KIND_ENTRY ||
            !beside(export, change->path, "HEAD", git_export_to))
            continue;
        const char *path = strchr(git_after_own(change->path), '/') + 1;
        if (change->mode != GIT_FILE_GONE)
            warn_of_path(export, path);
        if (git_side_lacks_file(export->repository, change->path))
            export->warning = "it changes what is staged for a file that is hidden or outside the "
                              "workspace, which stays as it is";
        if (done && text_starts(change->path, done))
            continue;
        free(done);
        done = text_slice(change->path, path - change->path);
        if (!add_staged(review, change->path, error))
            return false;
    }
    return true;
}

static bool is_line(const char *line, const char *text)
{
    return line && text && text_starts(line, text) && text_equal(line + strlen(text), "\n");
}

/* Is HEAD put where an unfinished rebase began? */
static bool returns_head(const struct git_export *export, const struct git_file *change)
{
    const char *to = change->content.data;
    bool is_branch = text_starts(to, GIT_SYMBOLIC);
    to += is_branch ? strlen(GIT_SYMBOLIC) : 0;
    return matches("HEAD", change->path) &&
           (is_line(beside(export, change->path,
                           is_branch ? "rebase-merge/head-name" : "rebase-merge/orig-head",
                           git_export_from),
                    to) ||
            is_line(beside(export, change->path,
                           is_branch ? "rebase-apply/head-name" : "rebase-apply/orig-head",
                           git_export_from),
                    to));
}

static bool only_aborts(const struct git_export *export)
{
    bool ends_something = false;
    list_each (change, &export->changes) {
        enum git_kind kind = git_kind_of_key(change->path);
        bool is_gone = change->mode == GIT_FILE_GONE;
        ends_something |= matches("@(@(MERGE|REVERT|CHERRY_PICK)_HEAD|rebase-*|sequencer/*)",
                                  change->path);
        if (kind >= GIT_KIND_STATE ? !is_gone || matches("@(*stash|*STASH|shallow)", change->path)
            : kind == GIT_KIND_REF ? !returns_head(export, change) &&
                                         !(is_gone && matches("refs/rewritten/*", change->path))
                                   : kind == GIT_KIND_LINK || kind == GIT_KIND_SETTING)
            return false;
    }
    return ends_something;
}

/* One named like a remote's branch would take its place. */
static bool makes_branch(const struct git_export *export, const char *name, int length)
{
    OWNED_MEMORY char *branch = text_format("refs/heads/%.*s", length, name);
    OWNED_MEMORY char *remote = text_format("refs/remotes/%.*s", length, name);
    const char *to = git_export_to(export, branch);
    return !git_export_from(export, branch) && !git_export_to(export, remote) && to &&
           !text_starts(to, GIT_SYMBOLIC);
}

static bool only_branches(const struct git_export *export)
{
    list_each (change, &export->changes) {
        const char *key = change->path;
        enum git_kind kind = git_kind_of_key(key);
        bool fits = kind == GIT_KIND_LOG || kind == GIT_KIND_PSEUDOREF;
        if (text_starts(key, "refs/heads/")) {
            fits = makes_branch(export, key + strlen("refs/heads/"), -1);
        } else if (text_starts(key, KEY_CONFIG "branch.")) {
            const char *name = key + strlen(KEY_CONFIG "branch.");
            fits = makes_branch(export, name, (int)(strrchr(key, '.') - name));
        } else if (kind == GIT_KIND_REF && matches("HEAD", key)) {
            fits = git_export_from(export, key) &&
                   text_starts(change->content.data, GIT_SYMBOLIC "refs/heads/") &&
                   text_equal(head_commit(export, key, git_export_from),
                              head_commit(export, key, git_export_to));
        }
        if (!fits)
            return false;
    }
    return true;
}

/* A stash that is popped loses nothing, and dropping one shows in its log. */
static bool warn_of_lost_commits(struct git_review *review, struct error *error)
{
    struct git_export *export = review->export;
    OWNED_BUFFER struct buffer asked = {0};
    OWNED_BUFFER struct buffer lost = {0};
    OWNED_GIT_FILES struct git_files all = {0};
    list_each (change, &export->changes) {
        const char *from = git_export_from(export, change->path);
        if (git_kind_of_key(change->path) == GIT_KIND_REF && from &&
            !text_equal(change->path, "refs/stash") &&
            git_is_object_name(from, strlen(from), export->hash_size))
            buffer_format(&asked, "%s\n", from);
    }
    if (!asked.size || export->aborts)
        return true;
    git_files_copy(&all, &export->held);
    list_each (change, &export->changes)
        git_files_add_change(&all, change->path, change);
    git_files_sort(&all);
    git_add_exclusions(&asked, &export->repository->host.state, &all);
    if (!git_run(&export->call, WORDS("rev-list", "-1", "--ignore-missing", "--stdin"), &asked,
                 &lost, error))
        return false;
    if (lost.size)
        export->warning = "some commits would no longer be on any branch";
    return true;
}

static const char *short_ref(const char *name)
{
    name += text_starts(name, GIT_SYMBOLIC) ? strlen(GIT_SYMBOLIC) : 0;
    if (text_starts(name, "refs/heads/"))
        return name + strlen("refs/heads/");
    return text_starts(name, "refs/") ? name + strlen("refs/") : name;
}

static void add_value(struct buffer *text, const char *words, const char *value)
{
    buffer_format(text, "%s%.*s", words, text_starts(value, GIT_SYMBOLIC) ? -1 : SHORT_NAME,
                  short_ref(value));
}

static void spell_setting(struct buffer *text, const struct git_file *change)
{
    buffer_format(text, "%s %s", change->path + strlen(KEY_CONFIG),
                  change->content.size ? "set to" : "unset");
    for (size_t at = 0; at < change->content.size; at += strlen(change->content.data + at) + 1)
        buffer_format(text, " %s", change->content.data + at);
}

/* What does not fit in the title is listed in the details. */
static void add_part(struct git_review *review, enum git_kind kind, const struct git_file *change)
{
    struct git_export *export = review->export;
    const char *from = git_export_from(export, change->path);
    const char *to = git_export_to(export, change->path);
    OWNED_BUFFER struct buffer text = {0};
    if (kind == GIT_KIND_SETTING) {
        spell_setting(&text, change);
    } else if (kind == GIT_KIND_LINK) {
        OWNED_MEMORY char *folder = path_parent(change->path + strlen(KEY_LINK));
        if (!export->repository->host.exists && to && !*to)
            buffer_add_text(&text, "new repository");
        else
            buffer_format(&text, "worktree %s %s", folder, to ? "added" : "removed");
    } else {
        buffer_add_text(&text, short_ref(change->path));
        if (from)
            add_value(&text, to ? " moved " : " deleted, was ", from);
        if (to)
            add_value(&text, from ? " -> " : " made at ", to);
    }
    if (review->parts.count < LISTED_LIMIT) {
        strings_add(&review->parts, text.data);
        return;
    }
    review->unlisted++;
    if (export->details.size < DIFF_LIMIT)
        buffer_format(&export->details, "%s\n", text.data);
    else
        export->warning = "it changes more refs than can be shown";
}

static void add_state(struct git_export *export, const struct git_file *change)
{
    const char *before = git_export_from(export, change->path) ?: "";
    if (export->details.size + strlen(before) + change->content.size > 3 * DIFF_LIMIT) {
        buffer_format(&export->details, "%s changed, and is too long to show\n", change->path);
        return;
    }
    OWNED_DIFF struct diff diff = diff_lines(before, strlen(before), change->content.data,
                                             change->content.size);
    diff_unified(&export->details, &diff, change->path, change->path);
}

static void review_change(struct git_review *review, const struct git_file *change)
{
    struct git_export *export = review->export;
    enum git_kind kind = git_kind_of_key(change->path);
    bool is_new = !export->repository->host.exists;
    if (kind == GIT_KIND_REF || kind == GIT_KIND_LINK || kind == GIT_KIND_SETTING)
        add_part(review, kind, change);
    if (kind >= GIT_KIND_STATE)
        add_state(export, change);
    if (kind == GIT_KIND_SEQUENCER && change->mode != GIT_FILE_GONE)
        export->warning = "Git does what an unfinished rebase lists, when that is continued";
    if (!is_new && text_equal(change->path, "shallow"))
        export->warning = "it changes where the history is cut off";
    if (!is_new && (matches(KEY_CONFIG "@(remote|submodule).*.url", change->path) ||
                    (matches(KEY_CONFIG "branch.*.remote", change->path) && change->content.size &&
                     git_export_from(export, change->path))))
        export->warning = "it changes where Git fetches from or pushes to";
}

static void add_title(struct git_review *review)
{
    struct git_export *export = review->export;
    if (review->unlisted)
        strings_add_owned(&review->parts, text_format("%zu more", review->unlisted));
    if (review->staged.size || !review->parts.count)
        strings_add(&review->parts,
                    review->staged.size ? "changes staged" : "its index or state changed");
    if (review->subjects.count && !git_files_find(&export->changes, "refs/stash"))
        buffer_format(&export->title, "commit \"%.*s\"%s, ", SUBJECT_LIMIT,
                      review->subjects.items[0], review->subjects.count > 1 ? " and more" : "");
    OWNED_MEMORY char *parts = strings_join(&review->parts, ", ");
    buffer_add_text(&export->title, parts);
}

bool git_export_review(struct git_export *export, struct error *error)
{
    OWNED(review_free) struct git_review review = {export};
    if (!list_commits(&review, error) || !review_indexes(&review, error))
        return false;
    bool adds_nothing = !review.subjects.count && !review.staged.size;
    export->aborts = adds_nothing && only_aborts(export);
    if (review.subjects.count &&
        !add_diff(export, WORDS("log", "--format=medium", PLAIN_DIFF, NEW_COMMITS), &review.asked,
                  &export->details, error))
        return false;
    if (review.staged.size)
        buffer_format(&export->details, "\nStaged:\n%s", review.staged.data);
    list_each (change, &export->changes)
        review_change(&review, change);
    add_title(&review);
    if (!warn_of_lost_commits(&review, error))
        return false;
    export->routine = adds_nothing && !export->warning && !export->in_conflict &&
                      (export->aborts || only_branches(export));
    return true;
}
