/* `signoff log`: a line for each record, or one proposal's whole story. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "engine/base/clock.h"
#include "tui/cli/log/filter.h"
#include "tui/cli/log/source.h"
#include "tui/description.h"
#include "tui/export/timeline.h"
#include "tui/phrase.h"
#include "tui/render.h"

struct id_search {
    struct span start;
    char *id;
    char *other; /* a second id with that start */
};

static bool consider_id(void *context, const struct record *record, struct error *error UNUSED)
{
    struct id_search *search = context;
    struct span id = record->id;
    if (id.size == 0 || id.size < search->start.size ||
        memcmp(id.data, search->start.data, search->start.size) != 0)
        return true;
    if (!search->id || id.size == search->start.size) {
        free(search->id);
        search->id = text_slice(id.data, id.size);
    } else if (!search->other && !span_is(id, search->id)) {
        search->other = text_slice(id.data, id.size);
    }
    return true;
}

/* The id that is, or alone starts with, this text. The caller frees it. */
static char *log_find_id(const struct log_source *source, const char *start, struct error *error)
{
    OWNED_READER struct reader reader = {.log = source->log, .lenient = true};
    struct id_search search = {span_of(start)};
    bool read = reader_each(&reader, consider_id, &search, error);
    OWNED_MEMORY char *id = search.id;
    OWNED_MEMORY char *other = search.other;
    if (!read)
        return NULL;
    if (!id)
        error_format(error, "the log has no proposal \"%s\"", start);
    else if (other && !text_equal(id, start))
        error_format(error, "\"%s\" starts more than one id, such as %s and %s", start, id, other);
    else
        return take(id);
    return NULL;
}

static void print_step(const struct timeline_step *step)
{
    putchar('\n');
    print_line(stdout, "%s  %s  %s  (record %" PRId64 ")", phrase_date(step->time).text,
               step->event, step->headline, step->seq);
    description_print(&step->facts);
}

static bool has_id(void *id, const struct record *record)
{
    return span_is(record->id, id);
}

static bool log_print_story(const struct log_source *source, const char *id, struct error *error)
{
    OWNED_READER struct reader reader = {.log = source->log, .lenient = true};
    OWNED_STORY_INDEX struct story_index stories = {0};
    OWNED_TIMELINE struct timeline timeline = {source->log, &stories};
    if (!story_index_build(&stories, &reader, has_id, (char *)id, error))
        return false;
    list_each (story, &stories)
        if (!timeline_read(&timeline, source->blobs, &story->offsets, error))
            return false;
    OWNED_MEMORY char *outcome = timeline_outcome(&timeline.story);
    print_line(stdout, "%s  %s", id, timeline.story.id ? outcome : "");
    list_each (step, &timeline.steps)
        print_step(step);
    return reader.damaged == 0 ||
           error_set(error, "the log has damaged lines, so this may not be the whole story; run "
                            "`signoff log verify`");
}

/* How much of the past --follow starts with, unless it is told. */
enum { FOLLOW_BACKLOG = 20 };

struct log_options {
    struct filter_options filter;
    int64_t last;
    bool follow;
    bool json;
};

static const struct schema log_schema = SCHEMA(log_options,
    FIELD(log_options, filter, FIELD_INLINE, .schema = &filter_options_schema),
    FIELD(log_options, last, FIELD_NUMBER, .letter = 'n', .value_name = "N",
          .help = "only the last N records"),
    FIELD(log_options, follow, FIELD_BOOL, .letter = 'f',
          .help = "go on printing records as they are written"),
    FIELD(log_options, json, FIELD_BOOL, .help = "print the records themselves, one a line"));

struct log_listing {
    const struct log_source *source;
    struct filter *filter;
    bool json;
    struct reader reader;
    int64_t last;          /* how many records to start with, or -1 for all */
    struct offsets latest; /* a ring of them */
    int64_t passed;
};

static void listing_free(struct log_listing *listing)
{
    filter_release(&listing->filter);
    reader_free(&listing->reader);
    offsets_free(&listing->latest);
}

/* Most lines hold nothing that a terminal would act on, and so need no parsing. */
static bool print_unchanged(const struct record *record)
{
    OWNED_BUFFER struct buffer shown = {0};
    render_line(&shown, record->line.data, record->line.size);
    if (shown.size != record->line.size)
        return false;
    buffer_add_byte(&shown, '\n');
    (void)fwrite(shown.data, 1, shown.size, stdout);
    return true;
}

static void print_summary(const struct record *record, const json_t *object)
{
    int64_t time = 0;
    clock_parse(json_member_text(object, "time"), &time);
    OWNED_MEMORY char *headline = timeline_headline(object);
    print_line(stdout, "%s  %-8.*s  %-9.*s  %s", phrase_date(time).text, (int)record->id.size,
               record->id.data, (int)record->event.size, record->event.data, headline);
}

static bool print_record(struct log_listing *listing, const struct record *record,
                         struct error *error)
{
    if (!listing->json || !print_unchanged(record)) {
        json_t *object = record_json(record, error);
        if (!object) {
            listing->reader.damaged++;
        } else if (listing->json) {
            print_json(object);
        } else {
            print_summary(record, object);
            json_decref(object);
        }
    }
    return !ferror(stdout) || error_system(error, "cannot write the output");
}

/* A story can come to match late, as by its outcome; what went before is then printed too. */
static bool print_earlier(struct log_listing *listing, int64_t first, const struct record *latest,
                          struct error *error)
{
    OWNED_READER struct reader reader = {.log = listing->source->log, .start = first};
    OWNED_MEMORY char *id = text_slice(latest->id.data, latest->id.size);
    while (reader_offset(&reader) < latest->offset) {
        struct record record;
        enum reading reading = reader_next(&reader, &record, error);
        if (reading == READ_END || reading == READ_FAILED)
            return reading == READ_END;
        if (reading == READ_RECORD && span_is(record.id, id) &&
            filter_passes(listing->filter, &record) && !print_record(listing, &record, error))
            return false;
    }
    return true;
}

static bool print_if_chosen(void *context, const struct record *record, struct error *error)
{
    struct log_listing *listing = context;
    int64_t first = filter_learn(listing->filter, record);
    if (first >= 0 && !print_earlier(listing, first, record, error))
        return false;
    return !filter_passes(listing->filter, record) || print_record(listing, record, error);
}

static bool note_if_chosen(void *context, const struct record *record, struct error *error UNUSED)
{
    struct log_listing *listing = context;
    filter_learn(listing->filter, record);
    if (listing->last == 0 || !filter_passes(listing->filter, record))
        return true;
    if (listing->passed < listing->last)
        list_add(&listing->latest);
    listing->latest.items[listing->passed++ % listing->last] = record->offset;
    return true;
}

static bool print_latest(struct log_listing *listing, struct error *error)
{
    OWNED_READER struct reader reader = {.log = listing->source->log};
    if (!reader_each(&listing->reader, note_if_chosen, listing, error))
        return false;
    size_t count = listing->latest.count;
    for (size_t i = 0; i < count; i++) {
        struct record record;
        if (!reader_at(&reader, listing->latest.items[(listing->passed + i) % count], &record,
                       error) ||
            !print_record(listing, &record, error))
            return false;
    }
    return true;
}

static bool print_past(struct log_listing *listing, struct error *error)
{
    if (!filter_learn_log(listing->filter, listing->source->log, error))
        return false;
    if (listing->last >= 0 && !filter_is_empty(listing->filter))
        return print_latest(listing, error);
    return (listing->last < 0 || reader_seek_last(&listing->reader, listing->last, error)) &&
           reader_each(&listing->reader, print_if_chosen, listing, error);
}

static bool check_same_log(const struct log_listing *listing, struct error *error)
{
    struct stat opened;
    struct stat named;
    return (fstat(listing->source->log, &opened) == 0 &&
            fstatat(listing->source->folder, AUDIT_FILE, &named, 0) == 0 &&
            named.st_ino == opened.st_ino && named.st_size >= reader_offset(&listing->reader)) ||
           error_set(error, AUDIT_FILE " has been moved, replaced or cut short");
}

/* Ends when whatever reads the output has gone. */
static bool follow(struct log_listing *listing, struct error *error)
{
    OWNED_FD int changes = inotify_init1(IN_CLOEXEC);
    OWNED_MEMORY char *path = text_format("%s/" AUDIT_FILE, listing->source->path);
    if (changes < 0 || inotify_add_watch(changes, path, IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF) < 0)
        return error_system(error, "cannot watch %s", path);
    while (check_same_log(listing, error) &&
           reader_each(&listing->reader, print_if_chosen, listing, error)) {
        struct pollfd waits[] = {{changes, POLLIN}, {STDOUT_FILENO}};
        char events[4096];
        if (fflush(stdout) != 0 || poll(waits, COUNT_OF(waits), -1) < 0)
            return error_system(error, "cannot write the output");
        if (waits[1].revents)
            return true;
        if (read(changes, events, sizeof(events)) < 0)
            return error_system(error, "cannot watch %s", path);
    }
    return false;
}

static int64_t how_many(const struct invocation *invocation)
{
    const struct log_options *options = invocation->options;
    if (json_object_get(invocation->given, "last"))
        return options->last;
    bool bounded = options->filter.since || invocation->operands.count > 0;
    return options->follow && !bounded ? FOLLOW_BACKLOG : -1;
}

static int list(const struct invocation *invocation, const struct log_source *source,
                const char *id, struct error *error)
{
    const struct log_options *options = invocation->options;
    OWNED(listing_free)
    struct log_listing listing = {source,
                                  filter_new(&options->filter, id, source->blobs, error),
                                  options->json,
                                  {source->log, .lenient = true},
                                  how_many(invocation)};
    if (!listing.filter)
        return -1;
    if (!print_past(&listing, error) || (options->follow && !follow(&listing, error)))
        return error->number == EPIPE ? 0 : -1;
    if (listing.reader.damaged == 0)
        return 0;
    (void)fflush(stdout);
    print_line(stderr,
               "signoff: damaged lines were left out (%" PRId64 "); run `signoff log verify`",
               listing.reader.damaged);
    return 1;
}

static int run(const struct invocation *invocation, struct error *error)
{
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    if (!log_source_open(&source, invocation->dir, error))
        return -1;
    if (invocation->operands.count == 0)
        return list(invocation, &source, NULL, error);
    OWNED_MEMORY char *id = log_find_id(&source, invocation->operands.items[0], error);
    if (!id)
        return -1;
    if (json_object_size(invocation->given) > 0)
        return list(invocation, &source, id, error);
    return log_print_story(&source, id, error) ? 0 : -1;
}

const struct command command_log = {
    .name = "log",
    .operands = "[ID]",
    .summary = "Read the record, or one proposal's whole story",
    .details = "No gate need be running. With an ID (or the start of one) and no options, prints\n"
               "the script, flags, decisions, output and changes. Times choose single records;\n"
               "the other filters choose whole proposals.",
    .options = &log_schema,
    .run = run,
};
