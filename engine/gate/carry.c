#include "engine/gate/carry.h"

#include <limits.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/job.h"

enum { SESSION_LIMIT = 256, VARIABLES_LIMIT = 64 << 10, TMP_LIMIT = 256 << 20 };

struct carry_item {
    int64_t uid;
    char *name;
    char *origin;
    int64_t used_at;
    struct carried state;
};

static struct carry_item *find(const struct carry_list *sessions, const struct proposed *proposed)
{
    list_each (session, sessions) {
        if (session->uid == proposed->uid && text_equal(session->name, proposed->session))
            return session;
    }
    return NULL;
}

/* A proposer that has moved since its last command means the new place. */
void carry_resume(const struct carry_list *sessions, bool keeps_folder, struct proposed *proposed)
{
    const struct carry_item *session = find(sessions, proposed);
    if (!proposed->start)
        proposed->start = text_copy(SANDBOX_FOLDER);
    proposed->origin = text_copy(proposed->start);
    if (!session)
        return;
    if (!keeps_folder && session->state.start && text_equal(session->origin, proposed->origin))
        text_replace(&proposed->start, session->state.start);
    strings_add_all(&proposed->variables, &session->state.variables);
    schema_copy(&content_schema, &proposed->tmp, &session->state.tmp);
}

static void remove_session(struct carry_list *sessions, size_t index)
{
    struct carry_item *session = &sessions->items[index];
    free(session->name);
    free(session->origin);
    schema_free(&carried_schema, &session->state);
    list_remove(sessions, index);
}

void carry_forget(struct carry_list *sessions, int64_t before)
{
    while (sessions->count > 0 && sessions->items[0].used_at < before)
        remove_session(sessions, 0);
    if (sessions->count == 0)
        free(take(sessions->items));
}

static struct carry_item *touch(struct carry_list *sessions, const struct proposed *proposed)
{
    struct carry_item *known = find(sessions, proposed);
    struct carry_item session =
        known ? take(*known) : (struct carry_item){proposed->uid, text_copy(proposed->session)};
    if (known || sessions->count == SESSION_LIMIT)
        remove_session(sessions, known ? (size_t)(known - sessions->items) : 0);
    session.used_at = clock_now();
    struct carry_item *last = list_add(sessions);
    *last = session;
    return last;
}

static size_t name_size(const char *variable)
{
    return strcspn(variable, "=");
}

/* `variable` is NAME=VALUE. */
static void unset(struct strings *variables, const char *variable)
{
    for (size_t i = variables->count; i-- > 0;) {
        if (strncmp(variables->items[i], variable, name_size(variable) + 1) == 0) {
            free(variables->items[i]);
            list_remove(variables, i);
        }
    }
}

/* Does to `variables` what turned `before` into `after`. */
static void follow_changes(struct strings *variables, const struct strings *before,
                           const struct strings *after)
{
    list_each (old, before) {
        if (!strings_contain(after, *old))
            unset(variables, *old);
    }
    list_each (new, after) {
        if (!strings_contain(before, *new)) {
            unset(variables, *new);
            strings_add(variables, *new);
        }
    }
}

/* Runs side by side each contribute what they changed. */
void carry_update(struct carry_list *sessions, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const struct carried *left = &story->finished.carried;
    if (!left->start)
        return;
    struct carry_item *session = touch(sessions, proposed);
    if (!text_equal(left->start, proposed->start) || !text_equal(session->origin, proposed->origin))
        text_replace(&session->state.start, left->start);
    text_replace(&session->origin, proposed->origin);
    follow_changes(&session->state.variables, &proposed->variables, &left->variables);
    if (!text_equal(left->tmp.sha256, proposed->tmp.sha256)) {
        content_free(&session->state.tmp);
        schema_copy(&content_schema, &session->state.tmp, &left->tmp);
    }
}

/* The shell's own bookkeeping is no part of a session. */
static void split_variables(const char *at, const char *end, struct strings *variables)
{
    static const char *const own[] = {"_", "PWD", "OLDPWD", "SHLVL", NULL};
    for (; at < end; at += strlen(at) + 1) {
        OWNED_MEMORY char *name = text_slice(at, name_size(at));
        if (*name && at[name_size(at)] == '=' && text_index(own, name) < 0)
            strings_add(variables, at);
    }
}

static bool read_note(int tmp, const struct bundle_entries *entries, const char *path,
                      struct buffer *text, struct error *error)
{
    list_each (entry, entries) {
        if (text_equal(entry->path, path) && entry->type == FILE_REGULAR)
            return bundle_read(tmp, entry, VARIABLES_LIMIT, text, error);
    }
    return true;
}

/* The shell leaves its variables from before the script, and its folder and variables from after.
 */
static bool collect_shell(int tmp, const struct bundle_entries *entries, struct carried *carried,
                          struct error *error)
{
    OWNED_BUFFER struct buffer first = {0};
    OWNED_BUFFER struct buffer last = {0};
    if (!read_note(tmp, entries, SESSION_BEFORE, &first, error) ||
        !read_note(tmp, entries, SESSION_AFTER, &last, error))
        return false;
    size_t folder_size = strlen(buffer_text(&last));
    if (!first.data || !last.data || first.size == 0 || folder_size == last.size)
        return true;
    OWNED_STRINGS struct strings before = {0};
    OWNED_STRINGS struct strings after = {0};
    split_variables(first.data, first.data + first.size, &before);
    split_variables(last.data + folder_size + 1, last.data + last.size, &after);
    follow_changes(&carried->variables, &before, &after);
    if (*last.data == '/' && folder_size < PATH_MAX)
        text_replace(&carried->start, last.data);
    return true;
}

static bool collect_files(int tmp, const struct bundle_entries *entries, struct blobs *blobs,
                          struct content *stored, struct error *error)
{
    OWNED_FD int file = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {file, TMP_LIMIT};
    list_each (entry, entries) {
        if (file < 0 ||
            (!text_equal(entry->path, SESSION_BEFORE) && !text_equal(entry->path, SESSION_AFTER) &&
             !bundle_add_from(&writer, tmp, entry, error)))
            return false;
    }
    if (writer.size > 0)
        return blobs_put_file(blobs, file, TMP_LIMIT, stored, error);
    content_free(stored);
    *stored = (struct content){0};
    return true;
}

void carry_collect(const struct proposed *proposed, int tmp, struct blobs *blobs,
                   struct finished *finished)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    struct carried *carried = &finished->carried;
    struct error error;
    schema_copy(&carried_schema, carried,
                &(struct carried){proposed->start, proposed->variables, proposed->tmp});
    bool listed = bundle_list(tmp, &entries, &error);
    if (!listed || !collect_files(tmp, &entries, blobs, &carried->tmp, &error))
        strings_add_owned(&finished->notes,
                          text_format("The session's /tmp stays as it was: %s.", error.text));
    if (listed && !collect_shell(tmp, &entries, carried, &error))
        strings_add_owned(
            &finished->notes,
            text_format("The session's folder and variables stay as they were: %s.", error.text));
}
