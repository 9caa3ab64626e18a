#include "engine/gate/intake.h"

#include <errno.h>
#include <signal.h>

#include "engine/base/clock.h"
#include "engine/gate/execution.h"
#include "engine/gate/prepare.h"
#include "engine/model/grant.h"
#include "engine/proposal/server/deferred.h"

enum { TASK_LIMIT = 2, ARRIVAL_LIMIT = 256 };

/* A request that has been read and has not yet had its turn. */
struct arrival {
    struct intake *intake;
    struct request request;
    enum language language; /* as proposal_prepare found it */
    bool started;
    bool abandoned;
    pid_t task; /* that prepares it, or 0 */
    TAILQ_ENTRY(arrival) link;
};

struct intake {
    struct parts *parts;
    struct queue *queue;
    struct proposers *proposers;
    struct decisions *decisions;
    struct inbox *inbox;
    char *path;
    TAILQ_HEAD(, arrival) arrivals;
    size_t arrival_count;
    size_t tasks;
    struct deferred deferred;
};

struct intake *intake_new(struct queue *queue, struct proposers *proposers,
                          struct decisions *decisions)
{
    struct intake *intake = NEW(struct intake);
    *intake = (struct intake){queue->parts, queue, proposers, decisions};
    TAILQ_INIT(&intake->arrivals);
    return intake;
}

static void remove_arrival(struct arrival *arrival)
{
    struct intake *intake = arrival->intake;
    TAILQ_REMOVE(&intake->arrivals, arrival, link);
    intake->arrival_count--;
    request_free(&arrival->request);
    free(arrival);
}

void intake_free(struct intake *intake)
{
    inbox_close(intake->inbox);
    while (!TAILQ_EMPTY(&intake->arrivals))
        remove_arrival(TAILQ_FIRST(&intake->arrivals));
    deferred_free(&intake->deferred);
    free(intake->path);
    free(intake);
}

/* Whoever runs the gate may wait for anything, but does not speak for another proposer. */
static bool act_on(struct entry *entry, const struct request *request, struct error *error)
{
    const struct buffer *data = &request->proposal.code;
    if (request->kind == REQUEST_WITHDRAW)
        return decide_withdraw(entry, request->uid, NULL, error);
    if (request->kind == REQUEST_WAIT && !request->relays)
        return true;
    if (request->uid != entry->story->proposed.uid)
        return error_set(error, "only the user who proposed %s can send it input", entry->row.id);
    if (request->kind == REQUEST_INTERRUPT)
        return execution_send(entry, INPUT_INTERRUPT, data, error);
    return request->kind == REQUEST_WAIT ||
           execution_send(entry, data->size > 0 ? INPUT_DATA : INPUT_END, data, error);
}

/* For every kind of request that names a proposal by its id. */
static void attend(struct intake *intake, const struct request *request)
{
    struct error error;
    struct entry *entry = proposers_find_own(intake->proposers, request, &error);
    if (entry && act_on(entry, request, &error))
        proposers_add(entry, request, false);
    else if (request->requester)
        requester_refuse(request->requester, error.text);
}

static char *unused_id(struct intake *intake, struct error *error)
{
    char *id;
    while ((id = queue_unused_id(intake->queue, error)) &&
           deferred_find(&intake->deferred, id, clock_steady()))
        free(id);
    return id;
}

/* Asked before a proposal is prepared and again after, as much can happen meanwhile. */
static bool check_room(const struct intake *intake, struct error *error)
{
    if (intake->parts->stopping)
        return error_set(error, "the gate is stopping");
    return intake->queue->count - intake->queue->past_count < PENDING_LIMIT ||
           error_set(error, "the queue is full: the limit is %d pending proposals", PENDING_LIMIT);
}

static bool enter(struct arrival *arrival, struct proposed *proposed, struct error *error)
{
    struct intake *intake = arrival->intake;
    const struct request *request = &arrival->request;
    if (!check_room(intake, error))
        return false;
    char *id = text_copy(request->proposal.id) ?: unused_id(intake, error);
    if (!id)
        return false;
    proposers_forget_refusals(intake->proposers, id);
    struct entry *entry = queue_add(intake->queue, &(struct story){.id = id});
    proposers_add(entry, request, true);
    if (entry_record(entry, EVENT_PROPOSED, proposed))
        decide_by_policy(intake->decisions, entry);
    return true;
}

/* An id that is sent again never runs twice: its sender joins the first. */
static bool enter_once(struct arrival *arrival, struct proposed *proposed, struct error *error)
{
    const struct request *request = &arrival->request;
    const char *id = request->proposal.id;
    struct entry *first = id ? queue_find(arrival->intake->queue, id, error) : NULL;
    if (!first)
        return (!id || error->number == ENOENT) && enter(arrival, proposed, error);
    if (first->story->proposed.uid != request->uid)
        return error_set(error,
                         "the id \"%s\" was already used by another sender; choose a new one", id);
    if (!text_equal(first->story->proposed.fingerprint, proposed->fingerprint))
        return error_set(error,
                         "the id \"%s\" was already used for other content; choose a new one", id);
    proposers_add(first, request, false);
    return true;
}

static bool check_fields(struct arrival *arrival, struct error *error)
{
    struct proposal *proposal = &arrival->request.proposal;
    if (!proposal_prepare(proposal, &arrival->language, error))
        return false;
    list_each (host, &proposal->hosts) {
        if (!grant_check(*host, error))
            return error_wrap(error, "\"hosts\"");
    }
    return true;
}

struct preparation {
    struct proposed proposed;
    char *refusal;
    struct proposal parsed; /* as much of an unparsed request as a refusal names */
};

static const struct schema preparation_schema = SCHEMA(preparation,
    FIELD(preparation, proposed, FIELD_OBJECT, .schema = &proposed_schema),
    FIELD(preparation, refusal, FIELD_STRING),
    FIELD(preparation, parsed, FIELD_OBJECT, .schema = &proposal_schema));

/* One byte over the limit, so that an id that is too long stays so. */
static char *cut_short(const char *text)
{
    return text ? text_slice(text, ID_LIMIT + 1) : NULL;
}

static void abridge(const struct proposal *whole, struct proposal *brief)
{
    brief->id = cut_short(whole->id);
    brief->name = cut_short(whole->name);
    brief->agent = cut_short(whole->agent);
}

static bool prepare(void *context, void *answer, struct error *error)
{
    struct arrival *arrival = context;
    struct preparation *preparation = answer;
    if (arrival->abandoned)
        return true;
    bool is_unparsed = arrival->request.unparsed.size > 0;
    bool is_sound = !is_unparsed ||
                    (request_parse(&arrival->request, error) && check_fields(arrival, error));
    if (!is_sound || !prepare_proposal(arrival->intake->parts, &arrival->request, arrival->language,
                                       &preparation->proposed, error))
        preparation->refusal = text_copy(error->text);
    if (is_unparsed)
        abridge(&arrival->request.proposal, &preparation->parsed);
    return true;
}

static void on_prepared(void *context, void *answer, const struct error *failure)
{
    struct arrival *arrival = context;
    struct request *request = &arrival->request;
    struct preparation *preparation = answer;
    struct error error;
    if (!failure && request->unparsed.size > 0) {
        proposal_free(&request->proposal);
        request->proposal = take(preparation->parsed);
    }
    if (arrival->abandoned)
        proposers_refuse(arrival->intake->proposers, request,
                         "its sender left before it was queued");
    else if (failure || preparation->refusal)
        proposers_refuse(arrival->intake->proposers, request,
                         failure ? failure->text : preparation->refusal);
    else if (!enter_once(arrival, &preparation->proposed, &error))
        proposers_refuse(arrival->intake->proposers, request, error.text);
    remove_arrival(arrival);
}

static void advance(struct intake *intake);

static bool sweep_temp_files(void *context, UNUSED void *answer, struct error *error)
{
    return blobs_sweep_temp_files(((struct parts *)context)->blobs, error);
}

/* What a failure leaves goes when the gate next starts. */
static void on_swept(UNUSED void *context, UNUSED void *answer, UNUSED const struct error *failure)
{
}

static void on_prepared_slowly(void *context, void *answer, const struct error *failure)
{
    static const struct task_type sweeping = {&no_answer, sweep_temp_files, on_swept};
    struct intake *intake = ((struct arrival *)context)->intake;
    intake->tasks--;
    if (failure)
        task_group_start(&intake->parts->tasks, &sweeping, intake->parts);
    on_prepared(context, answer, failure);
    advance(intake);
}

static bool is_slow(const struct request *request)
{
    return request->inputs >= 0 || request->unparsed.size > 0 ||
           request->proposal.code.size + request->proposal.context.size > SLOW_SIZE;
}

static bool must_wait(const struct intake *intake, const struct arrival *arrival)
{
    const char *id = arrival->request.proposal.id;
    for (const struct arrival *earlier = TAILQ_FIRST(&intake->arrivals); id && earlier != arrival;
         earlier = TAILQ_NEXT(earlier, link)) {
        if (text_equal(earlier->request.proposal.id, id))
            return true;
    }
    return arrival->started || (is_slow(&arrival->request) && intake->tasks >= TASK_LIMIT);
}

static void begin(struct intake *intake, struct arrival *arrival)
{
    static const struct task_type quick = {&preparation_schema, prepare, on_prepared};
    static const struct task_type slow = {&preparation_schema, prepare, on_prepared_slowly};
    arrival->started = true;
    if (arrival->request.kind != REQUEST_PROPOSE) {
        attend(intake, &arrival->request);
        remove_arrival(arrival);
    } else if (is_slow(&arrival->request)) {
        intake->tasks++;
        arrival->task = task_group_start(&intake->parts->tasks, &slow, arrival);
    } else {
        task_group_run(&intake->parts->tasks, false, &quick, arrival);
    }
}

static void advance(struct intake *intake)
{
    struct arrival *next;
    for (struct arrival *arrival = TAILQ_FIRST(&intake->arrivals); arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        if (!must_wait(intake, arrival))
            begin(intake, arrival);
    }
}

static bool check_proposal(struct arrival *arrival, struct error *error)
{
    struct intake *intake = arrival->intake;
    const struct request *request = &arrival->request;
    struct error unknown;
    if (!check_room(intake, error) &&
        !queue_find(intake->queue, request->proposal.id ?: "", &unknown))
        return false; /* an id that is sent again takes no room */
    if (is_slow(request) && intake->arrival_count > ARRIVAL_LIMIT)
        return error_set(error, "the gate is busy with %d large proposals; try again shortly",
                         ARRIVAL_LIMIT);
    return request->unparsed.size > 0 || check_fields(arrival, error);
}

/* The sender learns the id. Nobody else hears of it, and nothing is stored. */
static bool defer(struct arrival *arrival, struct error *error)
{
    struct request *request = &arrival->request;
    if (request->proposal.id || request->inputs >= 0)
        return error_set(error, "a deferred proposal has neither inputs nor an id of its own");
    if (!check_proposal(arrival, error) ||
        !(request->proposal.id = unused_id(arrival->intake, error)))
        return false;
    requester_finish(request->requester,
                     &(struct result){.id = request->proposal.id, .report.exit_code = -1});
    struct deferral deferral = {
        .proposal = request->proposal, .language = arrival->language, .uid = request->uid};
    deferred_add(&arrival->intake->deferred, deferral, clock_steady());
    request->proposal = (struct proposal){0};
    return true;
}

/*
 * A claim becomes the proposal that its sender deferred, which takes input only if the claimant
 * could have some. Any other question from that sender shows
 * that the agent went on without the claim, so the proposal is dropped. Returns false for that.
 */
static bool resolve_deferred(struct arrival *arrival)
{
    struct request *request = &arrival->request;
    struct deferred *deferred = &arrival->intake->deferred;
    struct deferral *deferral = deferred_find(deferred, request->proposal.id, clock_steady());
    if (!deferral || deferral->uid != request->uid)
        return true;
    bool is_claim = request->kind == REQUEST_WAIT && request->claims;
    if (is_claim) {
        request_free(request);
        request->proposal = take(deferral->proposal);
        request->relays |= request->proposal.takes_input;
        request->proposal.takes_input &= request->stdin_state != STDIN_ENDED;
        request->kind = REQUEST_PROPOSE;
        arrival->language = deferral->language;
    }
    deferred_remove(deferred, deferral);
    return is_claim;
}

/* Returns whether the request goes on to its turn. If not, it has been answered. */
static bool admit(struct arrival *arrival)
{
    const struct request *request = &arrival->request;
    struct error error;
    if (request->kind != REQUEST_PROPOSE && request->kind != REQUEST_DEFER) {
        if (resolve_deferred(arrival))
            return true;
        requester_refuse(request->requester,
                         "nothing ran: the agent never started that command, so "
                         "another hook or its own permissions may have refused it");
        return false;
    }
    bool is_sound = (request->kind == REQUEST_DEFER ? defer : check_proposal)(arrival, &error);
    if (!is_sound)
        proposers_refuse(arrival->intake->proposers, request, error.text);
    return is_sound && request->kind == REQUEST_PROPOSE;
}

static void on_request(void *context, struct request *request)
{
    struct intake *intake = context;
    if (request->malformed) {
        proposers_refuse(intake->proposers, request, request->malformed);
        return;
    }
    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){.intake = intake, .request = *request};
    arrival->request.proposal = take(request->proposal);
    arrival->request.unparsed = take(request->unparsed);
    arrival->request.inputs = take_fd(&request->inputs);
    TAILQ_INSERT_TAIL(&intake->arrivals, arrival, link);
    intake->arrival_count++;
    if (!admit(arrival))
        remove_arrival(arrival);
    else if (!must_wait(intake, arrival))
        begin(intake, arrival);
}

/* In Codex's own sandbox, Ctrl-C also kills the wait, which may or may not have passed it on. */
static bool was_just_interrupted(const struct story *story)
{
    const struct input_pieces *input = &story->input;
    return input->count > 0 && input->items[input->count - 1].kind == INPUT_INTERRUPT;
}

static void on_gone(void *context, struct requester *requester)
{
    struct intake *intake = context;
    struct arrival *arrival;
    TAILQ_FOREACH (arrival, &intake->arrivals, link) {
        if (arrival->request.requester == requester) {
            arrival->request.requester = NULL;
            arrival->abandoned = request_needs_its_requester(&arrival->request);
            if (arrival->abandoned && arrival->task)
                kill(arrival->task, SIGKILL); /* before it stores what no record will name */
            return;
        }
    }
    struct entry *orphan = NULL;
    struct error ignored;
    enum leaving leaving = proposers_drop(intake->proposers, requester, &orphan);
    if (leaving == LEAVING_WITHDRAWS)
        decide_withdraw(orphan, orphan->story->proposed.uid, "the proposer was interrupted",
                        &ignored);
    else if (leaving == LEAVING_INTERRUPTS && !was_just_interrupted(orphan->story))
        execution_send(orphan, INPUT_INTERRUPT, &(struct buffer){0}, &ignored);
}

bool intake_listen(struct intake *intake, gid_t group, struct error *error)
{
    const struct parts *parts = intake->parts;
    const struct settings *settings = parts->settings;
    OWNED_MEMORY char *usual = text_format("%s/" GATE_FOLDER, parts->state.path);
    const char *folder = settings->gate ?: usual;
    OWNED_STRINGS struct strings languages = {0};
    for (enum language language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        if (parts_interpreter(parts, language, error))
            strings_add(&languages, language_names[language]);
    }
    struct gate_info info = {
        .version = SIGNOFF_VERSION,
        .workspace = settings->workspace,
        .languages = languages,
        .limits = settings->limits,
        .sessions = settings->sessions,
        .session_limits = settings->sessions ? settings->session_limits : (struct limits){0},
        .changes_gather = settings->sessions && settings->workspace &&
                          parts->policy.changes == MODE_LATER,
    };
    struct inbox_setup setup = {
        .folder = folder,
        .alias = settings->gate ? usual : NULL,
        .group = group,
        .info = &info,
        .on_request = on_request,
        .on_gone = on_gone,
        .context = intake,
    };
    intake->path = text_format("%s/" GATE_INBOX, folder);
    intake->inbox = inbox_open(parts->loop, &setup, error);
    return intake->inbox;
}

const char *intake_path(const struct intake *intake)
{
    return intake->path;
}
