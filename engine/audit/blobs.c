#include "engine/audit/blobs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "engine/audit/reserve.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"

/* A blob is written here and then moved, so that all in blobs/ is whole. */
#define TEMP_FOLDER "blobs.new"

enum { CHUNK = 64 << 10 };

struct blobs {
    int state_folder;
    bool folder_synced; /* the state folder's entry for blobs/ is on disk */
};

struct blobs *blobs_open(int state_folder, struct error *error)
{
    int copy = fcntl(state_folder, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        error_format_errno(error, "cannot open the blob store");
        return NULL;
    }
    struct blobs *blobs = NEW(struct blobs);
    blobs->state_folder = copy;
    return blobs;
}

void blobs_close(struct blobs *blobs)
{
    if (blobs)
        fd_close(&blobs->state_folder);
    free(blobs);
}

static bool is_inline(const struct content *content)
{
    return !content->sha256 || content->size == 0 || content->text.size > 0;
}

static bool check_inline(const struct content *content, struct error *error)
{
    struct hash hash = hash_bytes(buffer_text(&content->text), content->text.size);
    return !content->sha256 || text_equal(hash.hex, content->sha256) ||
           error_set(error, "the text in the log does not have the hash %.64s", content->sha256);
}

static bool check_size(int file, const struct content *content, struct error *error)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, "it is not a regular file");
    return content->size < 0 || status.st_size == content->size ||
           error_set(error, "its size has changed");
}

static bool check_hash(int file, const char *sha256, struct buffer *out, struct error *error)
{
    char chunk[CHUNK];
    struct hasher hasher;
    hasher_start(&hasher);
    ssize_t got = 0;
    for (off_t offset = 0; (got = pread(file, chunk, sizeof(chunk), offset)) > 0; offset += got) {
        hasher_add(&hasher, chunk, got);
        if (out)
            buffer_add(out, chunk, got);
    }
    if (got < 0)
        return error_system(error, "cannot read it");
    return text_equal(hasher_finish(&hasher).hex, sha256) ||
           error_set(error, "its bytes have changed");
}

static int open_blob(struct blobs *blobs, const struct content *content, struct error *error)
{
    if (!hash_is_valid(content->sha256)) {
        error_format(error, "\"%.100s\" is not a SHA-256", content->sha256);
        return -1;
    }
    OWNED_MEMORY char *path = text_format(BLOBS_FOLDER "/%s", content->sha256);
    OWNED_FD int file = openat(blobs->state_folder, path,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 && errno == ENOENT) {
        error_format(error, "%s was pruned or is missing", path);
        error->number = ENOENT;
    } else if (file < 0) {
        error_format_errno(error, "cannot open %s", path);
    } else if (!check_size(file, content, error)) {
        error_prefix(error, "%s", path);
        return -1;
    }
    return take_fd(&file);
}

/* Adds the blob's bytes to `out`, unless that is NULL. */
static int open_checked(struct blobs *blobs, const struct content *content, struct buffer *out,
                        struct error *error)
{
    OWNED_FD int file = open_blob(blobs, content, error);
    if (file < 0 || check_hash(file, content->sha256, out, error))
        return take_fd(&file);
    error_prefix(error, BLOBS_FOLDER "/%s", content->sha256);
    return -1;
}

bool blobs_read(struct blobs *blobs, const struct content *content, struct buffer *out,
                struct error *error)
{
    if (is_inline(content)) {
        if (!check_inline(content, error))
            return false;
        buffer_add(out, buffer_text(&content->text), content->text.size);
        return true;
    }
    size_t before = out->size;
    OWNED_FD int file = open_checked(blobs, content, out, error);
    if (file < 0 && out->size > before)
        buffer_resize(out, before);
    return file >= 0;
}

int blobs_open_file(struct blobs *blobs, const struct content *content, struct error *error)
{
    if (!is_inline(content))
        return open_checked(blobs, content, NULL, error);
    if (!check_inline(content, error))
        return -1;
    return fd_from_bytes(buffer_text(&content->text), content->text.size, error);
}

int blobs_open_verified(struct blobs *blobs, const struct content *content, struct error *error)
{
    return (is_inline(content) ? blobs_open_file : open_blob)(blobs, content, error);
}

int blobs_open_folder(int state_folder)
{
    return openat(state_folder, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void listing_free(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

/* Not folder_list: there may be millions, and they need no order. */
bool blobs_each(int state_folder, blob_visitor *visit, void *context, struct error *error)
{
    int folder = blobs_open_folder(state_folder);
    if (folder < 0)
        return errno == ENOENT || error_system(error, "cannot open " BLOBS_FOLDER "/");
    OWNED(listing_free) DIR *listing = must_exist(fdopendir(folder));
    const struct dirent *entry = NULL;
    while (errno = 0, entry = readdir(listing))
        if (hash_is_valid(entry->d_name) && !visit(context, folder, entry->d_name, error))
            return false;
    return errno == 0 || error_system(error, "cannot list " BLOBS_FOLDER "/");
}

/* No blob is pruned until the descriptor is closed. */
static int lock_folder(struct blobs *blobs, struct error *error)
{
    OWNED_FD int folder = folder_ensure(blobs->state_folder, BLOBS_FOLDER, 0700, error);
    if (folder < 0 || flock(folder, LOCK_SH) == 0)
        return take_fd(&folder);
    error_format_errno(error, "cannot lock " BLOBS_FOLDER "/");
    return -1;
}

bool blobs_sweep(int state_folder, struct error *error)
{
    return folder_remove(state_folder, TEMP_FOLDER, error) &&
           folder_remove(state_folder, TRASH_FOLDER, error);
}

bool blobs_sweep_temp_files(struct blobs *blobs, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = openat(blobs->state_folder, TEMP_FOLDER,
                                 O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool swept = folder < 0 || folder_list(folder, &names, error);
    list_each (name, &names) {
        int64_t writer;
        if (swept && number_parse(*name, &writer, error) && kill((pid_t)writer, 0) < 0)
            swept = folder_remove(folder, *name, error);
    }
    return swept;
}

struct temp_file {
    int folder;
    int file;
    struct label name; /* the id of the process that writes it */
};

static void temp_file_free(struct temp_file *temp)
{
    if (temp->file >= 0)
        unlinkat(temp->folder, temp->name.text, 0);
    fd_close(&temp->file);
    fd_close(&temp->folder);
}

static bool temp_file_start(struct blobs *blobs, struct temp_file *temp, struct error *error)
{
    snprintf(temp->name.text, sizeof(temp->name.text), "%d", getpid());
    temp->folder = folder_ensure(blobs->state_folder, TEMP_FOLDER, 0700, error);
    if (temp->folder < 0)
        return false;
    temp->file = openat(temp->folder, temp->name.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC,
                        0600);
    return temp->file >= 0 || error_system(error, "cannot make a file");
}

/* By the clock that records use. UTIME_NOW takes the kernel's coarse one, which lags behind it. */
static const struct timespec *times_now(struct timespec times[2])
{
    clock_gettime(CLOCK_REALTIME, &times[0]);
    times[1] = times[0];
    return times;
}

/*
 * A blob that is already there is replaced, not trusted: it may be damaged, and its new time of
 * modification tells a prune that a record is about to name it.
 */
static bool temp_file_publish(struct blobs *blobs, struct temp_file *temp, const char *sha256,
                              struct error *error)
{
    struct timespec times[2];
    if (futimens(temp->file, times_now(times)) < 0 || fsync(temp->file) < 0)
        return error_system(error, "cannot sync it");
    OWNED_FD int folder = lock_folder(blobs, error);
    if (folder < 0)
        return false;
    if (renameat(temp->folder, temp->name.text, folder, sha256) < 0)
        return error_system(error, "cannot move it into place");
    fd_close(&temp->file);
    if (fsync(folder) < 0 || (!blobs->folder_synced && fsync(blobs->state_folder) < 0))
        return error_system(error, "cannot sync " BLOBS_FOLDER "/");
    blobs->folder_synced = true;
    return true;
}

static void describe(struct content *content, const struct hash *hash, int64_t size)
{
    content_free(content);
    *content = (struct content){text_copy(hash->hex), size};
}

bool blobs_put(struct blobs *blobs, const void *data, size_t size, struct content *content,
               struct error *error)
{
    OWNED(temp_file_free) struct temp_file temp = {-1, -1};
    struct hash hash = hash_bytes(data, size);
    if (size > INLINE_LIMIT &&
        !(temp_file_start(blobs, &temp, error) && fd_write_all(temp.file, data, size, error) &&
          temp_file_publish(blobs, &temp, hash.hex, error)))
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
    OWNED(temp_file_free) struct temp_file temp = {-1, -1};
    struct hash hash;
    if (!temp_file_start(blobs, &temp, error) ||
        !copy_and_hash(file, temp.file, status.st_size, &hash, error) ||
        !temp_file_publish(blobs, &temp, hash.hex, error))
        return error_wrap(error, "cannot store a blob");
    describe(content, &hash, status.st_size);
    return true;
}
