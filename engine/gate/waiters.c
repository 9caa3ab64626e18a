/* The proposers who wait on an entry. */
#include "engine/gate/core.h"

#include <fcntl.h>

#include "engine/base/file.h"

void waiters_add(struct entry *entry, struct waiter waiter)
{
    if (!waiter.caller)
        return;
    waiter.told = -1;
    *list_add(&entry->waiters) = waiter;
    journal_visit(entry);
}

/* Whoever reused an id on the plain pipe would else take this result for that of the new script. */
static void result_of(const struct entry *entry, struct result *result)
{
    story_result(entry->story, entry->gate->blobs, result);
    int64_t sender = entry->story->proposed.uid;
    const struct refusal *later = refusals_find(entry->gate, entry->row.id,
                                                sender < 0 ? entry->gate->starter.uid : sender);
    if (later && !later->was_told)
        strings_add_owned(&result->notes,
                          text_format("This is the result of the first proposal with this id. A "
                                      "later one was refused: %s.",
                                      later->reason));
}

/* One bundle of an entry's kept files, which all who wait for them share. */
struct packing {
    struct entry *entry;
    int bundle;
};

static bool pack(void *context, UNUSED void *answer, struct error *error)
{
    const struct packing *packing = context;
    const struct entry *entry = packing->entry;
    OWNED_FD int made = held_kept_bundle(entry->gate->held, entry->row.id, error);
    return made >= 0 && fd_copy(made, packing->bundle, INT64_MAX, error) >= 0;
}

static void send_files(const struct waiter *waiter, const struct result *result, int bundle,
                       const struct error *failure)
{
    int files = failure ? -1 : fcntl(bundle, F_DUPFD_CLOEXEC, 0);
    if (files >= 0) {
        caller_finish(waiter->caller, result, files);
        return;
    }
    struct error error = failure ? *failure : (struct error){0};
    if (!failure)
        error_format_errno(&error, "cannot open them");
    error_prefix(&error, "cannot return the files of %s", result->id);
    caller_refuse(waiter->caller, error.text);
}

static void on_packed(void *context, UNUSED void *answer, const struct error *failure)
{
    OWNED_MEMORY struct packing *packing = context;
    struct entry *entry = packing->entry;
    OWNED_FD int bundle = packing->bundle;
    OWNED_RESULT struct result result = {0};
    result_of(entry, &result);
    for (size_t i = entry->waiters.count; i-- > 0;) {
        if (entry->waiters.items[i].wants_files) {
            send_files(&entry->waiters.items[i], &result, bundle, failure);
            list_remove(&entry->waiters, i);
        }
    }
    if (take(entry->packing)) {
        entry->holds--;
        journal_visit(entry);
    }
}

static bool is_slow_to_pack(const struct changes *changes)
{
    enum { COST_OF_A_FILE = 1 << 10 };
    int64_t size = 0;
    list_each (change, changes)
        size += COST_OF_A_FILE + change->after.size;
    return size > SLOW_SIZE;
}

static void start_packing(struct entry *entry)
{
    static const struct task_type type = {&no_answer, pack, on_packed};
    struct error error;
    struct packing *packing = NEW(struct packing);
    *packing = (struct packing){entry, fd_from_bytes(NULL, 0, &error)};
    if (packing->bundle < 0) {
        on_packed(packing, NULL, &error);
    } else if (is_slow_to_pack(&entry->story->finished.changes)) {
        entry->packing = true;
        entry->holds++;
        gate_task(entry->gate, &type, packing);
    } else {
        gate_task_now(&type, packing);
    }
}

/* Before the end, a waiter hears only that a person is needed, or no longer is. */
static bool is_news_to(const struct waiter *waiter, const struct row *row)
{
    return waiter->told != (int)row->status && !row->busy &&
           (row->status != STATUS_RUNNING || waiter->told == STATUS_PENDING);
}

void waiters_tell(struct entry *entry)
{
    bool is_final = status_is_final(entry->row.status);
    bool files_are_wanted = false;
    OWNED_RESULT struct result result = {0};
    for (size_t i = entry->waiters.count; i-- > 0;) {
        struct waiter *waiter = &entry->waiters.items[i];
        bool is_last = is_final || waiter->once;
        if (!is_last && !is_news_to(waiter, &entry->row))
            continue;
        if (!result.id)
            result_of(entry, &result);
        waiter->told = (int)entry->row.status;
        if (!is_last) {
            caller_update(waiter->caller, &result);
        } else if (waiter->wants_files && result.has_files) {
            files_are_wanted = true;
        } else {
            caller_finish(waiter->caller, &result, -1);
            list_remove(&entry->waiters, i);
        }
    }
    if (files_are_wanted && !entry->packing)
        start_packing(entry);
}

static bool drop_from(struct entry *entry, const struct caller *caller)
{
    struct error error;
    for (size_t i = 0; i < entry->waiters.count; i++) {
        struct waiter waiter = entry->waiters.items[i];
        if (waiter.caller != caller)
            continue;
        list_remove(&entry->waiters, i);
        if (waiter.is_owner)
            decide_withdraw(entry, waiter.uid, "the proposer was interrupted", &error);
        return true;
    }
    return false;
}

void waiters_drop(struct gate *gate, struct caller *caller)
{
    struct entry *entry = TAILQ_LAST(&gate->entries, entries);
    while (entry && !drop_from(entry, caller))
        entry = TAILQ_PREV(entry, entries, link);
}

void waiters_refuse_all(struct gate *gate, const char *reason)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &gate->entries, link) {
        OWNED_MEMORY char *text = text_format(
            "%s; once it is back, `signoff wait %s` tells how this stands", reason, entry->row.id);
        list_each (waiter, &entry->waiters)
            caller_refuse(waiter->caller, text);
        entry->waiters.count = 0;
    }
}
