/*
 * Requests from the pipe. They are taken in order, except that a large proposal is parsed and
 * described in a task and holds up only later requests about the same id.
 */
#include "engine/gate/core.h"

#include <errno.h>
#include <signal.h>

#include "engine/base/clock.h"
#include "engine/base/hash.h"
#include "engine/model/grant.h"
#include "engine/proposal/server/deferred.h"

enum { ID_DIGITS = 8, TASK_LIMIT = 2, ARRIVAL_LIMIT = 256 };

struct intake {
    struct gate *gate;
    TAILQ_HEAD(, arrival) arrivals;
    size_t arrival_count;
    size_t tasks;
    struct deferred deferred;
};

struct intake *intake_new(struct gate *gate)
{
    struct intake *intake = NEW(struct intake);
    intake->gate = gate;
    TAILQ_INIT(&intake->arrivals);
    return intake;
}

static void remove_arrival(struct arrival *arrival)
{
    struct intake *intake = arrival->gate->intake;
    TAILQ_REMOVE(&intake->arrivals, arrival, link);
    intake->arrival_count--;
    request_free(&arrival->request);
    free(arrival);
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    while (!TAILQ_EMPTY(&intake->arrivals))
        remove_arrival(TAILQ_FIRST(&intake->arrivals));
    deferred_free(&intake->deferred);
    free(intake);
}

/* Does a proposal end when the caller that brought it leaves? Interrupting a wait ends nothing. */
static bool needs_its_caller(const struct request *request)
{
    return !request->detached && !request->claims;
}

static struct waiter waiter_for(const struct request *request, bool is_owner)
{
    return (struct waiter){request->caller, request->uid, is_owner && needs_its_caller(request),
                           request->detached, request->wants_files};
}

static struct entry *find_own(struct gate *gate, const struct request *request, struct error *error)
{
    const char *id = request->proposal.id ?: "";
    struct entry *entry = queue_find(gate, id, error);
    if (entry && gate_may_ask(gate, request->uid, entry->story->proposed.uid))
        return entry;
    if (!entry && error->number != ENOENT)
        return NULL;
    const struct refusal *refusal = refusals_find(gate, id, request->uid);
    if (refusal)
        error_format(error, "proposal \"%s\" was refused: %s", id, refusal->reason);
    else
        error_format(error,
                     "there is no proposal \"%s\" of yours, so nothing ran. A command from a hook "
                     "lapses if its wait is late or the gate restarts",
                     id);
    return NULL;
}

static void wait_or_withdraw(struct gate *gate, const struct request *request)
{
    struct error error;
    struct entry *entry = find_own(gate, request, &error);
    if (entry &&
        (request->kind == REQUEST_WAIT || decide_withdraw(entry, request->uid, NULL, &error)))
        waiters_add(entry, waiter_for(request, false));
    else if (request->caller)
        caller_refuse(request->caller, error.text);
}

static char *unused_id(struct gate *gate, struct error *error)
{
    for (;;) {
        struct hash id = hash_random(ID_DIGITS);
        if (deferred_find(&gate->intake->deferred, id.hex, clock_steady()))
            continue;
        OWNED_JSON json_t *records = audit_story(gate->audit, id.hex, error);
        if (!records || json_array_size(records) == 0)
            return records ? text_copy(id.hex) : NULL;
    }
}

/* Asked before a proposal is described and again after, as much can happen meanwhile. */
static bool check_room(const struct gate *gate, struct error *error)
{
    if (gate->stopping)
        return error_set(error, "the gate is stopping");
    return gate->entry_count - gate->past_count < PENDING_LIMIT ||
           error_set(error, "the queue is full: the limit is %d pending proposals", PENDING_LIMIT);
}

static bool enter(struct arrival *arrival, struct proposed *proposed, struct error *error)
{
    struct gate *gate = arrival->gate;
    const struct request *request = &arrival->request;
    if (!check_room(gate, error))
        return false;
    char *id = text_copy(request->proposal.id) ?: unused_id(gate, error);
    if (!id)
        return false;
    refusals_forget(gate, id);
    struct entry *entry = queue_add(gate, &(struct story){.id = id, .proposed = take(*proposed)});
    waiters_add(entry, waiter_for(request, true));
    if (journal_event(entry, EVENT_PROPOSED))
        decide_by_policy(entry, request->proposal.code.size > 0 ? &request->proposal.code : NULL);
    return true;
}

/* An id that is sent again never runs twice: its sender joins the first. */
static bool enter_once(struct arrival *arrival, struct proposed *proposed, struct error *error)
{
    const struct request *request = &arrival->request;
    const char *id = request->proposal.id;
    struct entry *first = id ? queue_find(arrival->gate, id, error) : NULL;
    if (!first)
        return (!id || error->number == ENOENT) && enter(arrival, proposed, error);
    if (first->story->proposed.uid != request->uid)
        return error_set(error,
                         "the id \"%s\" was already used by another sender; choose a new one", id);
    if (!text_equal(first->story->proposed.fingerprint, proposed->fingerprint))
        return error_set(error,
                         "the id \"%s\" was already used for other content; choose a new one", id);
    waiters_add(first, waiter_for(request, false));
    return true;
}

static bool prepare(struct arrival *arrival, struct error *error)
{
    struct proposal *proposal = &arrival->request.proposal;
    arrival->named = proposal->name && *proposal->name;
    if (!proposal_prepare(proposal, &arrival->choice, error))
        return false;
    list_each (host, &proposal->hosts) {
        if (!grant_check(*host, error))
            return error_wrap(error, "\"hosts\"");
    }
    return true;
}

struct description {
    struct proposed proposed;
    char *refusal;
    struct proposal parsed; /* as much of an unparsed request as the loop needs */
};

static const struct schema description_schema = SCHEMA(description,
    FIELD(description, proposed, FIELD_OBJECT, .schema = &proposed_schema),
    FIELD(description, refusal, FIELD_STRING),
    FIELD(description, parsed, FIELD_OBJECT, .schema = &proposal_schema));

/* One byte over the limit, so that an id that is too long stays so. */
static char *cut_short(const char *text)
{
    return text ? text_slice(text, ID_LIMIT + 1) : NULL;
}

/* What a refusal names, and a script that is short enough for a standing prefix to cover. */
static void abridge(const struct proposal *whole, struct proposal *brief)
{
    brief->id = cut_short(whole->id);
    brief->name = cut_short(whole->name);
    brief->agent = cut_short(whole->agent);
    if (whole->code.size <= SLOW_SIZE)
        buffer_add(&brief->code, whole->code.data, whole->code.size);
}

static bool describe(void *context, void *answer, struct error *error)
{
    struct arrival *arrival = context;
    struct description *description = answer;
    if (arrival->abandoned)
        return true;
    bool is_unparsed = arrival->request.unparsed.size > 0;
    bool is_sound = !is_unparsed ||
                    (request_parse(&arrival->request, error) && prepare(arrival, error));
    if (!is_sound || !describe_request(arrival->gate, arrival, &description->proposed, error))
        description->refusal = text_copy(error->text);
    if (is_unparsed)
        abridge(&arrival->request.proposal, &description->parsed);
    return true;
}

static void on_described(void *context, void *answer, const struct error *failure)
{
    struct arrival *arrival = context;
    struct request *request = &arrival->request;
    struct description *description = answer;
    struct error error;
    if (!failure && request->unparsed.size > 0) {
        proposal_free(&request->proposal);
        request->proposal = take(description->parsed);
    }
    if (arrival->abandoned)
        refusals_add(arrival->gate, request, "its sender left before it was queued");
    else if (failure || description->refusal)
        refusals_add(arrival->gate, request, failure ? failure->text : description->refusal);
    else if (!enter_once(arrival, &description->proposed, &error))
        refusals_add(arrival->gate, request, error.text);
    remove_arrival(arrival);
}

static void advance(struct intake *intake);

static bool sweep_drafts(void *context, UNUSED void *answer, struct error *error)
{
    const struct gate *gate = context;
    return blobs_sweep_drafts(gate->blobs, error);
}

/* What a failure leaves goes when the gate next starts. */
static void on_swept(UNUSED void *context, UNUSED void *answer, UNUSED const struct error *failure)
{
}

static void on_described_slowly(void *context, void *answer, const struct error *failure)
{
    static const struct task_type sweeping = {&no_answer, sweep_drafts, on_swept};
    struct intake *intake = ((struct arrival *)context)->gate->intake;
    intake->tasks--;
    if (failure)
        gate_task(intake->gate, &sweeping, intake->gate);
    on_described(context, answer, failure);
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
    static const struct task_type quick = {&description_schema, describe, on_described};
    static const struct task_type slow = {&description_schema, describe, on_described_slowly};
    arrival->started = true;
    if (arrival->request.kind != REQUEST_PROPOSE) {
        wait_or_withdraw(intake->gate, &arrival->request);
        remove_arrival(arrival);
    } else if (is_slow(&arrival->request)) {
        intake->tasks++;
        arrival->task = gate_task(intake->gate, &slow, arrival);
    } else {
        gate_task_now(&quick, arrival);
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
    struct gate *gate = arrival->gate;
    const struct request *request = &arrival->request;
    struct error unknown;
    if (!check_room(gate, error) && !queue_find(gate, request->proposal.id ?: "", &unknown))
        return false; /* an id that is sent again takes no room */
    if (is_slow(request) && gate->intake->arrival_count > ARRIVAL_LIMIT)
        return error_set(error, "the gate is busy with %d large proposals; try again shortly",
                         ARRIVAL_LIMIT);
    return request->unparsed.size > 0 || prepare(arrival, error);
}

/* The sender learns the id. Nobody else hears of it, and nothing is stored. */
static bool defer(struct arrival *arrival, struct error *error)
{
    struct request *request = &arrival->request;
    if (request->proposal.id || request->inputs >= 0)
        return error_set(error, "a deferred proposal has neither inputs nor an id of its own");
    if (!check_proposal(arrival, error) ||
        !(request->proposal.id = unused_id(arrival->gate, error)))
        return false;
    caller_finish(request->caller,
                  &(struct result){.id = request->proposal.id, .report.exit_code = -1}, -1);
    struct deferral deferral = {.proposal = request->proposal,
                                .choice = arrival->choice,
                                .named = arrival->named,
                                .uid = request->uid};
    deferred_add(&arrival->gate->intake->deferred, deferral, clock_steady());
    request->proposal = (struct proposal){0};
    return true;
}

/*
 * A claim becomes the proposal that its sender deferred. Any other question from that sender shows
 * that the agent went on without the claim, so the proposal is dropped. Returns false for that.
 */
static bool resolve_deferred(struct arrival *arrival)
{
    struct request *request = &arrival->request;
    struct deferred *deferred = &arrival->gate->intake->deferred;
    struct deferral *deferral = deferred_find(deferred, request->proposal.id, clock_steady());
    if (!deferral || deferral->uid != request->uid)
        return true;
    bool is_claim = request->kind == REQUEST_WAIT && request->claims;
    if (is_claim) {
        request_free(request);
        request->proposal = take(deferral->proposal);
        request->kind = REQUEST_PROPOSE;
        arrival->choice = deferral->choice;
        arrival->named = deferral->named;
    }
    deferred_remove(deferred, deferral);
    return is_claim;
}

/* Returns whether the request goes on to its turn. If not, it has been answered. */
static bool admit(struct arrival *arrival)
{
    const struct request *request = &arrival->request;
    struct error error;
    if (request->kind == REQUEST_WAIT || request->kind == REQUEST_WITHDRAW) {
        if (resolve_deferred(arrival))
            return true;
        caller_refuse(request->caller, "nothing ran: the agent never started that command, so "
                                       "another hook or its own permissions may have refused it");
        return false;
    }
    bool is_sound = (request->kind == REQUEST_DEFER ? defer : check_proposal)(arrival, &error);
    if (!is_sound)
        refusals_add(arrival->gate, request, error.text);
    return is_sound && request->kind == REQUEST_PROPOSE;
}

void intake_request(void *context, struct request *request)
{
    struct gate *gate = context;
    if (request->malformed) {
        refusals_add(gate, request, request->malformed);
        return;
    }
    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){.gate = gate, .request = *request};
    arrival->request.proposal = take(request->proposal);
    arrival->request.unparsed = take(request->unparsed);
    arrival->request.inputs = take_fd(&request->inputs);
    TAILQ_INSERT_TAIL(&gate->intake->arrivals, arrival, link);
    gate->intake->arrival_count++;
    if (!admit(arrival))
        remove_arrival(arrival);
    else if (!must_wait(gate->intake, arrival))
        begin(gate->intake, arrival);
}

void intake_gone(void *context, struct caller *caller)
{
    struct gate *gate = context;
    struct arrival *arrival;
    TAILQ_FOREACH (arrival, &gate->intake->arrivals, link) {
        if (arrival->request.caller == caller) {
            arrival->request.caller = NULL;
            arrival->abandoned = needs_its_caller(&arrival->request);
            if (arrival->abandoned && arrival->task)
                kill(arrival->task, SIGKILL); /* before it stores what no record will name */
            return;
        }
    }
    waiters_drop(gate, caller);
}
