/* What the files of the gate share. Nothing outside engine/gate includes this. */
#pragma once

#include <sys/queue.h>

#include "engine/audit/audit.h"
#include "engine/base/map.h"
#include "engine/base/task.h"
#include "engine/gate/gate.h"
#include "engine/gate/session.h"
#include "engine/sandbox/runner.h"
#include "engine/workspace/layering.h"

/* Work on more bytes than this goes to a task, so that the loop stays quick. */
enum { SLOW_SIZE = 64 << 10 };

/* A proposer that waits on an entry. */
struct waiter {
    struct caller *caller;
    int64_t uid;
    bool is_owner; /* its leaving withdraws the proposal */
    bool once;     /* it wants the present state only */
    bool wants_files;
    int told; /* the last status that it heard, or -1 */
};

struct refusal {
    char *id;
    int64_t uid;
    char *reason;
    bool was_told; /* its sender had a way to hear */
};

struct refusals {
    struct refusal *items;
    size_t count;
};

/* Where an operator's answer goes. The operator may have left by then. */
struct ticket {
    int64_t operator_serial; /* 0 for none */
    int64_t tag;
};

/* A proposal in the queue or the recent past. */
struct entry {
    struct gate *gate;
    struct row row;
    struct story *story; /* NULL while it rests in the log; queue_find brings it back */
    bool named;
    bool seen; /* by an operator */
    int holds; /* tasks that point here, and may outlast its end */
    struct {
        struct waiter *items;
        size_t count;
    } waiters;
    bool packing; /* its kept files, for the waiters that want them */

    struct execution *execution; /* from approval until its outcome is logged */
    struct ticket ticket;        /* of the operator whose keep or undo is under way */

    bool dropping; /* its discarded files are yet to be removed */
    bool to_visit;
    bool is_news;
    bool is_past;
    TAILQ_ENTRY(entry) link;
    TAILQ_ENTRY(entry) news_link;
    TAILQ_ENTRY(entry) work_link; /* in gate.to_run or gate.to_apply */
};

TAILQ_HEAD(entries, entry);

struct gate {
    struct loop *loop;
    const struct settings *settings;
    struct profile profile;
    struct gate_events events;
    char *state_path;
    char *inbox_path;
    int state_folder;
    int lock;
    bool own_engine;
    struct actor starter; /* who set the policy */
    int64_t started_at;

    struct audit *audit;
    struct blobs *blobs;
    struct rules *rules;
    struct workspace *workspace;
    struct held *held;
    struct layering *layering;
    struct runner *runner;
    struct inbox *inbox;
    struct intake *intake;
    struct operators *operators;

    struct entries entries; /* in order of arrival */
    struct map by_id;
    size_t entry_count;
    size_t past_count;
    struct entries to_visit;
    struct entries to_run;
    struct entries to_apply;
    int64_t running;
    bool applying;
    struct refusals refusals;
    struct standings standing;
    struct sessions sessions;
    struct strings seen_files; /* hashes of files that an operator has looked over and kept */

    int64_t last_written_at;
    bool promised; /* a record was written that must be on disk before anyone hears of it */
    struct timer *commit_timer;
    struct timer *sync_timer;
    struct timer *checkpoint_timer;
    struct timer *expiry_timer;
    bool checkpoint_due;
    bool expiry_due;

    size_t tasks;
    int64_t busy_since; /* when `tasks` last left 0 */
    bool stopping;
    bool broken;
    struct error failure;
};

/* gate.c */
/* Failure is closed: with no log, nothing more happens. */
void gate_break(struct gate *gate, const struct error *error);
void gate_notice(struct gate *gate, const char *format, ...) PRINTF_LIKE(2);
void gate_check_stopped(struct gate *gate);
/* The gate or one of its policies, with whoever started it behind it. Borrows `by`. */
struct actor gate_actor(const struct gate *gate, const char *by);
/* May this uid wait for, or withdraw, what `owner` sent? */
bool gate_may_ask(const struct gate *gate, int64_t asker, int64_t owner);
const char *gate_interpreter(const struct gate *gate, enum language language, struct error *error);

/* tasks.c */
/* As task_start, but a stopping gate waits for it, and `done` comes whatever happens. */
pid_t gate_task(struct gate *gate, const struct task_type *type, void *context);
/* The same work done here and now, for when there is little of it. */
void gate_task_now(const struct task_type *type, void *context);
extern const struct schema no_answer;
/* workspace_await, which a stopping gate waits for. */
void gate_refresh(struct gate *gate, refresh_handler *handler, void *context);

/* actor.c. These replace what the actor held. */
void actor_from_process(struct actor *actor, uid_t uid, pid_t process);
void actor_set(struct actor *actor, const char *by, const struct actor *behind);
void remark_set(struct remark *remark, const struct actor *actor, const char *message);

/* journal.c: every change of state is a record first. Failure breaks the gate. */
void journal_open(struct gate *gate);
void journal_close(struct gate *gate);
/* Takes the body. */
bool journal_write(struct gate *gate, const char *event, const char *id, const char *status,
                   json_t *body);
/* Logs an event whose part of the story has been filled, and moves the story on. */
bool journal_event(struct entry *entry, enum event event);
/* At the next commit, the entry's waiters are told how it stands and it is settled. */
void journal_visit(struct entry *entry);
/* Syncs, unless all that must be on disk already is. */
bool journal_keep_promises(struct gate *gate);
/* Syncs, and only then tells, runs and applies. Happens by itself at the end of a loop turn. */
bool journal_commit(struct gate *gate);

/* queue.c */
struct entry *queue_add(struct gate *gate, struct story *story);
/* With its story. Fails with ENOENT if the id is unused. */
struct entry *queue_find(struct gate *gate, const char *id, struct error *error);
/* The same, also by the start of a listed id. */
struct entry *queue_find_short(struct gate *gate, const char *id, struct error *error);
/* A copy of the story from the log, which leaves the queue alone. */
bool queue_read_story(struct gate *gate, const char *id, struct story *story, struct error *error);
void queue_update_row(struct entry *entry);
/* Lets go of what a finished entry no longer needs. It may be freed. */
void queue_settle(struct entry *entry);
void queue_clear(struct gate *gate);

/* waiters.c */
void waiters_add(struct entry *entry, struct waiter waiter);
void waiters_tell(struct entry *entry);
void waiters_drop(struct gate *gate, struct caller *caller);
void waiters_refuse_all(struct gate *gate, const char *reason);

/* refusals.c */
/* Logs it, and ends the request's caller. */
void refusals_add(struct gate *gate, const struct request *request, const char *reason);
/* The last one of this id that the uid may know of, or NULL. */
const struct refusal *refusals_find(const struct gate *gate, const char *id, int64_t asker);
/* Those of this id, or with NULL all. */
void refusals_forget(struct gate *gate, const char *id);

/* intake.c */
struct arrival {
    struct gate *gate;
    struct request request;
    struct language_choice choice;
    bool named;
    bool started;
    bool abandoned;
    pid_t task; /* that describes it, or 0 */
    TAILQ_ENTRY(arrival) link;
};

struct intake *intake_new(struct gate *gate);
void intake_free(struct intake *intake);
void intake_request(void *gate, struct request *request);
void intake_gone(void *gate, struct caller *caller);

/* describe.c: slow on large input */
bool describe_request(struct gate *gate, const struct arrival *arrival, struct proposed *proposed,
                      struct error *error);
/* Stores, scans and digests a script for this proposal. */
bool describe_version(struct gate *gate, const struct proposed *proposed, const struct buffer *code,
                      struct version *version, struct error *error);

/* decide.c */
void decide_by_policy(struct entry *entry, const struct buffer *code);
bool decide_approve(struct entry *entry, const struct actor *actor, const struct order *order,
                    struct error *error);
/* Rejects, withdraws or expires. */
bool decide_against(struct entry *entry, enum event event, const struct actor *actor,
                    const char *message, struct error *error);
/* Withdraws it or, if it runs, stops it. */
bool decide_withdraw(struct entry *entry, int64_t uid, const char *message, struct error *error);
void decide_fail(struct entry *entry, const char *message);
bool decide_check_workspace(const struct entry *entry, struct error *error);
bool decide_check_digest(const struct entry *entry, const char *digest, struct error *error);
void decide_expire(void *gate);

/* edit.c: answers the ticket itself, unless it fails */
bool edit_begin(struct entry *entry, const struct actor *actor, struct order *order,
                struct ticket ticket, struct error *error);

/* standing.c */
bool standing_is_id(const char *id);
bool standing_restore(struct gate *gate, const char *id, struct error *error);
void standing_offers(const struct entry *entry, struct strings *offers);
bool standing_check_order(const struct entry *entry, const struct order *order,
                          struct error *error);
void standing_add_from(struct entry *entry, const struct actor *actor, const struct order *order);
bool standing_revoke(struct gate *gate, const char *id, const struct actor *actor,
                     struct error *error);
/* Ends those that last only as long as a gate. */
void standing_end_unsaved(struct gate *gate);

/* execution.c */
void execution_queue(struct entry *entry);
/* Was there one to start? */
bool execution_start_next(struct gate *gate);
bool execution_cancel(struct entry *entry, const struct actor *actor, const char *message,
                      struct error *error);
/* What it has printed so far. */
const struct buffer *execution_output(const struct execution *execution, enum stream stream);
void execution_free(struct execution *execution);

/* review.c: the second look. Keep and undo answer the ticket themselves, unless they fail. */
void review_by_policy(struct entry *entry);
bool review_keep(struct entry *entry, const struct actor *actor, const struct strings *paths,
                 struct ticket ticket, struct error *error);
bool review_discard(struct entry *entry, const struct actor *actor, const char *message,
                    struct error *error);
bool review_undo(struct entry *entry, const struct actor *actor, struct ticket ticket,
                 struct error *error);
/* Queues the keep or undo that the entry's last record announced. */
void review_queue(struct entry *entry);
/* Was there one to apply? */
bool review_apply_next(struct gate *gate);

/* setup.c: opens the parts, in order; gate_close frees whatever was opened */
bool setup_parts(struct gate *gate, int console, struct error *error);

/* recover.c */
bool recover_queue(struct gate *gate, struct error *error);

/* upkeep.c */
/* Answers the ticket itself, unless it fails. */
bool prune_stored(struct gate *gate, int64_t before, const struct actor *actor,
                  struct ticket ticket, struct error *error);
/* Empties the scratch layer, and answers the ticket itself. */
void reset_begin(struct gate *gate, const struct actor *actor, struct ticket ticket);

/* detail.c and summary.c: for operators to read */
bool detail_of(struct entry *entry, struct detail *detail, struct error *error);
bool detail_holds_text(struct entry *entry, const char *text);
void summary_of(const struct gate *gate, struct summary *summary);

/* operators.c */
struct operators *operators_open(struct gate *gate, int console, gid_t group, struct error *error);
/* Tells those who wait for the gate to stop that it has. */
void operators_close(struct operators *operators);
/* Commits first. Takes the file, or -1. */
void operators_answer(struct gate *gate, struct ticket ticket, const struct answer *answer,
                      int file);
/* An empty answer, or with `failure` a refusal. */
void operators_conclude(struct gate *gate, struct ticket ticket, const struct error *failure);
void operators_tell(struct gate *gate, const struct news *news);
void operators_tell_summary(struct gate *gate);

/* orders.c */
struct order_call {
    struct gate *gate;
    struct order order;
    const struct actor *actor;
    struct ticket ticket;
    struct entry *entry;
    struct answer answer;
    int file;
    bool answered_later;
};

bool orders_carry_out(struct order_call *call, struct error *error);
