/*
 * Random edits on both sides of a draft, with keeps, discards and undos. Its process is killed
 * between requests, and crashes or meets a full disk at a random one of its calls.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/message.h"
#include "engine/workspace/node.h"
#include "tests/unit/drafting.h"
#include "tests/unit/faults.h"

#define FAULT_VARIABLE "DRAFT_FAULT"

enum { SEEDS = 8, MOVES = 120, MOST_CALLS = 150, FULL_FOR = 4 };

/* The variable is c for a crash or f for a full disk, and when; or n for a disk that is like NFS.
 */
static int choose_fault(UNUSED void *context, const struct fault_call *call)
{
    const char *fault = getenv(FAULT_VARIABLE);
    if (!fault)
        return 0;
    long at = strtol(fault + 1, NULL, 10);
    if (*fault == 'n')
        return text_equal(call->name, "renameat2") && call->last_argument ? EINVAL : 0;
    if (call->count < at || call->count >= at + FULL_FOR)
        return 0;
    bool needs_room = text_equal(call->name, "write") || text_equal(call->name, "mkdirat") ||
                      text_equal(call->name, "symlinkat");
    return *fault == 'c' ? FAULT_CRASH : needs_room ? ENOSPC : 0;
}

/* Or it would pass for one of the deaths that are meant. */
static void on_bug(int signal)
{
    static const struct error aborted = {.text = "it got SIGABRT"};
    static const struct error faulted = {.text = "it got SIGSEGV"};
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): a short text is one sendmsg. */
    message_send_failure(CONFINE_PARENT_FD, signal == SIGABRT ? &aborted : &faulted);
    _exit(EXIT_BROKEN);
}

struct game {
    struct drafting d;
    uint64_t seed;
    int last_value;
    int last_set;
    struct strings waiting;
};

static void game_free(struct game *game)
{
    drafting_free(&game->d);
    strings_free(&game->waiting);
}

static int pick(struct game *game, size_t bound)
{
    return (int)random_below(&game->seed, bound);
}

static void restart(struct game *game)
{
    OWNED_MEMORY char *fault = text_format("%c%d", "ccffn"[pick(game, 5)], pick(game, MOST_CALLS));
    setenv(FAULT_VARIABLE, fault, true);
    game->d.setup.waiting = game->waiting;
    drafting_open(&game->d);
}

/* Faults have their own numbers, so that when one comes does not change the moves. */
static void insist(struct game *game, struct draft_request request)
{
    uint64_t moves = game->seed;
    for (int tries = 0; !game->d.draft || !drafting_try(&game->d, request) || game->d.reply.refusal;
         tries++) {
        const char *why = game->d.reply.refusal ?: game->d.failure.text;
        if (tries == 100 || (game->d.draft && !strstr(why, "died") && !strstr(why, "No space")))
            stop_test("the request", why);
        if (!game->d.draft || !draft_process(game->d.draft))
            restart(game);
    }
    game->seed = moves;
}

static void follow(struct game *game)
{
    insist(game, (struct draft_request){DRAFT_FOLLOW});
}

/* Returns the set's number, or 0 if there are no changes. */
static int collect(struct game *game)
{
    OWNED_MEMORY char *id = text_format("%d", ++game->last_set);
    insist(game, (struct draft_request){DRAFT_COLLECT, id, id});
    if (game->d.reply.stored == 0)
        return 0;
    strings_add(&game->waiting, id);
    return game->last_set;
}

/* Now and then it is a new process that is told. */
static void settle(struct game *game, const char *id)
{
    size_t at = 0;
    while (!text_equal(game->waiting.items[at], id))
        at++;
    OWNED_MEMORY char *settled = game->waiting.items[at];
    if (pick(game, 8) == 0)
        restart(game);
    insist(game, (struct draft_request){DRAFT_SETTLE, settled});
    list_remove(&game->waiting, at);
    follow(game);
}

static bool keep(struct game *game, const char *id, const struct strings *chosen)
{
    struct error error;
    struct project *project = &game->d.project;
    schema_free(&applied_schema, &project->applied);
    assert_works(workspace_refresh(project->workspace, &error));
    assert_works(held_keep(project->held, id, chosen, &project->applied, &error));
    return project->applied.conflicts.count == 0;
}

static void discard(struct game *game, const char *id)
{
    struct error error;
    assert_works(held_discard(game->d.project.held, id, &error));
}

static bool undo(struct game *game, const char *id)
{
    struct error error;
    struct project *project = &game->d.project;
    schema_free(&applied_schema, &project->applied);
    assert_works(held_undo(project->held, id, &project->applied, &error));
    return project->applied.conflicts.count == 0;
}

static int open_side(const struct game *game, bool in_draft)
{
    return open(in_draft ? game->d.files : game->d.project.work.path, O_RDONLY | O_CLOEXEC);
}

/* A value is 0 for nothing. All have one size, so only their bytes tell them apart. */
static bool is_link(int value)
{
    return value % 5 == 0;
}

static mode_t mode_of(int value)
{
    return value % 3 == 0 ? 0755 : 0644;
}

static void put_value(struct game *game, int top, const char *path, int value)
{
    struct error error;
    OWNED_MEMORY char *text = text_format("v%05d", value);
    OWNED_NODE(node);
    bool in_place = pick(game, 2);
    assert_works(node_find(top, path, &node, &error));
    if (node.folder < 0)
        return;
    if (!(in_place && value && !is_link(value) && tree_node_type(&node) == FILE_REGULAR))
        assert_works(folder_remove(node.folder, node.name, &error));
    if (value && is_link(value)) {
        assert_int_equal(symlinkat(text, node.folder, node.name), 0);
    } else if (value) {
        OWNED_FD int file = openat(node.folder, node.name, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        assert_works(fd_write_all(file, text, strlen(text), &error));
        assert_int_equal(fchmod(file, mode_of(value)), 0);
    }
}

static int get_value(int top, const char *path)
{
    struct error error;
    OWNED_BUFFER struct buffer text = {0};
    OWNED_NODE(node);
    assert_works(node_find(top, path, &node, &error));
    OWNED_MEMORY char *target = node_target(&node);
    if (tree_node_type(&node) == FILE_REGULAR)
        assert_works(file_read(node.folder, node.name, 9, &text, &error));
    else if (!target)
        return 0;
    int value = (int)strtol((target ?: buffer_text(&text)) + 1, NULL, 10);
    assert_true(target ? is_link(value) : (node.status.st_mode & ALLPERMS) == mode_of(value));
    return value;
}

static const char *const paths[] = {"a", "b", "c", "d/a", "d/b", "d/e/a"};

enum { PATHS = COUNT_OF(paths) };

struct model_set {
    enum held_state state;
    bool has[PATHS];
    bool waits[PATHS]; /* as a step that later sets begin from */
    bool is_doomed[PATHS];
    int before[PATHS];
    int after[PATHS];
};

struct model {
    int workspace[PATHS];
    int draft[PATHS];
    int base[PATHS];
    struct model_set sets[MOVES + 1]; /* by number */
};

static const struct model_set *last_step(const struct model *model, int path)
{
    for (int number = MOVES; number > 0; number--) {
        if (model->sets[number].waits[path])
            return &model->sets[number];
    }
    return NULL;
}

static int tip(const struct model *model, int path)
{
    const struct model_set *step = last_step(model, path);
    return step ? step->after[path] : model->base[path];
}

static void model_follow(struct model *model)
{
    for (int path = 0; path < PATHS; path++) {
        if (model->draft[path] == model->base[path] && !last_step(model, path))
            model->draft[path] = model->workspace[path];
        if (model->draft[path] == model->workspace[path])
            model->base[path] = model->workspace[path];
    }
}

static void model_settle(struct model *model, struct model_set *set)
{
    model_follow(model);
    for (int path = 0; path < PATHS; path++) {
        bool goes = last_step(model, path) == set && model->draft[path] == set->after[path];
        set->waits[path] = false;
        if (goes)
            model->draft[path] = last_step(model, path) ? tip(model, path) : model->workspace[path];
    }
}

static void edit(struct game *game, int *values, bool in_draft)
{
    OWNED_FD int top = open_side(game, in_draft);
    for (int path = 0; path < PATHS; path++) {
        if (pick(game, 4) > 0)
            continue;
        int kind = pick(game, 6);
        /* The same bytes again are no change. */
        values[path] = kind == 0 ? 0 : kind == 1 && in_draft ? values[path] : ++game->last_value;
        put_value(game, top, paths[path], values[path]);
    }
}

static void play_collect(struct game *game, struct model *model)
{
    int number = collect(game);
    struct model_set set = {HELD_WAITING};
    int64_t count = 0;
    for (int path = 0; path < PATHS; path++) {
        bool has_step = last_step(model, path);
        set.has[path] = set.waits[path] = model->draft[path] != tip(model, path);
        set.before[path] = has_step ? tip(model, path) : model->workspace[path];
        set.after[path] = model->draft[path];
        set.is_doomed[path] = !has_step && model->workspace[path] != model->base[path];
        count += set.has[path];
    }
    assert_int_equal(game->d.reply.stored, count);
    if (number)
        model->sets[number] = set;
}

static void play_keep(struct game *game, struct model *model, const char *id)
{
    struct model_set *set = &model->sets[strtol(id, NULL, 10)];
    OWNED_STRINGS struct strings chosen = {0};
    bool is_partial = pick(game, 2);
    bool conflicts = false;
    for (int path = 0; path < PATHS; path++) {
        if (!set->has[path] || (is_partial && chosen.count > 0 && pick(game, 2)))
            continue;
        strings_add(&chosen, paths[path]);
        conflicts |= set->is_doomed[path] || model->workspace[path] != set->before[path];
    }
    assert_int_equal(keep(game, id, is_partial ? &chosen : NULL), !conflicts);
    if (conflicts)
        return;
    set->state = HELD_KEPT;
    for (int path = 0; path < PATHS; path++) {
        set->has[path] = strings_contain(&chosen, paths[path]);
        if (set->has[path])
            model->workspace[path] = set->after[path];
        if (set->has[path] && set->waits[path])
            model->base[path] = set->after[path];
        for (struct model_set *earlier = model->sets; set->has[path] && set->waits[path]; earlier++)
            earlier->waits[path] = false;
    }
    model_settle(model, set);
    settle(game, id);
}

static void play_undo(struct game *game, struct model *model)
{
    int number = game->last_set;
    while (number > 0 && (model->sets[number].state != HELD_KEPT || pick(game, 3) == 0))
        number--;
    struct model_set *set = &model->sets[number];
    OWNED_MEMORY char *id = text_format("%d", number);
    bool conflicts = false;
    for (int path = 0; path < PATHS; path++)
        conflicts |= set->has[path] && model->workspace[path] != set->after[path];
    if (number > 0)
        assert_int_equal(undo(game, id), !conflicts);
    for (int path = 0; !conflicts && path < PATHS; path++) {
        if (set->has[path])
            model->workspace[path] = set->before[path];
        set->state = HELD_UNDONE;
    }
}

static void play(struct game *game, struct model *model)
{
    int move = pick(game, 12);
    size_t which = pick(game, 2) ? 0 : pick(game, game->waiting.count + 1);
    OWNED_MEMORY char *id = which < game->waiting.count ? text_copy(game->waiting.items[which])
                                                        : NULL;
    if (pick(game, 10) == 0)
        draft_close(take(game->d.draft));
    if (move < 3) {
        edit(game, model->draft, true);
    } else if (move < 4) {
        edit(game, model->workspace, false);
    } else if (move < 7) {
        play_collect(game, model);
    } else if (move < 9 && id) {
        play_keep(game, model, id);
    } else if (move < 11 && id) {
        discard(game, id);
        model_settle(model, &model->sets[strtol(id, NULL, 10)]);
        settle(game, id);
    } else {
        play_undo(game, model);
    }
}

static void check(struct game *game, const struct model *model)
{
    OWNED_FD int draft = open_side(game, true);
    int64_t unkept = 0;
    int64_t unheld = 0;
    for (int path = 0; path < PATHS; path++) {
        assert_int_equal(get_value(draft, paths[path]), model->draft[path]);
        assert_int_equal(get_value(game->d.project.work.fd, paths[path]), model->workspace[path]);
        unkept += model->draft[path] != model->base[path];
        unheld += model->draft[path] != tip(model, path);
    }
    assert_int_equal(game->d.reply.unkept, unkept);
    assert_int_equal(game->d.reply.unheld, unheld);
}

/* DRAFT_SEEDS=N tries more. */
static uint64_t seed_count(void)
{
    const char *count = getenv("DRAFT_SEEDS");
    return count ? strtoul(count, NULL, 10) : SEEDS;
}

static void files_do_as_the_model_does(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= seed_count(); seed++) {
        OWNED(game_free) struct game game = {drafting_new("d/e/"), seed};
        OWNED_MEMORY struct model *model = NEW(struct model);
        edit(&game, model->workspace, false);
        for (int move = 0; move < MOVES; move++) {
            follow(&game);
            model_follow(model);
            check(&game, model);
            play(&game, model);
        }
    }
}

static char *random_path(struct game *game)
{
    char *path = text_format("%c/%c/%c", "ab"[pick(game, 2)], "ab"[pick(game, 2)],
                             "ab"[pick(game, 2)]);
    path[1 + 2 * pick(game, 3)] = '\0';
    return path;
}

/* No link leads anywhere, so these calls stay in their tree. Many fail, which does no harm. */
static void reshape(struct game *game, bool in_draft)
{
    struct error error;
    OWNED_FD int top = open_side(game, in_draft);
    for (int left = pick(game, 4); left >= 0; left--) {
        OWNED_MEMORY char *path = random_path(game);
        OWNED_MEMORY char *other = random_path(game);
        int kind = pick(game, 8);
        if (kind < 3)
            put_value(game, top, path, kind ? ++game->last_value : 0);
        else if (kind < 6)
            close(folder_ensure(top, path, kind == 3 ? 0700 : 0755, &error));
        else
            renameat(top, path, top, other);
    }
}

static void assert_alike(struct game *game)
{
    follow(game);
    assert_string_equal(drafting_tree(&game->d), project_tree(&game->d.project));
    assert_int_equal(game->d.reply.unkept, 0);
    assert_int_equal(game->d.reply.unheld, 0);
}

static enum tree_step note_value(void *values, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    int value = get_value(node->folder, node->name);
    if (value)
        strings_add_owned(values, text_format("%s=%d", node->path, value));
    return TREE_CONTINUE;
}

static struct strings list_values(const struct game *game, bool in_draft)
{
    struct error error;
    struct strings values = {0};
    OWNED_FD int top = open_side(game, in_draft);
    assert_works(tree_walk(top, note_value, NULL, &values, &error));
    return values;
}

/* Whatever was written on one side since it was `before` must be in `now`. */
static void assert_none_lost(const struct strings *before, const struct strings *written,
                             const struct strings *now)
{
    list_each (value, written)
        assert_true(strings_contain(before, *value) || strings_contain(now, *value));
}

static void reshape_both(struct game *game)
{
    OWNED_STRINGS struct strings before = list_values(game, true);
    reshape(game, true);
    OWNED_STRINGS struct strings ours = list_values(game, true);
    draft_close(take(game->d.draft));
    reshape(game, false);
    OWNED_STRINGS struct strings theirs = list_values(game, false);
    follow(game);
    OWNED_STRINGS struct strings draft = list_values(game, true);
    assert_none_lost(&before, &ours, &draft);
    OWNED_MEMORY char *id = collect(game) ? text_format("%d", game->last_set) : NULL;
    if (id && !keep(game, id, NULL))
        discard(game, id);
    if (id)
        settle(game, id);
    OWNED_STRINGS struct strings workspace = list_values(game, false);
    assert_none_lost(&before, &theirs, &workspace);
}

/* Up to three sets wait. The first few are kept, and the rest discarded from the last on. */
static void reshape_in_steps(struct game *game)
{
    OWNED_STRINGS struct strings trees = {0};
    strings_add(&trees, drafting_tree(&game->d));
    for (int left = pick(game, 3); left >= 0; left--) {
        reshape(game, true);
        OWNED_MEMORY char *tree = text_copy(drafting_tree(&game->d));
        if (collect(game))
            strings_add(&trees, tree);
    }
    size_t kept = pick(game, trees.count);
    OWNED_MEMORY char *id = NULL;
    for (size_t i = 1; i <= kept; i++) {
        text_replace(&id, game->waiting.items[0]);
        assert_true(keep(game, id, NULL));
        assert_string_equal(project_tree(&game->d.project), trees.items[i]);
        settle(game, id);
    }
    while (game->waiting.count > 0) {
        assert_string_equal(drafting_tree(&game->d), trees.items[kept + game->waiting.count]);
        discard(game, game->waiting.items[game->waiting.count - 1]);
        settle(game, game->waiting.items[game->waiting.count - 1]);
    }
    if (id && pick(game, 3) == 0)
        assert_true(undo(game, id));
}

static void trees_of_any_shape_end_up_alike(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= seed_count(); seed++) {
        OWNED(game_free) struct game game = {drafting_new("a/a/; b/"), seed};
        for (int move = 0; move < MOVES / 3; move++) {
            assert_alike(&game);
            int kind = pick(&game, 6);
            if (kind == 0) {
                reshape(&game, false);
            } else if (kind == 1) {
                reshape(&game, true);
                insist(&game, (struct draft_request){DRAFT_CLEAN});
            } else {
                (kind < 4 ? reshape_both : reshape_in_steps)(&game);
            }
        }
    }
}

int main(UNUSED int argc, char **argv)
{
    if (text_equal(argv[0], DRAFT_PROCESS)) {
        signal(SIGSEGV, on_bug);
        signal(SIGABRT, on_bug);
        begin_faults(choose_fault, NULL);
        return draft_main();
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_do_as_the_model_does),
        cmocka_unit_test(trees_of_any_shape_end_up_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
