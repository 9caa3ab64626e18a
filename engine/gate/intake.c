/*
 * Requests from the pipe. They are taken in order, except that a large proposal is described in a
 * task and holds up only later requests about the same id.
 */
#include "engine/gate/core.h"

#include <errno.h>

#include "engine/base/hash.h"
#include "engine/sandbox/egress.h"

enum { ID_DIGITS = 8, TASK_LIMIT = 2, ARRIVAL_LIMIT = 256 };

struct intake {
    struct gate *gate;
    TAILQ_HEAD(, arrival) arrivals;
    size_t arrival_count;
    size_t tasks;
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
    proposal_free(&arrival->request.proposal);
    fd_close(&arrival->request.inputs);
    free(arrival);
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    while (!TAILQ_EMPTY(&intake->arrivals))
        remove_arrival(TAILQ_FIRST(&intake->arrivals));
    free(intake);
}

static struct waiter waiter_for(const struct request *request, bool is_owner)
{
    return (struct waiter){request->caller, request->uid, is_owner && !request->detached,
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
        error_format(error, "there is no proposal \"%s\" of yours", id);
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
        decide_by_policy(entry, &request->proposal.code);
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

static bool describe(void *context, void *proposed, struct error *error)
{
    const struct arrival *arrival = context;
    return describe_request(arrival->gate, arrival, proposed, error);
}

static void on_described(void *context, void *proposed, const struct error *failure)
{
    struct arrival *arrival = context;
    struct error error;
    if (failure)
        refusals_add(arrival->gate, &arrival->request, failure->text);
    else if (arrival->abandoned)
        refusals_add(arrival->gate, &arrival->request, "its sender left before it was queued");
    else if (!enter_once(arrival, proposed, &error))
        refusals_add(arrival->gate, &arrival->request, error.text);
    remove_arrival(arrival);
}

static void advance(struct intake *intake);

static void on_described_slowly(void *context, void *proposed, const struct error *failure)
{
    struct intake *intake = ((struct arrival *)context)->gate->intake;
    intake->tasks--;
    on_described(context, proposed, failure);
    advance(intake);
}

static bool is_slow(const struct request *request)
{
    return request->inputs >= 0 ||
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
    static const struct task_type quick = {&proposed_schema, describe, on_described};
    static const struct task_type slow = {&proposed_schema, describe, on_described_slowly};
    arrival->started = true;
    if (arrival->request.kind != REQUEST_PROPOSE) {
        wait_or_withdraw(intake->gate, &arrival->request);
        remove_arrival(arrival);
    } else if (is_slow(&arrival->request)) {
        intake->tasks++;
        gate_task(intake->gate, &slow, arrival);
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

static bool check_proposal(struct gate *gate, struct request *request,
                           struct language_choice *choice, struct error *error)
{
    struct error unknown;
    if (!check_room(gate, error) && !queue_find(gate, request->proposal.id ?: "", &unknown))
        return false; /* an id that is sent again takes no room */
    if (is_slow(request) && gate->intake->arrival_count >= ARRIVAL_LIMIT)
        return error_set(error, "the gate is busy with %d large proposals; try again shortly",
                         ARRIVAL_LIMIT);
    if (!proposal_prepare(&request->proposal, choice, error))
        return false;
    list_each (host, &request->proposal.hosts) {
        if (!egress_check_grant(*host, error))
            return error_wrap(error, "\"hosts\"");
    }
    return true;
}

void intake_request(void *context, struct request *request)
{
    struct gate *gate = context;
    struct language_choice choice = {0};
    struct error error;
    bool named = request->proposal.name && *request->proposal.name;
    if (request->malformed ||
        (request->kind == REQUEST_PROPOSE && !check_proposal(gate, request, &choice, &error))) {
        refusals_add(gate, request, request->malformed ?: error.text);
        return;
    }
    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){
        .gate = gate, .request = *request, .choice = choice, .named = named};
    arrival->request.proposal = take(request->proposal);
    arrival->request.inputs = take_fd(&request->inputs);
    TAILQ_INSERT_TAIL(&gate->intake->arrivals, arrival, link);
    gate->intake->arrival_count++;
    if (!must_wait(gate->intake, arrival))
        begin(gate->intake, arrival);
}

void intake_gone(void *context, struct caller *caller)
{
    struct gate *gate = context;
    struct arrival *arrival;
    TAILQ_FOREACH (arrival, &gate->intake->arrivals, link) {
        if (arrival->request.caller == caller) {
            arrival->request.caller = NULL;
            arrival->abandoned = !arrival->request.detached;
            return;
        }
    }
    waiters_drop(gate, caller);
}
