/* Storing blobs. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "engine/audit/blobs_private.h"
#include "engine/audit/reserve.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"

/* A blob is written here and then moved, so that all in blobs/ is whole. */
#define DRAFTS_FOLDER "blobs.new"

/* No blob is pruned until the descriptor is closed. */
static int lock_folder(struct blobs *blobs, struct error *error)
{
    OWNED_FD int folder = folder_ensure(blobs->state_folder, BLOBS_FOLDER, 0700, error);
    if (folder < 0 || flock(folder, LOCK_SH) == 0)
        return take_fd(&folder);
    error_format_errno(error, "cannot lock " BLOBS_FOLDER "/");
    return -1;
}

bool blobs_sweep(struct blobs *blobs, struct error *error)
{
    return folder_remove(blobs->state_folder, DRAFTS_FOLDER, error) &&
           folder_remove(blobs->state_folder, TRASH_FOLDER, error);
}

bool blobs_sweep_drafts(struct blobs *blobs, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = openat(blobs->state_folder, DRAFTS_FOLDER,
                                 O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool swept = folder < 0 || folder_list(folder, &names, error);
    list_each (name, &names) {
        int64_t writer;
        if (swept && number_parse(*name, &writer, error) && kill((pid_t)writer, 0) < 0)
            swept = folder_remove(folder, *name, error);
    }
    return swept;
}

struct draft {
    int folder;
    int file;
    struct label name; /* the id of the process that writes it */
};

static void draft_free(struct draft *draft)
{
    if (draft->file >= 0)
        unlinkat(draft->folder, draft->name.text, 0);
    fd_close(&draft->file);
    fd_close(&draft->folder);
}

static bool draft_start(struct blobs *blobs, struct draft *draft, struct error *error)
{
    snprintf(draft->name.text, sizeof(draft->name.text), "%d", getpid());
    draft->folder = folder_ensure(blobs->state_folder, DRAFTS_FOLDER, 0700, error);
    if (draft->folder < 0)
        return false;
    draft->file = openat(draft->folder, draft->name.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC,
                         0600);
    return draft->file >= 0 || error_system(error, "cannot make a file");
}

/* Makes blobs/ itself last, if this is its first use. */
static bool settle_folder(struct blobs *blobs, struct error *error)
{
    if (!blobs->settled && fsync(blobs->state_folder) < 0)
        return error_system(error, "cannot sync the state folder");
    blobs->settled = true;
    return true;
}

/*
 * A blob that is already there is replaced, not trusted: it may be damaged, and its new time of
 * modification tells a prune that a record is about to name it.
 */
static bool draft_publish(struct blobs *blobs, struct draft *draft, const char *sha256,
                          struct error *error)
{
    struct timespec times[2];
    clock_gettime(CLOCK_REALTIME, &times[0]);
    times[1] = times[0];
    if (futimens(draft->file, times) < 0 || fsync(draft->file) < 0)
        return error_system(error, "cannot sync it");
    OWNED_FD int folder = lock_folder(blobs, error);
    if (folder < 0)
        return false;
    if (renameat(draft->folder, draft->name.text, folder, sha256) < 0)
        return error_system(error, "cannot move it into place");
    fd_close(&draft->file);
    if (fsync(folder) < 0)
        return error_system(error, "cannot sync " BLOBS_FOLDER "/");
    return settle_folder(blobs, error);
}

static void describe(struct content *content, const struct hash *hash, int64_t size)
{
    content_free(content);
    *content = (struct content){text_copy(hash->hex), size};
}

bool blobs_put(struct blobs *blobs, const void *data, size_t size, struct content *content,
               struct error *error)
{
    OWNED(draft_free) struct draft draft = {-1, -1};
    struct hash hash = hash_bytes(data, size);
    if (size > INLINE_LIMIT &&
        !(draft_start(blobs, &draft, error) && fd_write_all(draft.file, data, size, error) &&
          draft_publish(blobs, &draft, hash.hex, error)))
        return error_wrap(error, "cannot store a blob");
    describe(content, &hash, (int64_t)size);
    if (size > 0 && size <= INLINE_LIMIT)
        buffer_add(&content->text, data, size);
    return true;
}

bool blobs_put_urgently(struct blobs *blobs, const void *data, size_t size, struct content *content,
                        struct error *error)
{
    return blobs_put(blobs, data, size, content, error) ||
           (reserve_draw(blobs->state_folder, RESERVE_FOR_OUTPUT, (int64_t)size, error) &&
            blobs_put(blobs, data, size, content, error));
}

bool blobs_renew(struct blobs *blobs, const struct content *content, struct error *error)
{
    if (content->size <= INLINE_LIMIT)
        return true;
    struct timespec times[2];
    clock_gettime(CLOCK_REALTIME, &times[0]);
    times[1] = times[0];
    OWNED_FD int folder = lock_folder(blobs, error);
    return folder >= 0 && (utimensat(folder, content->sha256, times, AT_SYMLINK_NOFOLLOW) == 0 ||
                           error_system(error, BLOBS_FOLDER "/%s", content->sha256));
}

static bool is_zeros(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

/* Hashes the very bytes that it writes, whatever happens to the source. Holes stay holes. */
static bool copy_and_hash(int from, int to, int64_t size, struct hash *hash, struct error *error)
{
    char chunk[CHUNK];
    struct hasher hasher;
    hasher_start(&hasher);
    for (int64_t offset = 0; offset < size;) {
        ssize_t got = pread(from, chunk, size - offset < CHUNK ? size - offset : CHUNK, offset);
        if (got <= 0)
            return got < 0 ? error_system(error, "cannot read it") : error_set(error, "it shrank");
        hasher_add(&hasher, chunk, got);
        offset += got;
        if (offset < size && is_zeros(chunk, got))
            lseek(to, offset, SEEK_SET);
        else if (!fd_write_all(to, chunk, got, error))
            return false;
    }
    *hash = hasher_finish(&hasher);
    return true;
}

static bool put_small_file(struct blobs *blobs, int file, size_t size, struct content *content,
                           struct error *error)
{
    char data[INLINE_LIMIT];
    ssize_t got = pread(file, data, size, 0);
    if (got < 0)
        return error_system(error, "cannot read a file to store");
    return blobs_put(blobs, data, got, content, error);
}

bool blobs_put_file(struct blobs *blobs, int file, int64_t limit, struct content *content,
                    struct error *error)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, "only a regular file can be stored");
    if (status.st_size > limit) {
        error_format(error, "it is larger than %s", size_label(limit).text);
        error->number = EFBIG;
        return false;
    }
    if (status.st_size <= INLINE_LIMIT)
        return put_small_file(blobs, file, status.st_size, content, error);
    OWNED(draft_free) struct draft draft = {-1, -1};
    struct hash hash;
    if (!draft_start(blobs, &draft, error) ||
        !copy_and_hash(file, draft.file, status.st_size, &hash, error) ||
        !draft_publish(blobs, &draft, hash.hex, error))
        return error_wrap(error, "cannot store a blob");
    describe(content, &hash, status.st_size);
    return true;
}
