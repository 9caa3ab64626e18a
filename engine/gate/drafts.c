#include "engine/gate/drafts.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"

#define OWNER_FILE "owner.json"
#define COPY_FOLDER "copy"
/* Where version 0.1.0 kept scratch. The first draft takes it over. */
#define OLD_SCRATCH_FOLDER "scratch"

enum { NAME_DIGITS = 8, SPARES_FOR_A_USER = 3, OPEN_SPARES = 2 };

static const struct schema owner_schema = SCHEMA(draft_owner,
    FIELD(draft_owner, uid, FIELD_NUMBER, .nullable = true),
    FIELD(draft_owner, workspace, FIELD_STRING),
    FIELD(draft_owner, session, FIELD_STRING),
    FIELD(draft_owner, has_git, FIELD_BOOL), FIELD(draft_owner, reset_due, FIELD_BOOL),
    FIELD(draft_owner, exposed_since, FIELD_NUMBER),
    FIELD(draft_owner, used_at, FIELD_NUMBER));

static struct parts *parts_of(const struct draft_slot *slot)
{
    return slot->drafts->queue->parts;
}

static bool read_owner(int state_folder, const char *name, struct draft_owner *owner,
                       struct error *error)
{
    OWNED_MEMORY char *path = text_format(DRAFTS_FOLDER "/%s/" OWNER_FILE, name);
    OWNED_JSON json_t *object = json_read_object(state_folder, path, error);
    return object && schema_from_json(&owner_schema, object, owner, error);
}

static bool write_owner(int state_folder, const char *name, const struct draft_owner *owner,
                        struct error *error)
{
    OWNED_MEMORY char *path = text_format(DRAFTS_FOLDER "/%s", name);
    OWNED_FD int folder = folder_ensure(state_folder, path, 0700, error);
    OWNED_JSON json_t *object = schema_to_json(&owner_schema, owner);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, object);
    return folder >= 0 && file_replace(folder, OWNER_FILE, text.data, text.size, 0600, error);
}

static bool save(const struct draft_slot *slot, struct error *error)
{
    return write_owner(parts_of(slot)->state.fd, slot->name, &slot->owner, error);
}

static bool list_names(int state_folder, struct strings *names, struct error *error)
{
    OWNED_FD int folder = openat(state_folder, DRAFTS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || folder_list(folder, names, error);
}

/* The owner's file goes first, so that a draft which is half removed is nobody's. */
static bool remove_stored(int state_folder, const char *name, struct error *error)
{
    OWNED_FD int folder = folder_ensure(state_folder, DRAFTS_FOLDER, 0700, error);
    OWNED_MEMORY char *owner = text_format("%s/" OWNER_FILE, name);
    unlinkat(folder, owner, 0);
    return folder >= 0 && folder_remove(folder, name, error);
}

char *draft_slot_folder(const struct draft_slot *slot)
{
    return text_format("%s/" DRAFTS_FOLDER "/%s/" COPY_FOLDER, parts_of(slot)->state.path,
                       slot->name);
}

char *draft_slot_files(const struct draft_slot *slot)
{
    OWNED_MEMORY char *folder = draft_slot_folder(slot);
    return draft_files(folder, workspace_settings(parts_of(slot)->workspace),
                       parts_of(slot)->settings->git);
}

void drafts_init(struct drafts *drafts, struct queue *queue, const struct drafts_events *events)
{
    *drafts = (struct drafts){queue, *events};
    TAILQ_INIT(&drafts->slots);
}

/* Takes the owner. */
static struct draft_slot *add_slot(struct drafts *drafts, const char *name,
                                   struct draft_owner owner)
{
    struct draft_slot *slot = NEW(struct draft_slot);
    *slot = (struct draft_slot){drafts, text_copy(name), owner};
    struct draft_slot *older = TAILQ_FIRST(&drafts->slots);
    while (older && older->owner.used_at > owner.used_at)
        older = TAILQ_NEXT(older, link);
    if (older)
        TAILQ_INSERT_BEFORE(older, slot, link);
    else
        TAILQ_INSERT_TAIL(&drafts->slots, slot, link);
    return slot;
}

static void close_process(struct draft_slot *slot)
{
    if (slot->draft)
        draft_close(take(slot->draft));
}

static void drop_slot(struct draft_slot *slot)
{
    TAILQ_REMOVE(&slot->drafts->slots, slot, link);
    close_process(slot);
    schema_free(&owner_schema, &slot->owner);
    free(slot->name);
    free(slot->seed);
    free(slot);
}

/* A draft on its way out of the state folder. */
struct draft_removal {
    struct parts *parts;
    char *name;
};

static bool remove_in_task(void *context, UNUSED void *answer, struct error *error)
{
    const struct draft_removal *removal = context;
    return remove_stored(removal->parts->state.fd, removal->name, error);
}

static void on_removed(void *context, UNUSED void *answer, const struct error *failure)
{
    OWNED_MEMORY struct draft_removal *removal = context;
    if (failure)
        parts_notice(removal->parts, "cannot remove the draft %s: %s", removal->name,
                     failure->text);
    free(removal->name);
}

static void start_removal(struct parts *parts, const char *name)
{
    static const struct task_type type = {&no_answer, remove_in_task, on_removed};
    struct draft_removal *removal = NEW(struct draft_removal);
    *removal = (struct draft_removal){parts, text_copy(name)};
    task_group_start(&parts->tasks, &type, removal);
}

bool drafts_load(struct drafts *drafts, struct error *error)
{
    struct parts *parts = drafts->queue->parts;
    OWNED_STRINGS struct strings names = {0};
    if (!list_names(parts->state.fd, &names, error))
        return false;
    list_each (name, &names) {
        struct draft_owner owner = {0};
        bool is_owned = read_owner(parts->state.fd, *name, &owner, error);
        if (is_owned && text_equal(owner.workspace, parts->settings->workspace))
            add_slot(drafts, *name, take(owner));
        else if (!is_owned && error->number == ENOENT)
            start_removal(parts, *name);
        else if (!is_owned)
            parts_notice(parts, "the draft %s is left alone: %s", *name, error->text);
        schema_free(&owner_schema, &owner);
    }
    struct draft_slot *slot;
    TAILQ_FOREACH (slot, &drafts->slots, link) {
        if (slot->owner.session)
            draft_slot_ask(slot, (struct draft_request){DRAFT_COLLECT}, NULL, NULL);
    }
    return true;
}

/* A clean one need not be looked into at the next start. */
static void disown_if_clean(struct draft_slot *slot)
{
    struct error ignored;
    if (!slot->owner.session || slot->is_lent || !draft_slot_is_clean(slot))
        return;
    if (draft_slot_is_withheld(slot)) {
        close_process(slot);
        slot->is_known = false; /* so the next to have it finds its repositories taken out */
    }
    free(take(slot->owner.session));
    save(slot, &ignored);
}

void drafts_close(struct drafts *drafts)
{
    while (!TAILQ_EMPTY(&drafts->slots)) {
        disown_if_clean(TAILQ_FIRST(&drafts->slots));
        drop_slot(TAILQ_FIRST(&drafts->slots));
    }
}

struct draft_slot *drafts_find(const struct drafts *drafts, const char *name)
{
    struct draft_slot *slot = TAILQ_FIRST(&drafts->slots);
    while (slot && !text_equal(slot->name, name))
        slot = TAILQ_NEXT(slot, link);
    return slot;
}

struct draft_slot *drafts_add(struct drafts *drafts, int64_t uid, struct error *error)
{
    const struct parts *parts = drafts->queue->parts;
    struct draft_slot *last = TAILQ_FIRST(&drafts->slots);
    while (last && last->owner.uid != uid)
        last = TAILQ_NEXT(last, link);
    struct draft_owner owner = {uid, text_copy(parts->settings->workspace), .used_at = clock_now()};
    struct draft_slot *slot = add_slot(drafts, hash_random(NAME_DIGITS).hex, owner);
    slot->seed = last ? draft_slot_folder(last) : NULL;
    OWNED_MEMORY char *path = draft_slot_folder(slot);
    OWNED_FD int copy = save(slot, error) ? folder_ensure(AT_FDCWD, path, 0700, error) : -1;
    if (copy >= 0)
        return slot;
    drop_slot(slot);
    error_prefix(error, "cannot make a draft");
    return NULL;
}

bool draft_slot_is_clean(const struct draft_slot *slot)
{
    return !slot->owner.session ||
           (slot->is_known && slot->unkept == 0 && !slot->was_written && !slot->gathering);
}

bool draft_slot_is_withheld(const struct draft_slot *slot)
{
    return slot->owner.session && slot->owner.has_git && !parts_of(slot)->settings->git;
}

bool draft_slot_lend(struct draft_slot *slot, const char *session, struct error *error)
{
    bool changes_hands = !slot->owner.session ||
                         (!text_equal(slot->owner.session, session) && draft_slot_is_clean(slot));
    bool may_hold_leftovers = changes_hands && (!slot->is_known || slot->unkept > 0 ||
                                                slot->has_leftovers || slot->was_written);
    OWNED_MEMORY char *before = text_copy(slot->owner.session);
    bool had_git = slot->owner.has_git;
    text_replace(&slot->owner.session, session);
    slot->owner.has_git = parts_of(slot)->settings->git;
    slot->owner.used_at = clock_now();
    if ((!text_equal(before, session) || had_git != slot->owner.has_git) && !save(slot, error)) {
        slot->owner.has_git = had_git;
        text_replace(&slot->owner.session, before);
        return false;
    }
    slot->is_lent = true;
    TAILQ_REMOVE(&slot->drafts->slots, slot, link);
    TAILQ_INSERT_HEAD(&slot->drafts->slots, slot, link);
    /* The last session may have written just now, which only the draft's process knows. */
    if (may_hold_leftovers)
        draft_slot_ask(slot, (struct draft_request){DRAFT_CLEAN, .stays = before}, NULL, NULL);
    return true;
}

/* Whatever a session's last processes wrote is found now. */
void draft_slot_return(struct draft_slot *slot)
{
    slot->is_lent = false;
    if (slot->owner.session && !parts_of(slot)->stopping)
        draft_slot_ask(slot, (struct draft_request){DRAFT_COLLECT}, NULL, NULL);
}

static bool is_spare(const struct draft_slot *slot)
{
    return !slot->is_lent && slot->requests == 0 && !slot->owner.session;
}

static int newer_spares(const struct draft_slot *slot)
{
    int count = 0;
    for (const struct draft_slot *newer = TAILQ_FIRST(&slot->drafts->slots); newer != slot;
         newer = TAILQ_NEXT(newer, link))
        count += newer->owner.uid == slot->owner.uid && is_spare(newer);
    return count;
}

void drafts_tidy(struct drafts *drafts)
{
    int open = 0;
    for (struct draft_slot *slot = TAILQ_FIRST(&drafts->slots), *next; slot; slot = next) {
        next = TAILQ_NEXT(slot, link);
        if (slot->requests == 0)
            disown_if_clean(slot);
        if (!is_spare(slot))
            continue;
        if (newer_spares(slot) >= SPARES_FOR_A_USER) {
            close_process(slot);
            start_removal(drafts->queue->parts, slot->name);
            drop_slot(slot);
        } else if (slot->draft && ++open > OPEN_SPARES) {
            close_process(slot);
        }
    }
}

static void on_progress(void *context, int64_t files, UNUSED int64_t bytes)
{
    struct draft_slot *slot = context;
    slot->copied_files = files;
    slot->drafts->events.on_progress(slot->drafts->events.context, slot);
}

static void on_written(void *context)
{
    struct draft_slot *slot = context;
    slot->was_written = true;
    slot->drafts->events.on_change(slot->drafts->events.context, slot);
}

/* The next request starts another process. */
static void on_failure(void *context, const struct error *failure)
{
    struct draft_slot *slot = context;
    parts_notice(parts_of(slot), "the draft %s was closed: %s", slot->name, failure->text);
    slot->is_known = false;
    close_process(slot);
}

/* `settling` is the id of a set that it is about to be told the end of, or NULL. */
static bool open_process(struct draft_slot *slot, const char *settling, struct error *error)
{
    const struct parts *parts = parts_of(slot);
    OWNED_MEMORY char *folder = draft_slot_folder(slot);
    OWNED_STRINGS struct strings waiting = {0};
    struct entry *entry;
    TAILQ_FOREACH (entry, &slot->drafts->queue->entries, link) {
        if (entry->row.status == STATUS_HELD && text_equal(story_draft(entry->story), slot->name))
            strings_add(&waiting, entry->row.id);
    }
    if (settling)
        strings_add(&waiting, settling);
    struct draft_setup setup = {
        .state_path = parts->state.path,
        .folder = folder,
        .workspace = workspace_settings_as_given(parts->workspace),
        .git = parts->settings->git || draft_slot_is_withheld(slot),
        .scratch = parts->settings->scratch,
        .scratch_ignored = parts->settings->scratch_ignored,
        .scratch_size = parts->settings->scratch_size,
        .copy_limit = parts->runner->has_overlays ? parts->settings->copy_limit : 0,
        .seed = slot->seed,
        .waiting = waiting,
    };
    slot->draft = draft_open(parts->loop, &setup,
                             &(struct draft_events){on_progress, on_written, on_failure, slot},
                             error);
    if (slot->draft && take(slot->owner.reset_due)) {
        draft_slot_ask(slot, (struct draft_request){DRAFT_RESET}, NULL, NULL);
        return save(slot, error);
    }
    return slot->draft;
}

struct slot_request {
    struct draft_slot *slot;
    enum draft_operation operation;
    int64_t exposed_since;
    draft_handler *handler;
    void *context;
};

static void save_exposure(struct draft_slot *slot, int64_t since)
{
    struct error error;
    slot->owner.exposed_since = since;
    if (!save(slot, &error))
        parts_notice(parts_of(slot), "the draft %s: %s", slot->name, error.text);
}

static void on_reply(void *context, struct draft_reply *reply, const struct error *failure)
{
    OWNED_MEMORY struct slot_request *request = context;
    struct draft_slot *slot = request->slot;
    struct parts *parts = parts_of(slot);
    slot->copied_files = 0;
    slot->is_known = !failure;
    if (!failure) {
        slot->unkept = reply->unkept;
        slot->has_leftovers = reply->has_leftovers;
        slot->unheld = reply->unheld;
        slot->version = reply->version;
        slot->was_written &= request->operation != DRAFT_COLLECT;
    }
    if (!failure && request->exposed_since && request->exposed_since == slot->owner.exposed_since)
        save_exposure(slot, 0);
    if (request->handler)
        request->handler(request->context, reply, failure);
    else if (failure)
        parts_notice(parts, "the draft %s: %s", slot->name, failure->text);
    slot->requests--;
    slot->drafts->events.on_change(slot->drafts->events.context, slot);
    task_group_leave(&parts->tasks);
}

void draft_slot_ask(struct draft_slot *slot, struct draft_request request, draft_handler *handler,
                    void *context)
{
    struct slot_request *asked = NEW(struct slot_request);
    struct error error;
    request.exposed_since = slot->owner.exposed_since;
    *asked = (struct slot_request){slot, request.operation, request.exposed_since, handler,
                                   context};
    if (request.operation != DRAFT_FOLLOW)
        request.inputs = -1;
    slot->requests++;
    task_group_enter(&parts_of(slot)->tasks);
    if (slot->draft ||
        open_process(slot, request.operation == DRAFT_SETTLE ? request.id : NULL, &error))
        draft_ask(slot->draft, &request, on_reply, asked);
    else
        on_reply(asked, NULL, &error);
}

void draft_slot_take_out_since(struct draft_slot *slot, int64_t since)
{
    save_exposure(slot, slot->owner.exposed_since ?: since);
    draft_slot_ask(slot, (struct draft_request){DRAFT_COLLECT}, NULL, NULL);
}

/* A reset of several drafts, which is over when the last has replied. */
struct drafts_reset {
    struct ticket ticket;
    int left;
    bool has_failed;
    struct error failure;
};

static void on_reset(void *context, UNUSED struct draft_reply *reply, const struct error *failure)
{
    struct drafts_reset *reset = context;
    if (failure) {
        reset->has_failed = true;
        reset->failure = *failure;
    }
    if (--reset->left > 0)
        return;
    ticket_conclude(reset->ticket, reset->has_failed ? &reset->failure : NULL);
    free(reset);
}

void drafts_reset(struct drafts *drafts, struct ticket ticket)
{
    struct drafts_reset *reset = NEW(struct drafts_reset);
    struct draft_slot *slot;
    struct error error;
    *reset = (struct drafts_reset){ticket, .left = 1};
    TAILQ_FOREACH (slot, &drafts->slots, link) {
        reset->left++;
        draft_slot_ask(slot, (struct draft_request){DRAFT_RESET}, on_reset, reset);
    }
    bool removed = folder_remove(drafts->queue->parts->state.fd, OLD_SCRATCH_FOLDER, &error);
    on_reset(reset, NULL, removed ? NULL : &error);
}

/* Only a running gate knows which paths are scratch, so one that may hold work waits for that. */
bool drafts_reset_stopped(int state_folder, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    bool worked = list_names(state_folder, &names, error) &&
                  folder_remove(state_folder, OLD_SCRATCH_FOLDER, error);
    for (size_t i = 0; worked && i < names.count; i++) {
        struct draft_owner owner = {.reset_due = true};
        if (read_owner(state_folder, names.items[i], &owner, error))
            worked = owner.session ? write_owner(state_folder, names.items[i], &owner, error)
                                   : remove_stored(state_folder, names.items[i], error);
        schema_free(&owner_schema, &owner);
    }
    return worked;
}
