/* Runs in the engine: starts a draft's process, and passes requests to it one at a time. */
#include "engine/workspace/draft/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/workspace/draft/protocol.h"

struct draft_question {
    struct draft_request request; /* owns its inputs */
    draft_handler *handler;
    void *context;
};

struct draft {
    struct loop *loop;
    struct draft_events events;
    pid_t child;
    int socket;
    struct watch *watch; /* NULL once it has failed */
    struct timer *timer; /* for answering with the failure */
    struct {
        struct draft_question *items;
        size_t count;
    } questions; /* the first has been sent */
    struct error failure;
    bool failure_told;
};

static void question_free(struct draft_question *question)
{
    schema_free(&draft_request_schema, &question->request);
    fd_close(&question->request.inputs);
}

static void stop(struct draft *draft)
{
    struct error ignored;
    watch_free(take(draft->watch));
    fd_close(&draft->socket);
    if (draft->child > 0) {
        kill(draft->child, SIGKILL);
        process_reap(draft->loop, take(draft->child), NULL, NULL, &ignored);
    }
}

static void fail(struct draft *draft, const struct error *failure)
{
    draft->failure = *failure;
    if (failure->number == EPIPE)
        error_format(&draft->failure, "its process has died");
    error_prefix(&draft->failure, "the draft");
    stop(draft);
    timer_start(draft->timer, 0);
}

static void send_first(struct draft *draft)
{
    struct error error;
    const struct draft_request *request = &draft->questions.items->request;
    /* A process that has gone may have left word of why, which is read next. */
    if (!message_send(draft->socket, DRAFT_MESSAGE_REQUEST, &draft_request_schema, request,
                      FDS(request->inputs, -1, -1), &error) &&
        error.number != EPIPE && error.number != ECONNRESET)
        fail(draft, &error);
}

/* The handler comes last, since it may close the draft. */
static void answer_first(struct draft *draft, struct draft_reply *reply,
                         const struct error *failure)
{
    OWNED(question_free) struct draft_question question = draft->questions.items[0];
    list_remove(&draft->questions, 0);
    if (draft->watch && draft->questions.count > 0)
        send_first(draft);
    if (question.handler)
        question.handler(question.context, reply, failure);
}

/* One handler a turn, for the same reason. */
static void on_failed(void *context)
{
    struct draft *draft = context;
    struct error failure = draft->failure;
    if (draft->questions.count > 0) {
        timer_start(draft->timer, 0);
        answer_first(draft, &(struct draft_reply){.changes = -1}, &failure);
    } else if (!draft->failure_told) {
        draft->failure_told = true;
        if (draft->events.on_failure)
            draft->events.on_failure(draft->events.context, &failure);
    }
}

static bool take_answer(struct draft *draft, struct message *message, struct error *error)
{
    struct draft_answer answer = {.reply.changes = take_fd(&message->fds[0])};
    struct error failure;
    bool read = message_read(message, &draft_answer_schema, &answer, error) &&
                (draft->questions.count > 0 || error_set(error, "its process spoke out of turn"));
    if (answer.failure) {
        error_format(&failure, "the draft: %s", answer.failure);
        failure.number = (int)answer.error_number;
    }
    if (read)
        answer_first(draft, &answer.reply, answer.failure ? &failure : NULL);
    fd_discard(&answer.reply.changes);
    schema_free(&draft_answer_schema, &answer);
    return read;
}

static bool take_message(struct draft *draft, struct message *message, struct error *error)
{
    const struct draft_events *events = &draft->events;
    struct draft_progress progress = {0};
    if (message->kind == DRAFT_MESSAGE_ANSWER)
        return take_answer(draft, message, error);
    if (message->kind == DRAFT_MESSAGE_WRITTEN) {
        if (events->on_written)
            events->on_written(events->context);
        return true;
    }
    if (!message_read(message, &draft_progress_schema, &progress, error))
        return false;
    if (events->on_progress)
        events->on_progress(events->context, progress.files, progress.bytes);
    return true;
}

static void on_readable(void *context, UNUSED int events)
{
    struct draft *draft = context;
    struct error error;
    OWNED_MESSAGE struct message message;
    if (!message_receive(draft->socket, DRAFT_MESSAGE_LIMIT, &message, &error) ||
        !take_message(draft, &message, &error))
        fail(draft, &error);
}

struct draft *draft_open(struct loop *loop, const struct draft_setup *setup,
                         const struct draft_events *events, struct error *error)
{
    struct draft_start start = {*setup, {environ}};
    while (environ[start.environment.count])
        start.environment.count++;
    struct draft *draft = NEW(struct draft);
    *draft = (struct draft){loop, *events, .socket = -1,
                            .timer = timer_new(loop, on_failed, draft)};
    draft->child = confine_start(DRAFT_PROCESS, &draft->socket, error);
    if (draft->child < 0 || !message_send(draft->socket, DRAFT_MESSAGE_SETUP, &draft_start_schema,
                                          &start, NULL, error)) {
        draft_close(draft);
        return NULL;
    }
    draft->watch = watch_new(loop, draft->socket, POLLIN, on_readable, draft);
    return draft;
}

void draft_close(struct draft *draft)
{
    if (!draft)
        return;
    stop(draft);
    timer_free(draft->timer);
    list_each (question, &draft->questions)
        question_free(question);
    free(draft->questions.items);
    free(draft);
}

void draft_ask(struct draft *draft, const struct draft_request *request, draft_handler *handler,
               void *context)
{
    struct error error;
    struct draft_question *question = list_add(&draft->questions);
    bool has_inputs = request->operation == DRAFT_FOLLOW && request->inputs >= 0;
    *question = (struct draft_question){.handler = handler, .context = context};
    schema_copy(&draft_request_schema, &question->request, request);
    question->request.inputs = has_inputs ? fcntl(request->inputs, F_DUPFD_CLOEXEC, 0) : -1;
    if (!draft->watch) {
        timer_start(draft->timer, 0);
    } else if (has_inputs && question->request.inputs < 0) {
        error_format_errno(&error, "cannot pass the inputs on");
        fail(draft, &error);
    } else if (draft->questions.count == 1) {
        send_first(draft);
    }
}

pid_t draft_process(const struct draft *draft)
{
    return draft->child;
}

bool draft_read_changes(int file, struct changes *changes, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    lseek(file, 0, SEEK_SET);
    if (!fd_read_all(file, INT32_MAX, &text, error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(buffer_text(&text), text.size, error);
    struct draft_changes list = {*changes};
    bool read = json && schema_from_json(&draft_changes_schema, json, &list, error);
    *changes = list.changes;
    return read;
}

/* The whole path is repeated in it, so any folder above the workspace can be the root. */
char *draft_files(const char *folder, const struct workspace_settings *workspace, UNUSED bool git)
{
    return text_format("%s/" DRAFT_TREE "%s", folder,
                       workspace->path ? workspace->path : DRAFT_OF_NOTHING);
}
