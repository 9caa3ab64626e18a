#include "tui/cli/log_story.h"

#include <inttypes.h>
#include <string.h>

#include "tui/cli/listing.h"
#include "tui/export/account.h"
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

char *log_find_id(const struct log_source *source, const char *start, struct error *error)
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

static void print_step(const struct step *step)
{
    putchar('\n');
    print_line(stdout, "%s  %s  %s  (record %" PRId64 ")", log_time_label(step->time).text,
               step->event, step->headline, step->seq);
    list_each (fact, &step->facts) {
        if (fact->kind == FACT_PLAIN || fact->kind == FACT_WARNING) {
            print_line(stdout, "%c %-12s %s", fact->kind == FACT_WARNING ? '!' : ' ', fact->label,
                       buffer_text(&fact->text));
        } else {
            print_line(stdout, "  %-12s sha256 %s", fact->label, fact->sha256);
            print_script(&fact->text, fact->kind == FACT_SCRIPT ? &fact->flags : NULL);
        }
    }
}

static bool has_id(void *id, const struct record *record)
{
    return span_is(record->id, id);
}

bool log_print_story(const struct log_source *source, const char *id, struct error *error)
{
    OWNED_READER struct reader reader = {.log = source->log, .lenient = true};
    OWNED_THREADS struct threads threads = {0};
    OWNED_ACCOUNT struct account account = {0};
    if (!threads_gather(&threads, &reader, has_id, (char *)id, error))
        return false;
    list_each (thread, &threads)
        if (!account_read(&account, source->log, source->blobs, &thread->offsets, error))
            return false;
    OWNED_MEMORY char *outcome = account_outcome(&account.story);
    print_line(stdout, "%s  %s", id, account.story.id ? outcome : "");
    list_each (step, &account.steps)
        print_step(step);
    return reader.damaged == 0 ||
           error_set(error, "the log has damaged lines, so this may not be the whole story; run "
                            "`signoff log verify`");
}
