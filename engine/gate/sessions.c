#include "engine/gate/sessions.h"

#include <fcntl.h>
#include <inttypes.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/git/repositories.h"

#define SESSIONS_FOLDER "sessions"

enum { SESSION_LIMIT = 256, FOLDER_DIGITS = 16, OUTPUT_KEPT = 64 << 10, NOTE_LIMIT = 20 };

void sessions_init(struct sessions *sessions, struct drafts *drafts)
{
    *sessions = (struct sessions){drafts->queue->parts, drafts};
    TAILQ_INIT(&sessions->list);
}

static bool remove_folder(void *path, UNUSED void *answer, struct error *error)
{
    return folder_remove(AT_FDCWD, path, error);
}

/* What a failure leaves goes when the gate next starts. */
static void on_folder_removed(void *path, UNUSED void *answer, UNUSED const struct error *failure)
{
    free(path);
}

/* Takes the path. An empty HOME and /tmp, as most runs leave, need no task. */
static void discard_folder(struct parts *parts, char *path)
{
    static const struct task_type type = {&no_answer, remove_folder, on_folder_removed};
    OWNED_FD int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_empty = unlinkat(folder, SESSION_HOME, AT_REMOVEDIR) == 0 &&
                    unlinkat(folder, SESSION_TMP, AT_REMOVEDIR) == 0;
    task_group_run(&parts->tasks, folder >= 0 && !is_empty && !parts->stopping, &type, path);
}

static char *new_folder(const struct parts *parts)
{
    return text_format("%s/" SESSIONS_FOLDER "/%s", parts->state.path,
                       hash_random(FOLDER_DIGITS).hex);
}

void sessions_start(struct sessions *sessions)
{
    const struct state_folder *state = &sessions->parts->state;
    OWNED_FD int folder = openat(state->fd, SESSIONS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (folder >= 0)
        folder_list(folder, &names, &ignored);
    list_each (name, &names)
        discard_folder(sessions->parts,
                       text_format("%s/" SESSIONS_FOLDER "/%s", state->path, *name));
}

static void mark_changed(struct session *session)
{
    session->has_changed = true;
    commit_want_turn(session->sessions->parts->committer);
}

static void close_sandbox(struct session *session)
{
    if (session->sandbox)
        session_close(take(session->sandbox));
    schema_free(&session_status_schema, &session->status);
    session->inspections = 0;
    session->is_finishing = false;
    overlay_guard_unmount(session->overlays);
}

static void give_up_draft(struct session *session)
{
    close_sandbox(session);
    overlay_guard_free(take(session->overlays));
    if (session->slot)
        draft_slot_return(take(session->slot));
}

static void remove_session(struct session *session)
{
    struct parts *parts = session->sessions->parts;
    give_up_draft(session);
    if (session->name)
        control_server_tell(parts->operators, &(struct control_event){.kind = CONTROL_SESSION_END,
                                                                      .id = session->id});
    ticket_conclude(session->end_ticket, NULL);
    TAILQ_REMOVE(&session->sessions->list, session, link);
    session->sessions->count--;
    discard_folder(parts, session->folder);
    shell_states_free(&session->shells);
    strings_free(&session->notes);
    strings_free(&session->told_scratch);
    buffer_free(&session->output);
    free(session->name);
    free(session->id);
    free(session->agent);
    free(session);
}

/* Its sandbox has finished or failed. */
static void on_sandbox_over(void *context)
{
    struct session *session = context;
    if (session->slot)
        session->slot->was_written = true;
    close_sandbox(session);
    mark_changed(session);
    if (session->is_ending && session->commands == 0)
        remove_session(session);
}

/* True if on_sandbox_over is to come. */
static bool begin_finishing(struct session *session)
{
    if (session->sandbox && !session->is_finishing)
        session->is_finishing = session_finish(session->sandbox, on_sandbox_over, session);
    return session->is_finishing;
}

bool sessions_finish(struct sessions *sessions)
{
    bool is_over = true;
    struct session *session;
    TAILQ_FOREACH (session, &sessions->list, link)
        is_over &= !begin_finishing(session);
    return is_over;
}

/* A process may have written since its draft was last looked into, even one that has ended. */
void sessions_halt(struct sessions *sessions)
{
    struct session *session;
    TAILQ_FOREACH (session, &sessions->list, link) {
        if (session->slot && session->sandbox)
            session->slot->was_written = true;
        close_sandbox(session);
    }
}

void sessions_close(struct sessions *sessions)
{
    while (!TAILQ_EMPTY(&sessions->list))
        remove_session(TAILQ_FIRST(&sessions->list));
    free(sessions->listings.items);
}

static bool is_in_session(const struct sessions *sessions, const struct proposed *proposed)
{
    return proposed->origin && sessions->parts->settings->sessions;
}

static bool has_scratch(const struct settings *settings)
{
    return settings->scratch.count > 0 || settings->scratch_ignored;
}

bool sessions_take(const struct sessions *sessions, const struct proposed *proposed)
{
    const struct settings *settings = sessions->parts->settings;
    return is_in_session(sessions, proposed) || settings->git || has_scratch(settings);
}

static struct session *find_named(const struct sessions *sessions, int64_t uid, const char *name)
{
    struct session *session = TAILQ_FIRST(&sessions->list);
    while (session && (session->uid != uid || !text_equal(session->name, name)))
        session = TAILQ_NEXT(session, link);
    return session;
}

struct session *sessions_find_for(const struct sessions *sessions, const struct proposed *proposed)
{
    return proposed->session ? find_named(sessions, proposed->uid, proposed->session) : NULL;
}

struct session *sessions_find(const struct sessions *sessions, const char *word,
                              struct error *error)
{
    struct session *match = NULL;
    struct session *rival = NULL;
    struct session *session;
    TAILQ_FOREACH (session, &sessions->list, link) {
        if (session->name && text_equal(session->id, word))
            return session;
        if (session->name && *word && text_starts(session->id, word))
            *(match ? &rival : &match) = session;
    }
    if (rival)
        error_format(error, "\"%s\" could be %s or %s", word, match->id, rival->id);
    else if (!match)
        error_format(error, "there is no session \"%s\"; `signoff sessions` lists them", word);
    return rival ? NULL : match;
}

static bool is_idle(const struct session *session)
{
    return session->commands == 0 && session->status.processes.count == 0 && !session->is_finishing;
}

/* Its status can lag behind its last command either way. */
static bool may_be_idle(const struct session *session)
{
    return is_idle(session) ||
           (session->commands == 0 && !session->is_inspected && !session->is_finishing);
}

static struct session *holder_of(const struct sessions *sessions, const struct draft_slot *slot)
{
    struct session *session = TAILQ_FIRST(&sessions->list);
    while (session && session->slot != slot)
        session = TAILQ_NEXT(session, link);
    return session;
}

/*
 * The draft that holds its earlier work; or else the user's last clean one, which an idle session
 * gives up, since agents do not say when theirs end.
 */
struct draft_slot *sessions_likely_draft(const struct sessions *sessions,
                                         const struct proposed *proposed)
{
    const char *name = is_in_session(sessions, proposed) ? proposed->session : NULL;
    struct draft_slot *chosen = NULL;
    struct draft_slot *slot;
    TAILQ_FOREACH (slot, &sessions->drafts->slots, link) {
        if (slot->owner.uid != proposed->uid || draft_slot_is_withheld(slot) ||
            !sessions_take(sessions, proposed))
            continue;
        if (name && text_equal(slot->owner.session, name))
            return slot;
        const struct session *holder = chosen ? NULL : holder_of(sessions, slot);
        if (!chosen && draft_slot_is_clean(slot) && (!holder || may_be_idle(holder)))
            chosen = slot;
    }
    return chosen;
}

static struct draft_slot *take_draft(struct sessions *sessions, const struct proposed *proposed,
                                     struct error *error)
{
    struct draft_slot *slot = sessions_likely_draft(sessions, proposed);
    struct session *holder = slot ? holder_of(sessions, slot) : NULL;
    if (holder) {
        close_sandbox(holder);
        overlay_guard_free(take(holder->overlays));
        holder->slot = NULL;
    }
    return slot ?: drafts_add(sessions->drafts, proposed->uid, error);
}

static bool make_room(struct sessions *sessions, struct error *error)
{
    struct session *oldest = TAILQ_LAST(&sessions->list, session_list);
    if (sessions->count < SESSION_LIMIT)
        return true;
    while (oldest && !is_idle(oldest))
        oldest = TAILQ_PREV(oldest, session_list, link);
    if (oldest)
        remove_session(oldest);
    return oldest || error_set(error, "%d sessions are at work; end one", SESSION_LIMIT);
}

static struct session *add_session(struct sessions *sessions, const struct proposed *proposed,
                                   struct error *error)
{
    const struct parts *parts = sessions->parts;
    const char *name = is_in_session(sessions, proposed) ? proposed->session : NULL;
    if (!make_room(sessions, error))
        return NULL;
    struct session *session = NEW(struct session);
    *session = (struct session){
        .sessions = sessions,
        .uid = proposed->uid,
        .name = text_copy(name),
        .id = !name || proposed->uid == parts->policy.author.uid
                  ? text_copy(name)
                  : text_format("%s@%" PRId64, name, proposed->uid),
        .folder = new_folder(parts),
        .started_at = clock_now(),
    };
    TAILQ_INSERT_HEAD(&sessions->list, session, link);
    sessions->count++;
    return session;
}

struct session *session_enter(struct sessions *sessions, const struct proposed *proposed,
                              struct error *error)
{
    struct session *session = is_in_session(sessions, proposed)
                                  ? sessions_find_for(sessions, proposed)
                                  : NULL;
    if (!session && !(session = add_session(sessions, proposed, error)))
        return NULL;
    session->commands++;
    session->is_inspected = false;
    TAILQ_REMOVE(&sessions->list, session, link);
    TAILQ_INSERT_HEAD(&sessions->list, session, link);
    text_replace(&session->agent, proposed->agent);
    mark_changed(session);
    struct draft_slot *slot = session->slot ?: take_draft(sessions, proposed, error);
    if (slot && draft_slot_lend(slot, session->name, error)) {
        session->slot = slot;
        slot->commands++;
        return session;
    }
    if (slot)
        slot->is_lent = false;
    session->slot = NULL;
    session_leave(session, proposed, NULL);
    return NULL;
}

static void inspect(struct session *session);

void session_leave(struct session *session, const struct proposed *proposed,
                   const struct carried *left)
{
    if (session->slot)
        session->slot->commands--;
    if (left && session->name)
        shell_state_update(&session->shells, proposed, left);
    mark_changed(session);
    if (--session->commands == 0 &&
        (!session->name || (session->is_ending && !begin_finishing(session))))
        remove_session(session);
    else if (session->overlays && session->sandbox && session->commands == 0)
        inspect(session);
}

/* Takes the note. */
static void add_note(struct session *session, char *note)
{
    if (session->notes.count < NOTE_LIMIT)
        strings_add_owned(&session->notes, note);
    else
        free(note);
}

void session_note_output(struct session *session, const char *data, size_t size)
{
    buffer_add(&session->output, data, size);
    if (session->output.size > 2 * OUTPUT_KEPT)
        buffer_drop_front(&session->output, session->output.size - OUTPUT_KEPT);
}

static void on_output(void *context, enum stream stream, const char *data, size_t size)
{
    struct session *session = context;
    session_note_output(session, data, size);
    struct control_event event = {.kind = CONTROL_SESSION_OUTPUT,
                                  .id = session->id,
                                  .is_stderr = stream == STREAM_ERR,
                                  .data = {(char *)data, size}};
    if (session->name)
        control_server_tell(session->sessions->parts->operators, &event);
}

/* Takes what is `more`, or NULL. */
static bool log_action(const struct session *session, const char *event, const struct actor *actor,
                       json_t *more)
{
    json_t *body = schema_to_json(&actor_schema, actor);
    json_object_update_new(body, json_pack("{s:o,s:I}", "session", json_text(session->name),
                                           "proposer_uid", (json_int_t)session->uid));
    json_object_update_new(body, more);
    return commit_event(session->sessions->parts->committer, event, NULL, NULL, body);
}

int session_open_port(struct session *session, const struct port_pair *ports,
                      const struct actor *actor, struct error *error)
{
    if (!session->sandbox) {
        error_format(error, "nothing runs in the session %s", session->id);
        return -1;
    }
    list_each (port, &session->status.ports) {
        if (port->port == ports->port && port->forwarded_to &&
            (!ports->is_exact || port->forwarded_to == ports->host_port))
            return (int)port->forwarded_to;
    }
    int host_port = session_forward(session->sandbox, (int)ports->port, (int)ports->host_port,
                                    error);
    if (host_port < 0 && !ports->is_exact)
        host_port = session_forward(session->sandbox, (int)ports->port, 0, error);
    if (host_port < 0)
        return -1;
    log_action(session, "forwarded", actor,
               json_pack("{s:I,s:i}", "port", (json_int_t)ports->port, "host_port", host_port));
    list_each (port, &session->status.ports) {
        if (port->port == ports->port)
            port->forwarded_to = host_port;
    }
    mark_changed(session);
    return host_port;
}

static void forward_as_set(struct session *session, int64_t port)
{
    struct parts *parts = session->sessions->parts;
    struct actor policy = actor_as(ACTOR_POLICY, "forward", &parts->policy.author);
    struct port_pair ports;
    struct error error;
    list_each (setting, &parts->settings->forward) {
        if (!port_pair_parse(*setting, &ports, &error) || ports.port != port)
            continue;
        int host_port = session_open_port(session, &ports, &policy, &error);
        if (host_port < 0)
            parts_notice(parts, "cannot forward %s of %s: %s", *setting, session->id, error.text);
        else
            parts_notice(parts, "port %" PRId64 " of %s is at 127.0.0.1:%d", port, session->id,
                         host_port);
    }
}

static bool has_port(const struct session_status *status, int64_t number)
{
    list_each (port, &status->ports) {
        if (port->port == number)
            return true;
    }
    return false;
}

static void on_status(void *context, const struct session_status *status)
{
    struct session *session = context;
    struct session_status before = session->status;
    schema_copy(&session_status_schema, &session->status, status);
    list_each (port, &status->ports) {
        if (session->name && !port->forwarded_to && !has_port(&before, port->port))
            forward_as_set(session, port->port);
    }
    schema_free(&session_status_schema, &before);
    mark_changed(session);
}

static void on_note(void *context, const char *note)
{
    struct session *session = context;
    if (session->name)
        parts_notice(session->sessions->parts, "in the session %s: %s", session->id, note);
    add_note(session, text_copy(note));
}

static void on_failure(void *context, const struct error *failure)
{
    struct session *session = context;
    OWNED_MEMORY char *note = text_format(
        "The session's sandbox ended, with all that ran in it (%s). Its files are as they were.",
        failure->text);
    on_note(session, note);
    on_sandbox_over(session);
}

/* A process may have left the secret anywhere that it can write. */
static void on_secret(void *context, const char *path, int64_t since)
{
    struct session *session = context;
    struct sessions *sessions = session->sessions;
    close_sandbox(session);
    mark_changed(session);
    if (!since)
        return;
    OWNED_MEMORY char *note = text_format(
        "A secret, %s, appeared in a folder that is too large to copy, where the session could "
        "read it. So its processes were stopped, HOME and /tmp were emptied, and its latest writes "
        "were taken out. The secret is hidden now.",
        path);
    on_note(session, note);
    session->secrets++;
    buffer_free(&session->output);
    discard_folder(sessions->parts, session->folder);
    session->folder = new_folder(sessions->parts);
    draft_slot_take_out_since(session->slot, since);
    sessions->on_secret(sessions->context, session, path);
}

static bool is_surely_idle(void *context)
{
    const struct session *session = context;
    return is_idle(session) && (session->is_inspected || !session->sandbox);
}

/* A worker's paths cannot be granted while it runs. */
static enum session_hints hints_for(const struct parts *parts, const struct session *session)
{
    if (!session->name || !parts->runner->type->expose)
        return HINTS_NONE;
    return session->uid == parts->policy.author.uid ? HINTS_ALL : HINTS_PUBLIC;
}

static bool open_sandbox(struct session *session, const struct draft_reply *draft,
                         const struct limits *limits, struct error *error)
{
    const struct parts *parts = session->sessions->parts;
    OWNED_MEMORY char *home = text_format("%s/" SESSION_HOME, session->folder);
    OWNED_MEMORY char *tmp = text_format("%s/" SESSION_TMP, session->folder);
    OWNED_FD int made_home = folder_ensure(AT_FDCWD, home, 0700, error);
    OWNED_MEMORY char *copy = draft_slot_folder(session->slot);
    bool has_home = made_home >= 0 &&
                    (!parts->settings->git || repositories_furnish_home(copy, made_home, error));
    OWNED_FD int made_tmp = !has_home ? -1 : folder_ensure(AT_FDCWD, tmp, 0700, error);
    struct session_spec spec = {
        .root = draft->root,
        .mount_point = draft->mount_point,
        .folder = parts->settings->workspace ?: SANDBOX_FOLDER,
        .home = home,
        .tmp = tmp,
        .limits = session->name ? parts->settings->session_limits : *limits,
        .is_one_off = !session->name,
        .hints = hints_for(parts, session),
    };
    struct session_events events = {on_output, on_status, on_note, on_failure, session};
    session->sandbox = made_tmp < 0 ? NULL : session_open(parts->runner, &spec, &events, error);
    return session->sandbox;
}

void session_tell_of_scratch(struct session *session, const struct strings *paths,
                             struct strings *notes)
{
    enum { TOLD_LIMIT = 256 };
    OWNED_STRINGS struct strings untold = {0};
    list_each (path, paths) {
        if (session->name && session->told_scratch.count < TOLD_LIMIT &&
            !strings_contain(&session->told_scratch, *path))
            strings_add(&untold, *path);
    }
    if (untold.count > 0)
        sentence_add_with_paths(
            notes, "It wrote to scratch, which stays in the draft unless a person fetches it",
            &untold);
    strings_add_all(&session->told_scratch, &untold);
}

struct session_sandbox *session_sandbox_of(struct session *session, const struct draft_reply *draft,
                                           const struct limits *limits, struct error *error)
{
    if (!session->sandbox && !open_sandbox(session, draft, limits, error))
        return NULL;
    if (!session->overlays && draft->overlays.count > 0)
        session->overlays = overlay_guard_new(
            session->sessions->parts,
            &(struct overlay_guard_events){on_secret, is_surely_idle, session});
    return !session->overlays || overlay_guard_mount(session->overlays, session->sandbox,
                                                     session->folder, draft, error)
               ? session->sandbox
               : NULL;
}

void session_end_run(struct session *session)
{
    if (!session->name)
        close_sandbox(session);
}

/* A proposer that waited for the second look has heard of a discard in its result. */
static char *news_of(const struct story *story)
{
    const struct vote *vote = story_vote(story, QUESTION_KEEP);
    OWNED_MEMORY char *paths = story_name_changes(story);
    if (story->last_event == EVENT_UNDONE)
        return text_format("Earlier changes were undone by %s, and are as they were before: %s.",
                           actor_label(&story->undone.actor).text, paths);
    if (story->last_event == EVENT_DISCARDED && story->is_gathered)
        return text_format("Earlier changes were discarded by %s, and are as they were before: "
                           "%s.%s%s",
                           actor_label(&vote->actor).text, paths,
                           vote->message ? " The reason: " : "", vote->message ?: "");
    return NULL;
}

void sessions_settle(struct sessions *sessions, const struct story *story)
{
    struct draft_slot *slot = drafts_find(sessions->drafts, story_draft(story));
    struct session *session = sessions_find_for(sessions, &story->proposed);
    char *news = session ? news_of(story) : NULL;
    if (news)
        add_note(session, news);
    /* What nobody has decided against stays in a session's draft. */
    bool stays = story->changes_status == CHANGES_REFUSED
                     ? story->proposed.origin != NULL
                     : story->is_gathered && story->last_event == EVENT_KEPT;
    if (slot && story->status != STATUS_HELD && story->last_event != EVENT_UNDONE)
        draft_slot_ask(slot, (struct draft_request){DRAFT_SETTLE, story->id, .stays = stays}, NULL,
                       NULL);
}

void session_end(struct session *session, const struct actor *actor, struct ticket ticket)
{
    log_action(session, "session-ended", actor, NULL);
    ticket_conclude(session->end_ticket, NULL);
    session->is_ending = true;
    session->end_ticket = ticket;
    if (session->commands == 0 && !begin_finishing(session))
        remove_session(session);
}

bool session_kill(struct session *session, int64_t pid, const struct actor *actor,
                  struct error *error)
{
    list_each (process, &session->status.processes) {
        if (process->pid != pid)
            continue;
        log_action(session, "process-stopped", actor, json_pack("{s:I}", "pid", (json_int_t)pid));
        session_stop_process(session->sandbox, pid);
        return true;
    }
    return error_set(error, "the session %s has no process %" PRId64, session->id, pid);
}

/* Borrows from the session. */
static struct session_row row_of(const struct session *session)
{
    const struct draft_slot *slot = session->slot;
    return (struct session_row){
        .id = session->id,
        .name = session->name,
        .uid = session->uid,
        .agent = session->agent,
        .started_at = session->started_at,
        .commands = session->commands,
        .unkept = slot ? slot->unkept : 0,
        .copied_files = slot ? slot->copied_files : 0,
        .status = session->status,
    };
}

static void on_inspected(void *context, const struct session_status *status)
{
    struct session *session = context;
    session->inspections--;
    session->is_inspected = status && session->commands == 0;
    if (status)
        on_status(session, status);
    mark_changed(session);
    overlay_guard_check(session->overlays);
}

static void inspect(struct session *session)
{
    session->inspections++;
    session_inspect(session->sandbox, on_inspected, session);
}

/* One draft has a user's scratch, so runs with no session take turns on it. */
bool sessions_must_wait(struct sessions *sessions, const struct proposed *proposed)
{
    bool is_named = is_in_session(sessions, proposed);
    const struct session *session = find_named(sessions, proposed->uid,
                                               is_named ? proposed->session : NULL);
    if (session && (is_named ? session->is_ending : has_scratch(sessions->parts->settings)))
        return true;
    if (is_named && session && session->slot)
        return false;
    /* A moment's wait for a draft that is being looked into can save making another. */
    const struct draft_slot *slot;
    TAILQ_FOREACH (slot, &sessions->drafts->slots, link) {
        if (slot->owner.uid == proposed->uid && slot->commands == 0 && slot->requests > 0)
            return true;
    }
    /* Before a session is taken for idle, its sandbox is asked. */
    slot = sessions_likely_draft(sessions, proposed);
    struct session *holder = slot ? holder_of(sessions, slot) : NULL;
    if (!holder || !holder->sandbox || holder->is_inspected)
        return false;
    if (holder->inspections == 0)
        inspect(holder);
    return true;
}

void sessions_list(struct sessions *sessions, struct ticket ticket)
{
    struct session *session;
    *list_add(&sessions->listings) = ticket;
    TAILQ_FOREACH (session, &sessions->list, link) {
        if (session->name && session->sandbox)
            inspect(session);
    }
}

static void reply_to_listings(struct sessions *sessions)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct session *session;
    TAILQ_FOREACH_REVERSE(session, &sessions->list, session_list, link)
    {
        struct session_row row = row_of(session);
        row.output = session->output;
        if (session->name)
            schema_copy(&session_row_schema, list_add(&reply.sessions), &row);
    }
    list_each (ticket, &sessions->listings)
        ticket_reply(*ticket, &reply, -1);
    free(take(sessions->listings).items);
}

void sessions_announce(struct sessions *sessions)
{
    struct session *session;
    int inspections = 0;
    TAILQ_FOREACH (session, &sessions->list, link) {
        inspections += session->inspections;
        if (take(session->has_changed) && session->name)
            control_server_tell(
                sessions->parts->operators,
                &(struct control_event){.kind = CONTROL_SESSION, .session = row_of(session)});
    }
    if (inspections == 0 && sessions->listings.count > 0)
        reply_to_listings(sessions);
}
