/* Opening the blob store, and reading from it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "engine/audit/blobs_private.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"

/* record_next_blob counts on this order. */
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
