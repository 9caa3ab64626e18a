/* A draft's own process: it answers the engine, and between requests follows the workspace. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "engine/base/clock.h"
#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

/* In milliseconds. */
enum {
    FOLLOW_PAUSE = 10,      /* for the rest of a save to happen */
    WRITTEN_PAUSE = 1000,   /* from a write to the draft until it is looked at unasked */
    UNWATCHED_PAUSE = 5000, /* between such looks, where that takes a walk */
    PROGRESS_PAUSE = 200,
};

struct draft_process {
    struct draft_start start;
    struct mirror mirror;
    struct timer *follow_timer;
    struct timer *written_timer;
    struct watch *draft_watch; /* or NULL */
    bool will_follow;
    int64_t exposed_since; /* the last that has been dealt with */
    bool has_told;         /* of a write, since the last COLLECT */
    bool has_caught_up;    /* with the sets that were settled before it started */
    int64_t next_progress; /* by clock_steady; 0 while no request is under way */
};

static void send_or_end(int kind, const struct schema *schema, const void *value, int file)
{
    struct error error;
    if (message_send(CONFINE_PARENT_FD, kind, schema, value, FDS(file, -1, -1), &error))
        return;
    message_send_failure(CONFINE_PARENT_FD, &error);
    _exit(EXIT_BROKEN);
}

static void on_progress(void *context)
{
    struct draft_process *process = context;
    if (process->next_progress && clock_steady() >= process->next_progress) {
        send_or_end(DRAFT_MESSAGE_PROGRESS, &draft_progress_schema, &process->mirror.progress, -1);
        process->next_progress = clock_steady() + PROGRESS_PAUSE;
    }
}

static bool settle(struct mirror *mirror, const char *id, bool stays, struct error *error)
{
    if (mirror->repositories &&
        !repositories_settle(mirror->repositories, id, stays, &mirror->notes, error))
        return false;
    sets_release(mirror, id, stays);
    return mirror_update(mirror, PASS_ASKED, error) && sets_sweep(mirror, error) &&
           mirror_follow_git(mirror, error);
}

/* Only the gate knows what was to stay of a set that was settled meanwhile, so all of it does. */
static bool catch_up(struct draft_process *process, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    OWNED_STRINGS struct strings ids = {0};
    sets_list(mirror, &ids);
    if (mirror->repositories && !repositories_forget_others(mirror->repositories, &ids, error))
        return false;
    for (size_t i = ids.count; i-- > 0;) {
        const char *id = ids.items[i];
        if (!strings_contain(&mirror->setup->waiting, id) && !settle(mirror, id, true, error))
            return false;
    }
    process->has_caught_up = true;
    return true;
}

static bool look_at_all(struct draft_process *process, enum pass_kind kind, struct error *error)
{
    return mirror_read_events(&process->mirror, error) &&
           mirror_update(&process->mirror, kind, error) &&
           mirror_follow_git(&process->mirror, error) &&
           (process->has_caught_up || catch_up(process, error));
}

typedef bool draft_operator(struct draft_process *process, const struct draft_request *request,
                            struct draft_reply *reply, struct error *error);

static bool add_inputs(const struct mirror *mirror, int bundle, struct error *error)
{
    if (bundle < 0 || mirror->setup->workspace.path)
        return true;
    OWNED_FD int inputs = folder_ensure(mirror->folder, DRAFT_INPUTS, 0700, error);
    return inputs >= 0 && bundle_unpack(bundle, inputs, error);
}

/* What is there before any command has run is nobody's. */
static void attribute_git(struct mirror *mirror, const char *author)
{
    struct repositories_status git = {0};
    if (mirror->repositories)
        git = repositories_status(mirror->repositories);
    if (!git.unkept)
        strings_free(&mirror->git_authors);
    else if (git.version != mirror->attributed_git_version)
        authors_add(&mirror->git_authors, author);
    mirror->attributed_git_version = git.version;
}

struct hidden_search {
    const struct strings *globs;
    char *path; /* of the first that was found */
};

static bool find_edit_of_hidden(void *context, struct draft_entry *entry)
{
    struct hidden_search *search = context;
    if (entry->is_unkept && entry->is_hidden && !entry->is_own && !search->path &&
        entry->base.type == FILE_REGULAR && entry_type(entry, IN_DRAFT) == FILE_REGULAR) {
        OWNED_MEMORY char *path = entry_path(entry);
        search->path = globs_match(search->globs, path) ? take(path) : NULL;
    }
    return entry->totals.unkept > 0;
}

/* What was edited before --hide named it can be neither shown nor thrown away. */
static bool check_nothing_hidden(const struct mirror *mirror, struct error *error)
{
    struct hidden_search search = {&workspace_settings(mirror->followed)->hide};
    if (search.globs->count > 0)
        entry_each(mirror->index.top, find_edit_of_hidden, &search);
    if (!search.path && mirror->repositories)
        search.path = text_copy(repositories_status(mirror->repositories).hidden);
    OWNED_MEMORY char *path = search.path;
    return !path || error_set(error,
                              "it has an unkept edit of %.200s, which is hidden now; the "
                              "operator can discard that, or keep it under the earlier settings",
                              path);
}

static bool follow(struct draft_process *process, const struct draft_request *request,
                   struct draft_reply *reply, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    reply->mount_point = text_copy(mirror->mount_point);
    reply->root = text_copy(mirror->root);
    mirror->overlays.will_mount = true;
    bool followed = sets_advance(mirror, error) && add_inputs(mirror, request->inputs, error) &&
                    look_at_all(process, PASS_ASKED, error);
    mirror->overlays.will_mount = false;
    overlays_list(mirror, reply);
    attribute_git(mirror, "");
    return followed && check_nothing_hidden(mirror, error);
}

struct attribution {
    struct mirror *mirror;
    const char *author;
};

static bool attribute(void *context, struct draft_entry *entry)
{
    const struct attribution *attribution = context;
    if (take(entry->is_written) && entry->is_unheld) {
        authors_add(&entry->authors, attribution->author);
        index_save(&attribution->mirror->index, entry);
    }
    return take(entry->totals.written) > 0;
}

static bool store(struct mirror *mirror, const struct draft_request *request,
                  struct draft_reply *reply, struct error *error)
{
    OWNED_STRINGS struct strings ids = {0};
    sets_list(mirror, &ids);
    if (strings_contain(&ids, request->id) && !settle(mirror, request->id, true, error))
        return false;
    if (request->fetch.count == 0)
        scratch_choose_moved(mirror);
    bool stored = scratch_choose(mirror, &request->fetch, error) &&
                  store_set(mirror, request, reply, error);
    scratch_choose_none(mirror);
    return stored;
}

/* What could not be followed, as on a full disk, does not stand in the way of what was written. */
static bool collect(struct draft_process *process, const struct draft_request *request,
                    struct draft_reply *reply, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    struct draft_entry *top = mirror->index.top;
    struct error why;
    if (!look_at_all(process, PASS_UNASKED, error) && (mirror->is_new || !mirror->has_failed))
        return false;
    overlays_explain(mirror);
    scratch_review(mirror, request->distrusted, &reply->scratch);
    if (request->id && !request->author && request->fetch.count == 0)
        scratch_list(mirror, &reply->scratch); /* the set is for all commands so far */
    entry_each(top, attribute, &(struct attribution){mirror, request->author ?: ""});
    attribute_git(mirror, request->author ?: "");
    top->totals.written = 0;
    process->has_told = false;
    if (request->id && !store(mirror, request, reply, &why))
        reply->refusal = text_copy(why.text);
    if (top->marks)
        mirror_update(mirror, PASS_UNASKED, &why);
    if (request->id)
        sets_sweep(mirror, &why);
    mirror->scratch_bytes = top->totals.scratch_bytes;
    return true;
}

static bool settle_one(struct draft_process *process, const struct draft_request *request,
                       UNUSED struct draft_reply *reply, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    return (look_at_all(process, PASS_ASKED, error) || mirror->has_failed) &&
           settle(mirror, request->id, request->stays, error);
}

static bool mark_if_differing(UNUSED void *context, struct draft_entry *entry)
{
    if (entry->class != CLASS_SCRATCH && (entry->is_changed || entry->is_own))
        entry_mark(entry, MARK_TAKE_OUT);
    return entry->totals.unkept > 0 || entry->totals.transient > 0;
}

/* It walks the draft, since a script can write through a hard link and leave no event. */
static bool clean(struct draft_process *process, const struct draft_request *request,
                  UNUSED struct draft_reply *reply, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    OWNED_STRINGS struct strings ids = {0};
    if (!look_at_all(process, PASS_ASKED, error))
        return false;
    if (request->stays &&
        (mirror->index.top->totals.unkept > 0 ||
         (mirror->repositories && repositories_status(mirror->repositories).unkept)))
        return true;
    if (mirror->repositories && !repositories_clean(mirror->repositories, error))
        return false;
    entry_mark(mirror->index.top, MARK_LIST_UNLESS_SCRATCH);
    sets_list(mirror, &ids);
    list_each (id, &ids)
        sets_release(mirror, *id, true);
    if (!mirror_update(mirror, PASS_ASKED, error))
        return false;
    entry_each(mirror->index.top, mark_if_differing, NULL);
    return mirror_update(mirror, PASS_ASKED, error) && sets_sweep(mirror, error) &&
           mirror_follow_git(mirror, error);
}

static bool reset(struct draft_process *process, UNUSED const struct draft_request *request,
                  UNUSED struct draft_reply *reply, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    if (!look_at_all(process, PASS_ASKED, error) && !mirror->has_failed)
        return false;
    scratch_mark_all(mirror);
    bool is_reset = mirror_update(mirror, PASS_ASKED, error);
    mirror->scratch_bytes = mirror->index.top->totals.scratch_bytes;
    return is_reset;
}

static draft_operator *const operators[] = {
    [DRAFT_FOLLOW] = follow, [DRAFT_COLLECT] = collect, [DRAFT_SETTLE] = settle_one,
    [DRAFT_CLEAN] = clean,   [DRAFT_RESET] = reset,
};

struct git_exposure {
    int64_t since;
    bool has_removed;
};

static enum tree_step remove_if_exposed(void *context, const struct tree_node *node,
                                        struct error *error)
{
    struct git_exposure *exposure = context;
    bool is_in_git = path_below(GIT_NAME, node->path) || strstr(node->path, "/" GIT_NAME "/");
    if (S_ISDIR(node->status.st_mode) && is_in_git && !node_allows(node, R_OK | W_OK | X_OK) &&
        fchmodat(node->folder, node->name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0) {
        error_format_errno(error, "cannot unlock %s", node->path);
        return TREE_FAIL;
    }
    if (S_ISDIR(node->status.st_mode))
        return node_allows(node, R_OK | X_OK) ? TREE_CONTINUE : TREE_SKIP;
    if (!is_in_git || clock_milliseconds(node->status.st_ctim) < exposure->since)
        return TREE_CONTINUE;
    exposure->has_removed = true;
    return folder_remove(node->folder, node->name, error) ? TREE_CONTINUE : TREE_FAIL;
}

/* Repositories that lose a file are then made what the workspace has. */
static bool take_out_of_git(struct mirror *mirror, int64_t since, struct error *error)
{
    struct git_exposure exposure = {since};
    if (!mirror->repositories)
        return true;
    OWNED_FD int root = node_open_top(mirror->root, error);
    return root >= 0 && tree_walk(root, remove_if_exposed, NULL, &exposure, error) &&
           (!exposure.has_removed || repositories_clean(mirror->repositories, error));
}

/* A deletion has no time, so whatever no COLLECT has seen goes too. */
static bool mark_if_exposed(void *since, struct draft_entry *entry)
{
    bool is_recent = entry->now[IN_DRAFT].changed >= *(int64_t *)since;
    if (entry->is_written || (is_recent && (entry->is_changed || entry->is_own)))
        entry_mark(entry, MARK_TAKE_OUT);
    return entry->class != CLASS_FOREIGN && !entry->is_lower;
}

/* A script may have read a secret through an overlay, and copied it anywhere. None runs now. */
static bool take_out_exposed(struct draft_process *process, int64_t since, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    if (since == 0 || since == process->exposed_since)
        return true;
    entry_mark(mirror->index.top, MARK_LIST);
    if (!look_at_all(process, PASS_ASKED, error) || !take_out_of_git(mirror, since, error))
        return false;
    entry_each(mirror->index.top, mark_if_exposed, &since);
    if (!mirror_update(mirror, PASS_ASKED, error) || !mirror_follow_git(mirror, error))
        return false;
    process->exposed_since = since;
    return true;
}

/* No keep or undo runs meanwhile, so none is ever seen half done. */
static bool operate(struct draft_process *process, draft_operator *work,
                    const struct draft_request *request, struct draft_reply *reply,
                    struct error *error)
{
    struct error later;
    OWNED_FD int pause = held_pause(process->mirror.held, error);
    process->mirror.has_failed = false;
    bool done = pause >= 0 &&
                (!request || take_out_exposed(process, request->exposed_since, error)) &&
                work(process, request, reply, error);
    mirror_rest(&process->mirror, &later);
    return done;
}

static void add_note(struct strings *notes, const char *title, struct path_sample *sample,
                     const char *more)
{
    OWNED_MEMORY char *paths = strings_join(&sample->first, ", ");
    long long others = sample->count - (int64_t)sample->first.count;
    OWNED_MEMORY char *rest = others ? text_format(" and %lld more", others) : text_copy("");
    if (take(sample->count))
        strings_add_owned(notes, text_format("%s: %s%s.%s", title, paths, rest, more));
    strings_free(&sample->first);
}

static void report(struct mirror *mirror, struct draft_reply *reply)
{
    struct repositories_status git = {0};
    if (mirror->repositories)
        git = repositories_status(mirror->repositories);
    mirror->version += git.version != mirror->git_version;
    mirror->git_version = git.version;
    reply->unkept = mirror->index.top->totals.unkept + git.unkept;
    reply->unheld = mirror->index.top->totals.unheld + git.unheld;
    reply->has_leftovers = git.has_leftovers || mirror->index.top->totals.own > 0;
    reply->version = mirror->version;
    reply->notes = take(mirror->notes);
    add_note(&reply->notes, "Changed both here and in the workspace", &mirror->conflicts,
             " Neither was overwritten. This version cannot be kept; discarding it brings the "
             "workspace's.");
    add_note(&reply->notes, "Not kept, and so put back as it was", &mirror->taken_out, "");
}

static void await_writes(struct draft_process *process)
{
    const struct mirror *mirror = &process->mirror;
    bool is_watched = process->draft_watch && !mirror->is_unwatched;
    bool is_written = mirror->index.top->totals.written > 0;
    bool waits = !process->has_told && !mirror->is_new && !mirror->is_resumed;
    if (process->draft_watch)
        watch_change(process->draft_watch, waits && is_watched && !is_written ? POLLIN : 0);
    if (waits && (is_written || !is_watched))
        timer_start(process->written_timer, is_written ? WRITTEN_PAUSE : UNWATCHED_PAUSE);
    else
        timer_stop(process->written_timer);
}

static void on_request(void *context, UNUSED int events)
{
    struct draft_process *process = context;
    struct error error;
    OWNED_MESSAGE struct message message;
    struct draft_request request = {0};
    struct draft_answer answer = {.reply.changes = -1};
    if (!message_receive(CONFINE_PARENT_FD, DRAFT_MESSAGE_LIMIT, &message, &error) ||
        !message_read(&message, &draft_request_schema, &request, &error))
        _exit(EXIT_BROKEN);
    request.inputs = message.fds[0];
    process->mirror.progress = (struct draft_progress){0};
    process->next_progress = clock_steady() + PROGRESS_PAUSE;
    if (!operate(process, operators[request.operation], &request, &answer.reply, &error)) {
        answer.failure = text_copy(error.text);
        answer.error_number = error.number;
    }
    process->next_progress = 0;
    report(&process->mirror, &answer.reply);
    send_or_end(DRAFT_MESSAGE_ANSWER, &draft_answer_schema, &answer, answer.reply.changes);
    fd_close(&answer.reply.changes);
    schema_free(&draft_answer_schema, &answer);
    schema_free(&draft_request_schema, &request);
    await_writes(process);
}

static bool follow_unasked(struct draft_process *process,
                           UNUSED const struct draft_request *request,
                           UNUSED struct draft_reply *reply, struct error *error)
{
    return mirror_update(&process->mirror, PASS_UNASKED, error);
}

static bool look_unasked(struct draft_process *process, UNUSED const struct draft_request *request,
                         UNUSED struct draft_reply *reply, struct error *error)
{
    return look_at_all(process, PASS_UNASKED, error);
}

/* What fails here stays marked, and fails again for the next who asks. */
static void on_follow_timer(void *context)
{
    struct draft_process *process = context;
    struct error ignored;
    process->will_follow = false;
    if (process->has_caught_up)
        operate(process, follow_unasked, NULL, NULL, &ignored);
}

static void on_workspace_edit(void *context)
{
    struct draft_process *process = context;
    if (!process->will_follow)
        timer_start(process->follow_timer, FOLLOW_PAUSE);
    process->will_follow = true;
}

/* The events may be those of our own transfers. */
static void on_written_timer(void *context)
{
    struct draft_process *process = context;
    struct error ignored;
    if (process->mirror.index.top->totals.written == 0)
        operate(process, look_unasked, NULL, NULL, &ignored);
    process->has_told = process->mirror.index.top->totals.written > 0;
    if (process->has_told)
        send_or_end(DRAFT_MESSAGE_WRITTEN, NULL, NULL, -1);
    await_writes(process);
}

static void on_draft_readable(void *context, UNUSED int events)
{
    struct draft_process *process = context;
    watch_change(process->draft_watch, 0);
    timer_start(process->written_timer, WRITTEN_PAUSE);
}

static bool begin(struct draft_process *process, struct loop *loop, struct error *error)
{
    struct mirror *mirror = &process->mirror;
    OWNED_MESSAGE struct message message;
    if (!message_receive(CONFINE_PARENT_FD, DRAFT_MESSAGE_LIMIT, &message, error) ||
        !message_read(&message, &draft_start_schema, &process->start, error))
        return false;
    list_each (variable, &process->start.environment)
        putenv(*variable);
    process->follow_timer = timer_new(loop, on_follow_timer, process);
    process->written_timer = timer_new(loop, on_written_timer, process);
    *mirror = (struct mirror){&process->start.setup, .version = clock_now() * 1000,
                              .on_workspace_edit = on_workspace_edit, .on_progress = on_progress,
                              .context = process};
    if (!mirror_open(mirror, loop, error))
        return false;
    if (mirror->watcher)
        process->draft_watch = watch_new(loop, watcher_descriptor(mirror->watcher), 0,
                                         on_draft_readable, process);
    watch_new(loop, CONFINE_PARENT_FD, POLLIN, on_request, process);
    return true;
}

/* It ends by being killed, which is safe at any moment. */
int draft_main(void)
{
    static struct draft_process process;
    struct error error;
    prctl(PR_SET_NAME, DRAFT_PROCESS);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!confine_die_with_parent())
        return EXIT_BROKEN;
    struct loop *loop = loop_new(&error);
    if (loop && begin(&process, loop, &error))
        loop_run(loop);
    message_send_failure(CONFINE_PARENT_FD, &error);
    _exit(EXIT_BROKEN);
}
