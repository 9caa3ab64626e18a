/* `signoff log export`: a copy of the record that is verified and given a page. */
#include <fcntl.h>

#include "engine/audit/audit.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "tui/cli/log/filter.h"
#include "tui/export/page.h"
#include "tui/export/verdict.h"
#include "tui/render.h"

enum { STORIES_SHOWN = 2000 };

struct export_options {
    char *out;
    char *expect;
    struct filter_options filter;
    int64_t last;
};

static const struct schema export_schema = SCHEMA(export_options,
    FIELD(export_options, out, FIELD_STRING, .letter = 'o', .value_name = "FOLDER",
          .help = "the same as the operand"),
    FIELD(export_options, expect, FIELD_STRING, .value_name = "CHECKPOINT",
          .help = "check the copy against a checkpoint, and say so on the page"),
    FIELD(export_options, filter, FIELD_INLINE, .schema = &filter_options_schema),
    FIELD(export_options, last, FIELD_NUMBER, .letter = 'n', .value_name = "N",
          .help = "show the last N proposals on the page (2000)"));

struct story_choice {
    struct filter *filter;
    int64_t to_skip;
};

static bool is_candidate(const struct story_choice *choice, const struct record *record)
{
    return timeline_starts_story(record) && filter_passes(choice->filter, record);
}

static bool count_candidate(void *context, const struct record *record, struct error *error UNUSED)
{
    struct story_choice *choice = context;
    choice->to_skip += is_candidate(choice, record);
    return true;
}

static bool is_chosen(void *context, const struct record *record)
{
    struct story_choice *choice = context;
    return is_candidate(choice, record) && choice->to_skip-- <= 0;
}

static bool choose_stories(struct filter *filter, int64_t last, int log,
                           struct story_index *stories, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log, .lenient = true};
    struct story_choice choice = {filter, -last};
    if (!filter_learn_log(filter, log, error) ||
        !reader_each(&reader, count_candidate, &choice, error))
        return false;
    reader_seek(&reader, 0);
    return story_index_build(stories, &reader, is_chosen, &choice, error);
}

struct exporting {
    struct log_source source;
    struct log_source copy;
    struct filter *filter;
    int64_t last;
    const struct checkpoint *expected;
    struct verdict verdict;
};

static void exporting_free(struct exporting *exporting)
{
    filter_release(&exporting->filter);
    log_source_free(&exporting->source);
    log_source_free(&exporting->copy);
}

static bool write_page(struct exporting *exporting, struct error *error)
{
    const struct log_source *copy = &exporting->copy;
    OWNED_STORY_INDEX struct story_index stories = {0};
    if (!choose_stories(exporting->filter, exporting->last, copy->log, &stories, error))
        return false;
    OWNED_FD int file = openat(copy->folder, PAGE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               0666);
    if (file < 0)
        return error_system(error, "cannot write " PAGE_FILE);
    struct page page = {copy->log,           copy->blobs,         exporting->source.path,
                        &exporting->verdict, exporting->expected, &stories};
    return page_write(&page, file, error);
}

/* The folder is private, as the log is; its owner chooses who gets it. */
static int open_empty_folder(const char *path, struct error *error)
{
    OWNED_FD int folder = folder_ensure(AT_FDCWD, path, 0700, error);
    OWNED_STRINGS struct strings names = {0};
    if (folder < 0 || !folder_list(folder, &names, error))
        return -1;
    if (names.count == 0)
        return take_fd(&folder);
    error_format(error, "%s is not empty; name a new folder", path);
    return -1;
}

/* It is the copy that is verified and shown, so the page and the files beside it agree. */
static bool write_export(struct exporting *exporting, const char *path, struct error *error)
{
    OWNED_FD int folder = open_empty_folder(path, error);
    if (folder < 0)
        return false;
    if (audit_copy(exporting->source.folder, folder, error) &&
        log_source_open(&exporting->copy, path, error) &&
        audit_verify(folder, exporting->expected, &exporting->verdict, error) &&
        write_page(exporting, error))
        return true;
    const char *const written[] = {PAGE_FILE, AUDIT_FILE, BLOBS_FOLDER};
    for (size_t i = 0; i < COUNT_OF(written); i++)
        folder_remove(folder, written[i], &(struct error){0});
    return error_wrap(error, "%s", path);
}

static char *choose_path(const struct invocation *invocation)
{
    const struct export_options *options = invocation->options;
    if (invocation->operands.count > 0)
        return text_copy(invocation->operands.items[0]);
    struct label now = clock_label(clock_now());
    return options->out ? text_copy(options->out)
                        : text_format("signoff-export-%.13s%.2s%.2sZ", now.text, now.text + 14,
                                      now.text + 17);
}

static int report(const struct exporting *exporting, const char *path)
{
    OWNED_STRINGS struct strings sentences = verdict_explain(&exporting->verdict,
                                                             exporting->expected);
    print_line(stdout, "Wrote %s; open %s/" PAGE_FILE " in a browser.", path, path);
    list_each (sentence, &sentences)
        print_line(stdout, "%s", *sentence);
    return verdict_is_good(&exporting->verdict) ? 0 : 1;
}

static int run(const struct invocation *invocation, struct error *error)
{
    const struct export_options *options = invocation->options;
    struct checkpoint checkpoint;
    OWNED(exporting_free) struct exporting exporting = {NO_SOURCE, NO_SOURCE};
    OWNED_MEMORY char *path = choose_path(invocation);
    exporting.last = json_object_get(invocation->given, "last") ? options->last : STORIES_SHOWN;
    exporting.expected = options->expect ? &checkpoint : NULL;
    if ((options->expect && !checkpoint_parse(options->expect, &checkpoint, error)) ||
        !log_source_open(&exporting.source, invocation->dir, error))
        return -1;
    exporting.filter = filter_new(&options->filter, NULL, exporting.source.blobs, error);
    return exporting.filter && write_export(&exporting, path, error) ? report(&exporting, path)
                                                                     : -1;
}

const struct command command_log_export = {
    .name = "log export",
    .operands = "[FOLDER]",
    .summary = "Copy the record to a folder, with a page for reading it",
    .details = "The folder gets the whole log, every blob and " PAGE_FILE ", and verifies on any\n"
               "machine. Filters choose only what the page shows. Exits with 1 if the log does\n"
               "not verify; the export is written all the same, and the page says so.",
    .options = &export_schema,
    .run = run,
};
