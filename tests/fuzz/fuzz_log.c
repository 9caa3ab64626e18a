/* Any bytes as a log: reading, indexing, verifying, filtering and the export page. */
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>

#include "engine/audit/audit.h"
#include "engine/audit/reader.h"
#include "engine/base/file.h"
#include "tui/cli/log/filter.h"
#include "tui/export/page.h"

static struct error error;
static char folder_path[] = "/tmp/signoff-fuzz-XXXXXX";
static int folder = -1;

static void remove_folder(void)
{
    folder_remove(AT_FDCWD, folder_path, &error);
}

static int write_log(const uint8_t *data, size_t size)
{
    if (folder < 0) {
        folder = open(must_exist(mkdtemp(folder_path)), O_RDONLY | O_DIRECTORY);
        assert(atexit(remove_folder) == 0);
    }
    int log = openat(folder, AUDIT_FILE, O_RDWR | O_CREAT, 0600);
    assert(fd_write_all(log, data, size, &error) && ftruncate(log, (off_t)size) == 0);
    return log;
}

/* Every byte is in exactly one line or in the torn end. */
static void check_reading(int log, const uint8_t *data, size_t size)
{
    OWNED_READER struct reader reader = {.log = log};
    struct record record;
    int64_t end = 0;
    for (enum reading reading; (reading = reader_next(&reader, &record, &error)) != READ_END;) {
        assert(reading != READ_FAILED && record.offset == end);
        assert(memcmp(record.line.data, data + end, record.line.size) == 0);
        end = record_end(&record);
        assert(data[end - 1] == '\n');
    }
    assert(end + reader_torn(&reader).size == size);
    assert(reader_seek_last(&reader, 0, &error) && reader_offset(&reader) == end);
}

/* The index finds each record, unless its id is no C string or its story is not all JSON. */
static bool check_indexed(void *audit, const struct record *record, struct error *failure)
{
    OWNED_MEMORY char *id = text_slice(record->id.data, record->id.size);
    OWNED_JSON json_t *story = audit_story(audit, id, failure);
    bool found = !story || !*id || strlen(id) < record->id.size;
    for (size_t i = 0; i < json_array_size(story); i++)
        found |= json_integer_value(json_object_get(json_array_get(story, i), "seq")) ==
                 record->seq;
    return found;
}

/* Comes last, since it sets a torn line aside. */
static void check_opening(int log)
{
    OWNED_READER struct reader reader = {.log = log};
    struct audit *audit = audit_open(folder, &error);
    assert(!audit || reader_each(&reader, check_indexed, audit, &error));
    audit_close(audit);
}

static bool passes(void *filter, const struct record *record)
{
    return filter_passes(filter, record) || record->seq % 2;
}

static void check_page(struct page *page)
{
    struct filter_options options = {.since = "1970-01-02", .category = "network", .grep = "a"};
    OWNED_FILTER struct filter *filter = filter_new(&options, NULL, page->blobs, &error);
    OWNED_READER struct reader reader = {.log = page->log, .lenient = true};
    OWNED_STORY_INDEX struct story_index stories = {0};
    OWNED_FD int file = fd_from_bytes("", 0, &error);
    OWNED_BUFFER struct buffer text = {0};
    page->stories = &stories;
    assert(filter_learn_log(filter, page->log, &error) &&
           story_index_build(&stories, &reader, passes, filter, &error) &&
           page_write(page, file, &error) && lseek(file, 0, SEEK_SET) == 0 &&
           fd_read_all(file, SIZE_MAX, &text, &error));
    page->stories = NULL;
    assert(text_is_utf8(text.data, text.size) && strlen(text.data) == text.size);
    assert(!strstr(text.data, "<script") && !strchr(text.data, '\x1b'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED_FD int log = write_log(data, size);
    struct verdict verdict;
    check_reading(log, data, size);
    assert(audit_verify(folder, NULL, &verdict, &error));
    struct page page = {log, blobs_open(folder, &error), folder_path, &verdict};
    check_page(&page);
    blobs_close(page.blobs);
    check_opening(log);
    return 0;
}
