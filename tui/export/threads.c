#include "engine/base/u64_map.h"
#include "tui/export/account.h"

struct gathering {
    struct threads *threads;
    record_test *wanted;
    void *context;
    struct u64_map places; /* 1 + each id's index in threads */
    int64_t started;       /* the offset of the last "started" record, or -1 */
};

static void gathering_free(struct gathering *gathering)
{
    u64_map_free(&gathering->places);
}

void threads_free(struct threads *threads)
{
    list_each (thread, threads)
        offsets_free(&thread->offsets);
    free(take(*threads).items);
}

static struct thread *find_thread(struct gathering *gathering, const struct record *record)
{
    struct threads *threads = gathering->threads;
    int64_t place = u64_map_get(&gathering->places, span_key(record->id));
    if (place > 0)
        return &threads->items[place - 1];
    if (!gathering->wanted(gathering->context, record))
        return NULL;
    struct thread *thread = list_add(threads);
    thread->started = -1;
    u64_map_set(&gathering->places, span_key(record->id), (int64_t)threads->count);
    return thread;
}

static bool gather(void *context, const struct record *record, struct error *error UNUSED)
{
    struct gathering *gathering = context;
    if (span_is(record->event, STARTED_EVENT))
        gathering->started = record->offset;
    struct thread *thread = record->id.size > 0 ? find_thread(gathering, record) : NULL;
    if (!thread)
        return true;
    if (thread->started != gathering->started)
        *list_add(&thread->offsets) = thread->started = gathering->started;
    *list_add(&thread->offsets) = record->offset;
    return true;
}

bool threads_gather(struct threads *threads, struct reader *reader, record_test *wanted,
                    void *context, struct error *error)
{
    OWNED(gathering_free) struct gathering gathering = {threads, wanted, context, .started = -1};
    return reader_each(reader, gather, &gathering, error);
}
