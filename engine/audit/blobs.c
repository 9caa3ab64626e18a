#include "engine/audit/blobs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"

/* A blob is written here and then moved, so that all in blobs/ is whole. */
#define DRAFTS_FOLDER "blobs.new"

enum { CHUNK = 64 << 10 };

struct blobs {
    int state_folder;
    bool settled; /* the entry for blobs/ has been synced */
};

/* record_next_blob counts on this order. */
const struct schema content_schema =
    SCHEMA(content, FIELD(content, sha256, FIELD_STRING), FIELD(content, size, FIELD_NUMBER),
           FIELD(content, text, FIELD_BYTES));

void content_free(struct content *content)
{
    schema_free(&content_schema, content);
}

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

/* Hashes a whole file, and adds its bytes to `out` unless that is NULL. */
static bool hash_file(int file, struct buffer *out, struct hash *hash, struct error *error)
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
    *hash = hasher_finish(&hasher);
    return got == 0 || error_system(error, "cannot read it");
}

static int lock_folder(struct blobs *blobs, int kind, struct error *error)
{
    OWNED_FD int folder = folder_ensure(blobs->state_folder, BLOBS_FOLDER, 0700, error);
    if (folder < 0 || flock(folder, kind) == 0)
        return take_fd(&folder);
    error_format_errno(error, "cannot lock " BLOBS_FOLDER "/");
    return -1;
}

int blobs_freeze(struct blobs *blobs, struct error *error)
{
    return lock_folder(blobs, LOCK_EX, error);
}

bool blobs_sweep(struct blobs *blobs, struct error *error)
{
    return folder_remove(blobs->state_folder, DRAFTS_FOLDER, error);
}

struct draft {
    int folder;
    int file;
    struct hash name;
};

static void draft_free(struct draft *draft)
{
    if (draft->file >= 0)
        unlinkat(draft->folder, draft->name.hex, 0);
    fd_close(&draft->file);
    fd_close(&draft->folder);
}

static bool draft_start(struct blobs *blobs, struct draft *draft, struct error *error)
{
    draft->name = hash_random(HASH_LENGTH / 2);
    draft->folder = folder_ensure(blobs->state_folder, DRAFTS_FOLDER, 0700, error);
    if (draft->folder < 0)
        return false;
    draft->file =
        openat(draft->folder, draft->name.hex, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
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
    OWNED_FD int folder = lock_folder(blobs, LOCK_SH, error);
    if (folder < 0)
        return false;
    if (renameat(draft->folder, draft->name.hex, folder, sha256) < 0)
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

static bool check_file(int file, const struct content *content, struct buffer *out,
                       struct error *error)
{
    struct stat status;
    struct hash hash;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, "it is not a regular file");
    if (content->size >= 0 && status.st_size != content->size)
        return error_set(error, "its size has changed");
    return hash_file(file, out, &hash, error) &&
           (text_equal(hash.hex, content->sha256) || error_set(error, "its bytes have changed"));
}

static int open_checked(struct blobs *blobs, const struct content *content, struct buffer *out,
                        struct error *error)
{
    if (!hash_is_valid(content->sha256)) {
        error_format(error, "\"%.100s\" is not a SHA-256", content->sha256);
        return -1;
    }
    OWNED_MEMORY char *path = text_format(BLOBS_FOLDER "/%s", content->sha256);
    OWNED_FD int file =
        openat(blobs->state_folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 && errno == ENOENT) {
        error_format(error, "%s was pruned or is missing", path);
        error->number = ENOENT;
    } else if (file < 0) {
        error_format_errno(error, "cannot open %s", path);
    } else if (!check_file(file, content, out, error)) {
        error_prefix(error, "%s", path);
        return -1;
    }
    return take_fd(&file);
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

static void listing_free(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

/* Not folder_list: there may be millions, and they need no order. */
bool blobs_each(struct blobs *blobs, blob_visitor *visit, void *context, struct error *error)
{
    int folder = openat(blobs->state_folder, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT || error_system(error, "cannot open " BLOBS_FOLDER "/");
    OWNED(listing_free) DIR *listing = must_exist(fdopendir(folder));
    const struct dirent *entry = NULL;
    while (errno = 0, entry = readdir(listing))
        if (hash_is_valid(entry->d_name) && !visit(context, folder, entry->d_name, error))
            return false;
    return errno == 0 || error_system(error, "cannot list " BLOBS_FOLDER "/");
}
