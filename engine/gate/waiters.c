/* The proposers who wait on an entry. */
#include "engine/gate/core.h"

void waiters_add(struct entry *entry, struct waiter waiter)
{
    if (!waiter.caller)
        return;
    waiter.told = -1;
    *list_add(&entry->waiters) = waiter;
    journal_visit(entry);
}

static void finish(struct entry *entry, const struct waiter *waiter, const struct result *result)
{
    struct error error;
    int files = -1;
    if (waiter->wants_files && result->has_files) {
        files = held_kept_bundle(entry->gate->held, entry->row.id, &error);
        if (files < 0) {
            error_prefix(&error, "cannot return the files of %s", entry->row.id);
            caller_refuse(waiter->caller, error.text);
            return;
        }
    }
    caller_finish(waiter->caller, result, files);
}

/* Before the end, a waiter hears only that a person is needed, or no longer is. */
void waiters_tell(struct entry *entry)
{
    enum status status = entry->row.status;
    bool is_final = status_is_final(status);
    OWNED_RESULT struct result result = {0};
    for (size_t i = entry->waiters.count; i-- > 0;) {
        struct waiter *waiter = &entry->waiters.items[i];
        bool is_last = is_final || waiter->once;
        bool is_news = waiter->told != (int)status && !entry->row.busy &&
                       (status != STATUS_RUNNING || waiter->told == STATUS_PENDING);
        if (!is_last && !is_news)
            continue;
        if (!result.id)
            story_result(entry->story, entry->gate->blobs, &result);
        waiter->told = (int)status;
        if (is_last) {
            finish(entry, waiter, &result);
            list_remove(&entry->waiters, i);
        } else {
            caller_update(waiter->caller, &result);
        }
    }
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
            decide_withdraw(entry, "the proposer was interrupted", &error);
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
    TAILQ_FOREACH(entry, &gate->entries, link)
    {
        OWNED_MEMORY char *text = NULL;
        list_each (waiter, &entry->waiters) {
            text =
                text
                    ?: text_format("%s; once it is back, `signoff wait %s` tells how this stands",
                                   reason, entry->row.id);
            caller_refuse(waiter->caller, text);
        }
        entry->waiters.count = 0;
    }
}
