#include "engine/audit/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "engine/audit/reader.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/u64_map.h"

/* A batch takes a few milliseconds, and its record fits in the reserve many times over. */
enum { BATCH = 256 };

struct prune {
    struct audit *audit;
    int state_folder; /* the audit's */
    int64_t before;
    struct label before_label;
    json_t *actor;
    struct reader reader;
    struct u64_map open;   /* the ids of the open stories */
    struct u64_map needed; /* the hashes in the records that `reader` has passed */
    int candidates;        /* a file of struct hash, from the survey */
    int64_t judged;        /* how many of them */
    int64_t removed;
    bool is_logged;
    bool is_done;
};

/* The survey reads the log so far, and each batch what has been added since. */
struct prune *prune_begin(struct audit *audit, int64_t before, const json_t *actor,
                          struct error *error)
{
    struct prune *prune = NEW(struct prune);
    *prune = (struct prune){
        .audit = audit,
        .state_folder = audit_folder(audit),
        .before = before,
        .before_label = clock_label(before),
        .actor = json_incref((json_t *)actor),
        .reader.log = reader_open_log(audit_folder(audit), error),
        .candidates = fd_from_bytes(NULL, 0, error),
    };
    if (prune->reader.log >= 0 && prune->candidates >= 0 &&
        reader_seek_last(&prune->reader, 0, error))
        return prune;
    prune_free(prune);
    return NULL;
}

void prune_free(struct prune *prune)
{
    if (!prune)
        return;
    json_decref(prune->actor);
    reader_free(&prune->reader);
    fd_close(&prune->reader.log);
    u64_map_free(&prune->open);
    u64_map_free(&prune->needed);
    fd_close(&prune->candidates);
    free(prune);
}

static bool note_needed(void *context, const struct record *record, UNUSED struct error *error)
{
    struct prune *prune = context;
    if (record_is_before(record, &prune->before_label) &&
        !u64_map_get(&prune->open, span_key(record->id)))
        return true;
    struct blob_name name;
    for (struct span rest = record->body; record_next_blob(&rest, &name);)
        u64_map_set(&prune->needed, text_key(name.hash.hex), true);
    return true;
}

/* One that another prune has taken cannot. */
static bool can_go(const struct prune *prune, int folder, const char *sha256)
{
    struct stat status;
    return !u64_map_get(&prune->needed, text_key(sha256)) &&
           fstatat(folder, sha256, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           clock_milliseconds(status.st_mtim) < prune->before;
}

static bool note_candidate(void *context, int folder, const char *sha256, struct error *error)
{
    const struct prune *prune = context;
    return !can_go(prune, folder, sha256) ||
           fd_write_all(prune->candidates, sha256, sizeof(struct hash), error);
}

bool prune_survey(struct prune *prune, struct error *error)
{
    OWNED_STRINGS struct strings open = {0};
    if (!audit_ids(prune->audit, 0, &open, error))
        return false;
    list_each (id, &open)
        u64_map_set(&prune->open, text_key(*id), true);
    reader_seek(&prune->reader, 0);
    return reader_each(&prune->reader, note_needed, prune, error) &&
           blobs_each(prune->state_folder, note_candidate, prune, error);
}

static bool log_doomed(struct prune *prune, const struct strings *doomed, struct error *error)
{
    json_t *hashes = must_exist(json_array());
    list_each (hash, doomed)
        json_array_append_new(hashes, json_string(*hash));
    OWNED_JSON json_t *body = must_exist(json_object());
    json_object_update(body, prune->actor);
    json_object_set_new(body, "before", json_string(prune->before_label.text));
    json_object_set_new(body, "blobs", hashes);
    struct audit_record record = {.time = clock_now(), .event = PRUNED_EVENT, .body = body};
    prune->is_logged = true;
    return audit_append(prune->audit, &record, error) && audit_sync(prune->audit, error);
}

/* Removing a large file is slow and moving it is not, but a full disk may have no room for that. */
static bool move_out(struct prune *prune, int folder, const struct strings *doomed,
                     struct error *error)
{
    OWNED_FD int trash = folder_ensure(prune->state_folder, TRASH_FOLDER, 0700, error);
    list_each (hash, doomed) {
        if ((trash < 0 || renameat(folder, *hash, trash, *hash) < 0) &&
            unlinkat(folder, *hash, 0) < 0)
            return error_system(error, "cannot remove " BLOBS_FOLDER "/%s", *hash);
        prune->removed++;
    }
    return true;
}

/*
 * Nothing is stored while the store is locked, and nothing is logged while its writer is here, so
 * this second judgement is final. The record comes first: after a crash, no blob is missing without
 * a reason. Even a prune that finds no blob is logged, as the gate also drops undo data then.
 */
bool prune_batch(struct prune *prune, struct error *error)
{
    struct hash batch[BATCH];
    OWNED_STRINGS struct strings doomed = {0};
    OWNED_FD int folder = blobs_open_folder(prune->state_folder);
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK || error_system(error, "cannot lock " BLOBS_FOLDER "/");
    ssize_t size = pread(prune->candidates, batch, sizeof(batch),
                         prune->judged * (off_t)sizeof(*batch));
    if (size < 0)
        return error_system(error, "cannot read the list of old blobs");
    if (!reader_each(&prune->reader, note_needed, prune, error))
        return false;
    for (size_t i = 0; i < size / sizeof(*batch); i++, prune->judged++) {
        if (can_go(prune, folder, batch[i].hex))
            strings_add(&doomed, batch[i].hex);
    }
    prune->is_done = size < (ssize_t)sizeof(batch);
    if (doomed.count == 0)
        return prune->is_logged || !prune->is_done || log_doomed(prune, &doomed, error);
    return log_doomed(prune, &doomed, error) && move_out(prune, folder, &doomed, error);
}

bool prune_clear(struct prune *prune, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int trash = openat(prune->state_folder, TRASH_FOLDER,
                                O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool cleared = trash < 0 || folder_list(trash, &names, error);
    list_each (name, &names)
        cleared = cleared && folder_remove(trash, *name, error);
    OWNED_FD int folder = prune->is_done ? -1 : blobs_open_folder(prune->state_folder);
    if (folder >= 0)
        TEMP_FAILURE_RETRY(flock(folder, LOCK_EX));
    return cleared;
}

bool prune_is_done(const struct prune *prune)
{
    return prune->is_done;
}

int64_t prune_removed(const struct prune *prune)
{
    return prune->removed;
}

bool audit_prune(struct audit *audit, int64_t before, const json_t *actor, int64_t *removed,
                 struct error *error)
{
    struct prune *prune = prune_begin(audit, before, actor, error);
    bool going = prune && prune_survey(prune, error);
    while (going && !prune->is_done)
        going = prune_batch(prune, error) && prune_clear(prune, error);
    *removed = prune ? prune->removed : 0;
    prune_free(prune);
    return going;
}
