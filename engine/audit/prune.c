#include "engine/audit/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "engine/audit/keys.h"
#include "engine/audit/reader.h"
#include "engine/base/clock.h"

enum { HASHES_PER_RECORD = 4096 };

struct pruning {
    const struct prune *prune;
    struct label before;
    int folder;
    struct key_table open;
    struct key_table needed;
    struct strings doomed;
    int64_t removed;
};

static void pruning_free(struct pruning *pruning)
{
    fd_close(&pruning->folder);
    key_table_free(&pruning->open);
    key_table_free(&pruning->needed);
    strings_free(&pruning->doomed);
}

static bool note_needed(void *context, const struct record *record, struct error *error UNUSED)
{
    struct pruning *pruning = context;
    if (record_is_before(record, &pruning->before) && !key_table_get(&pruning->open, record->id))
        return true;
    struct blob_name name;
    for (struct span rest = record->body; record_next_blob(&rest, &name);)
        *key_table_place(&pruning->needed, span_of(name.hash.hex)) = true;
    return true;
}

static bool log_doomed(const struct pruning *pruning, struct error *error)
{
    const struct prune *prune = pruning->prune;
    json_t *hashes = must_exist(json_array());
    list_each (hash, &pruning->doomed)
        json_array_append_new(hashes, json_string(*hash));
    OWNED_JSON json_t *body = must_exist(json_object());
    json_object_update(body, (json_t *)prune->actor);
    json_object_set_new(body, "before", json_string(pruning->before.text));
    json_object_set_new(body, "blobs", hashes);
    struct audit_record record = {.time = clock_now(), .event = PRUNED_EVENT, .body = body};
    return audit_append(prune->audit, &record, error) && audit_sync(prune->audit, error);
}

/* The record comes first: after a crash between the two, no blob is missing without a reason. */
static bool remove_doomed(struct pruning *pruning, struct error *error)
{
    if (!log_doomed(pruning, error))
        return false;
    list_each (hash, &pruning->doomed) {
        if (unlinkat(pruning->folder, *hash, 0) < 0 && errno != ENOENT)
            return error_system(error, "cannot remove " BLOBS_FOLDER "/%s", *hash);
        pruning->removed++;
    }
    strings_free(&pruning->doomed);
    return true;
}

static bool judge_blob(void *context, int folder, const char *sha256, struct error *error)
{
    struct pruning *pruning = context;
    struct stat status;
    if (key_table_get(&pruning->needed, span_of(sha256)))
        return true;
    if (fstatat(folder, sha256, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "cannot look at " BLOBS_FOLDER "/%s", sha256);
    if (status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 >= pruning->prune->before)
        return true;
    if (pruning->doomed.count == HASHES_PER_RECORD && !remove_doomed(pruning, error))
        return false;
    strings_add(&pruning->doomed, sha256);
    return true;
}

bool prune_blobs(const struct prune *prune, int64_t *removed, struct error *error)
{
    OWNED(pruning_free)
    struct pruning pruning = {prune, clock_label(prune->before), blobs_freeze(prune->blobs, error)};
    OWNED_READER struct reader reader = {.log = prune->log};
    list_each (id, prune->open)
        *key_table_place(&pruning.open, span_of(*id)) = true;
    /* Even a prune that finds no blob is logged, as the gate also drops undo data then. */
    bool done = pruning.folder >= 0 && reader_each(&reader, note_needed, &pruning, error) &&
                blobs_each(prune->blobs, judge_blob, &pruning, error) &&
                remove_doomed(&pruning, error);
    *removed = pruning.removed;
    return done;
}
