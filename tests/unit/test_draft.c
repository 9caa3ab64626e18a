/* Drafts, through their handle and their real process. */
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/workspace/draft/mirror.h"
#include "tests/unit/drafting.h"
#include "tests/unit/faults.h"

#define DRAFTING(entries) OWNED_DRAFTING struct drafting d = drafting_new(entries)
#define same assert_string_equal
#define outside(command) project_shell(&d.project, command)
#define inside(command) drafting_shell(&d, command)
#define ask(...) drafting_ask(&d, (struct draft_request){__VA_ARGS__})

static int64_t time_of(const char *folder, const char *path)
{
    struct stat status;
    OWNED_MEMORY char *whole = path_join(folder, path);
    assert_int_equal(lstat(whole, &status), 0);
    return status.st_mtim.tv_sec;
}

static void copies_all_but_secrets_with_their_times(UNUSED void **state)
{
    DRAFTING(".env=KEY; .git/HEAD=x; 755 run=x; 700 src/; src/a=1; link->src/a; src/id_rsa=k");
    outside("mkfifo pipe; ln .env alias; chmod u+s run");
    same(drafting_follow(&d), "link->src/a; 755 run=x; 700 src/; src/a=1");
    same(d.reply.root, d.files);
    same(d.reply.mount_point, d.project.work.path);
    assert_int_equal(time_of(d.files, "src/a"), SPELLED_TIME);
    assert_int_equal(time_of(d.files, "src"), SPELLED_TIME);
    same(drafting_collect(&d, "1"), "");
    assert_int_equal(d.reply.unkept, 0);
    assert_int_equal(held_state(d.project.held, "1"), HELD_UNKNOWN);
}

static void follows_every_kind_of_edit(UNUSED void **state)
{
    DRAFTING("a=1; b=1; c=1; d/e=1; f=1; g/h=1; m/n/o=1");
    drafting_follow(&d);
    outside("printf 2 > a; printf 2 > new; mv new b; rm c f; rm -r d; printf 2 > d; mkdir f; "
            "printf 2 > f/x; chmod 700 g; chmod 600 g/h; mv m z; ln -s a l");
    same(drafting_follow(&d),
         "a=2; b=2; d=2; f/; f/x=2; 700 g/; 600 g/h=1; l->a; z/; z/n/; z/n/o=1");
    same(drafting_collect(&d, "1"), "");
    outside("cp -a . ../copy; mv ../work ../old; mv ../copy ../work; rm -r ../work/z ../work/f");
    same(drafting_follow(&d), "a=2; b=2; d=2; 700 g/; 600 g/h=1; l->a");
}

static void keeps_discards_and_undoes(UNUSED void **state)
{
    struct error error;
    DRAFTING("a=1; b=22; d/e=333; same=1");
    drafting_follow(&d);
    inside(
        "printf 2 > a; mv b c; rm -r d; mkdir -p n/__pycache__; printf 4 > n/f; printf 1 > same; "
        "touch n/__pycache__/x; mkfifo socket");
    same(drafting_collect(&d, "1"),
         "modified a; renamed b to c; deleted d; deleted d/e; added n; added n/f");
    same(d.project.changes.items->made_by.items[0], "1");
    assert_int_equal(d.reply.unkept, 7);
    assert_int_equal(d.reply.unheld, 0);
    same(drafting_keep(&d, "1", LIST("a")), "");
    same(project_tree(&d.project), "a=2; b=22; d/; d/e=333; same=1");
    same(drafting_tree(&d), "a=2; b=22; d/; d/e=333; same=1; socket|");
    assert_contains(drafting_notes(&d), "put back as it was: b, c, d, d/e, n/f, n.");
    assert_int_equal(d.reply.unkept, 0);
    assert_works(held_undo(d.project.held, "1", &d.project.applied, &error));
    same(drafting_follow(&d), "a=1; b=22; d/; d/e=333; same=1; socket|");
    assert_int_equal(time_of(d.project.work.path, "a"), SPELLED_TIME);
    assert_true(time_of(d.files, "a") > SPELLED_TIME && time_of(d.files, "b") > SPELLED_TIME);
}

static void a_change_on_both_sides_is_a_conflict(UNUSED void **state)
{
    DRAFTING("a=1; agreed=1; d/e=1; gone=1; touched=1");
    drafting_follow(&d);
    inside("printf 2 | tee a agreed gone touched > new; rm -r d");
    ask(DRAFT_COLLECT);
    outside("printf 3 | tee a new > d/f; printf 2 > agreed; rm gone; touch touched");
    same(drafting_follow(&d), "a=2; agreed=2; gone=2; new=2; touched=2");
    assert_contains(drafting_notes(&d), "in the workspace: a, d/f, gone, new.");
    drafting_collect(&d, "1");
    same(drafting_keep(&d, "1", NULL), "a; d/f; gone; new");
    same(drafting_keep(&d, "1", LIST("touched")), "");
    same(drafting_tree(&d), "a=3; agreed=2; d/; d/e=1; d/f=3; new=3; touched=2");
    same(project_tree(&d.project), drafting_tree(&d));
    assert_int_equal(d.reply.unkept, 0);
}

static void sets_wait_in_order(UNUSED void **state)
{
    struct error error;
    DRAFTING("a=0");
    drafting_follow(&d);
    inside("printf 1 > a; mkdir d; printf 1 > d/one");
    same(drafting_collect(&d, "1"), "modified a; added d; added d/one");
    inside("printf 2 > a; rm d/one; printf 2 > d/two");
    same(drafting_collect(&d, "2"), "modified a; deleted d/one; added d/two");
    OWNED_BUFFER struct buffer before = {0};
    OWNED_FD int file = held_open_file(d.project.held, "2", "a", SIDE_BEFORE, &error);
    assert_works(fd_read_all(file, 9, &before, &error));
    same(before.data, "1");
    inside("printf 3 > a");
    same(drafting_collect(&d, "3"), "modified a");
    d.setup.waiting = *LIST("1", "2", "3");
    drafting_open(&d);
    drafting_discard(&d, "3");
    same(drafting_tree(&d), "a=2; d/; d/two=2");
    inside("printf 4 > a");
    same(drafting_keep(&d, "2", NULL), "a; d/one");
    same(drafting_keep(&d, "1", NULL), "");
    same(project_tree(&d.project), "a=1; d/; d/one=1");
    same(drafting_keep(&d, "2", NULL), "");
    same(project_tree(&d.project), "a=2; d/; d/two=2");
    same(drafting_collect(&d, "4"), "modified a");
    same(drafting_keep(&d, "4", NULL), "");
    same(project_tree(&d.project), "a=4; d/; d/two=2");
    assert_null(strstr(drafting_notes(&d), "Changed both"));
}

static void a_set_in_a_discarded_folder_can_be_kept(UNUSED void **state)
{
    DRAFTING("");
    drafting_follow(&d);
    inside("mkdir d; printf 1 > d/one");
    drafting_collect(&d, "1");
    inside("printf 2 > d/two");
    same(drafting_collect(&d, "2"), "added d/two");
    drafting_discard(&d, "1");
    same(drafting_keep(&d, "2", NULL), "");
    same(project_tree(&d.project), "d/; d/two=2");
    same(drafting_tree(&d), "d/; d/two=2");
}

static void changes_gather_with_their_authors(UNUSED void **state)
{
    struct error error;
    DRAFTING("");
    drafting_follow(&d);
    inside("printf 1 | tee a > b");
    ask(DRAFT_COLLECT, .author = "first");
    int64_t version = d.reply.version;
    ask(DRAFT_COLLECT, "all");
    assert_int_equal(d.reply.version, version);
    inside("printf 2 | tee a > c");
    ask(DRAFT_COLLECT, .author = "second");
    assert_int_not_equal(d.reply.version, version);
    assert_int_equal(d.reply.unheld, 2);
    d.setup.waiting = *LIST("all");
    drafting_open(&d);
    ask(DRAFT_COLLECT, "all");
    same(drafting_changes(&d), "added a; added b; added c");
    OWNED_MEMORY char *made_by = strings_join(&d.project.changes.items->made_by, " ");
    same(made_by, "first second");
    assert_works(held_keep_early(d.project.held, "all", LIST("b"), &d.project.applied, &error));
    ask(DRAFT_SETTLE, "all", .stays = true);
    ask(DRAFT_COLLECT, "second", "second", .only_authors = true);
    same(drafting_changes(&d), "added c");
    assert_int_equal(d.reply.unheld, 1);
}

static void a_clean_leaves_nothing_and_a_keep_comes_back(UNUSED void **state)
{
    DRAFTING("a=1; b=1; .env=KEY");
    drafting_follow(&d);
    inside("printf 2 > a; printf x > .env; mkdir -p __pycache__ run; touch __pycache__/x; mkfifo "
           "run/s; "
           "ln b other; printf 2 > other; rm other");
    drafting_collect(&d, "1");
    drafting_ask(&d, (struct draft_request){DRAFT_CLEAN, .stays = true});
    assert_true(d.reply.unkept > 0);
    ask(DRAFT_CLEAN);
    same(drafting_tree(&d), "a=1; b=1");
    assert_int_equal(d.reply.unkept, 0);
    same(drafting_keep(&d, "1", NULL), "");
    same(drafting_tree(&d), "a=2; b=1");
}

static void a_write_through_a_hard_link_is_seen(UNUSED void **state)
{
    DRAFTING("d/a=1");
    drafting_follow(&d);
    inside("ln d/a b; printf 2 > b");
    same(drafting_collect(&d, "1"), "added b; modified d/a");
    outside("printf 1 > x; ln x d/y");
    drafting_follow(&d);
    outside("printf 3 > x");
    same(drafting_follow(&d), "b=2; d/; d/a=2; d/y=3; x=3");
}

#define KEY "-----BEGIN OPENSSH PRIVATE KEY-----"

static void no_secret_ever_enters(UNUSED void **state)
{
    DRAFTING(".env=KEY; linked=1; plain=1; target=1; .npmrc=TOKEN");
    drafting_follow(&d);
    outside(
        "mv .env renamed; ln linked .env.local; ln -s target .netrc; mkdir .aws; echo k > .aws/x; "
        "printf -- '" KEY "%064d' 0 > plain; printf -- '" KEY "\\nAA' > slow; "
        "printf '{\"private_key\": \"" KEY "AA' > slow.json; mv .npmrc npmrc.example");
    same(drafting_follow(&d), "npmrc.example=TOKEN");
    inside("printf mine > renamed");
    same(drafting_collect(&d, "1"), "added renamed (skipped)");
    assert_int_equal(d.project.changes.items->before.type, FILE_NONE);
}

static void a_scripts_own_env_file_stays(UNUSED void **state)
{
    DRAFTING(".env=KEY; d/");
    drafting_follow(&d);
    inside("printf mine > .env; printf new > d/.env");
    same(drafting_collect(&d, "1"), "added .env (warning) (skipped); added d/.env (warning)");
    same(drafting_keep(&d, "1", NULL), "");
    same(project_tree(&d.project), ".env=KEY; d/; d/.env=new");
    outside("printf real > d/.env");
    drafting_open(&d);
    same(drafting_follow(&d), ".env=mine; d/; d/.env=new");
    same(drafting_collect(&d, "2"), "");
    assert_int_equal(d.reply.unkept, 0);
    assert_true(d.reply.has_leftovers);
    ask(DRAFT_CLEAN);
    same(drafting_tree(&d), "d/");
}

static void what_is_read_only_is_never_kept(UNUSED void **state)
{
    DRAFTING(".git/HEAD=1");
    d.setup.workspace.show = *LIST(".git");
    same(drafting_follow(&d), ".git/; .git/HEAD=1");
    inside("printf 2 > .git/HEAD");
    same(drafting_collect(&d, "1"), "modified .git/HEAD (warning) (skipped)");
    drafting_keep(&d, "1", NULL);
    same(project_tree(&d.project), ".git/; .git/HEAD=1");
    same(drafting_tree(&d), ".git/; .git/HEAD=1");
}

/* Waits for the next name that arrives in the watched folder. */
static void assert_arrives(int inotify, const char *name)
{
    union {
        struct inotify_event event;
        char room[sizeof(struct inotify_event) + 16];
    } next;
    assert_int_equal(poll(&(struct pollfd){inotify, POLLIN}, 1, 60000), 1);
    assert_true(read(inotify, &next, sizeof(next)) > 0);
    assert_int_equal(next.event.mask, IN_MOVED_TO);
    same(next.event.name, name);
}

static void follows_unasked_but_no_half_written_file(UNUSED void **state)
{
    DRAFTING("a=1; b=1");
    drafting_follow(&d);
    OWNED_FD int inotify = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(inotify, d.files, IN_MOVED_TO | IN_CREATE | IN_MODIFY) >= 0);
    OWNED_FD int file = openat(d.project.work.fd, "a", O_WRONLY | O_TRUNC | O_CLOEXEC);
    assert_int_equal(write(file, "half", 4), 4);
    outside("printf 2 > ../new; mv ../new b");
    assert_arrives(inotify, "b");
    same(drafting_tree(&d), "a=1; b=2");
    assert_int_equal(write(file, "way", 3), 3);
    fd_close(&file);
    assert_arrives(inotify, "a");
    same(drafting_tree(&d), "a=halfway; b=2");
}

static void a_file_that_a_script_has_open_is_not_replaced(UNUSED void **state)
{
    DRAFTING("log=1");
    drafting_follow(&d);
    OWNED_MEMORY char *path = path_join(d.files, "log");
    OWNED_FD int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    outside("printf 2 > log");
    same(drafting_follow(&d), "log=1");
    assert_contains(drafting_notes(&d), "in the workspace: log.");
    fd_close(&file);
    same(drafting_follow(&d), "log=2");
}

static void tells_of_a_write_and_of_its_death(UNUSED void **state)
{
    DRAFTING("");
    drafting_follow(&d);
    inside("touch a");
    while (!d.written)
        run_loop(d.project.loop);
    kill(draft_process(d.draft), SIGKILL);
    assert_false(drafting_try(&d, (struct draft_request){DRAFT_FOLLOW}));
    same(d.failure.text, "the draft: its process has died");
    while (!d.has_died)
        run_loop(d.project.loop);
    assert_false(drafting_try(&d, (struct draft_request){DRAFT_COLLECT}));
    drafting_open(&d);
    same(drafting_collect(&d, "1"), "added a");
}

static void nothing_is_reached_through_a_link(UNUSED void **state)
{
    DRAFTING("d/a=1; f=1");
    drafting_follow(&d);
    outside("printf canary > ../outside/a");
    OWNED_MEMORY char *links = text_format("rm -r d f; ln -s %s/outside d; ln -s d/a f",
                                           d.project.base.path);
    inside(links);
    outside("printf 2 | tee d/a d/b > f");
    same(drafting_collect(&d, "1"),
         "modified d (warning); deleted d/a; deleted d/b; modified f (warning)");
    drafting_discard(&d, "1");
    same(drafting_tree(&d), "d/; d/a=2; d/b=2; f=2");
    outside("test \"$(ls ../outside; cat ../outside/a)\" = \"$(echo a; echo canary)\"");
}

static void any_modes_work(UNUSED void **state)
{
    DRAFTING("locked/a=1; 555 locked/; 200 unreadable=1");
    same(drafting_follow(&d), "555 locked/; locked/a=1");
    outside("printf 2 > locked/a");
    inside("mkdir -p x/y; printf 3 > x/y/z; chmod 0 x/y/z x/y x .");
    same(drafting_collect(&d, "1"), "added x; added x/y; added x/y/z");
    list_each (change, &d.project.changes)
        assert_int_equal(change->after.mode, 0);
    same(drafting_tree(&d), "555 locked/; locked/a=2; 0 x/");
    same(drafting_collect(&d, "2"), "");
    drafting_discard(&d, "1");
    same(drafting_tree(&d), "555 locked/; locked/a=2");
    outside("chmod 755 locked; rm -r locked; chmod 600 unreadable");
    same(drafting_follow(&d), "600 unreadable=1");
}

static void a_lost_top_is_made_again(UNUSED void **state)
{
    DRAFTING("a=1");
    drafting_follow(&d);
    inside("chmod 0 ..");
    same(drafting_follow(&d), "a=1");
    inside("above=${PWD%/*}; rm -r $above; ln -s ${above#*/tree} $above");
    same(drafting_collect(&d, "1"), "deleted a");
    drafting_discard(&d, "1");
    inside("printf 2 > a");
    same(drafting_collect(&d, "2"), "modified a");
    same(project_tree(&d.project), "a=1");
}

static void stop_loop(void *loop)
{
    loop_stop(loop);
}

static void follows_unasked_by_polling(UNUSED void **state)
{
    DRAFTING("a=1");
    drafting_follow(&d);
    outside("printf 2 > a");
    struct timer *timer = timer_new(d.project.loop, stop_loop, d.project.loop);
    for (int turns = 0; turns < 6000 && !text_equal(drafting_tree(&d), "a=2"); turns++) {
        timer_start(timer, 10);
        run_loop(d.project.loop);
    }
    timer_free(timer);
    same(drafting_tree(&d), "a=2");
}

/* Whenever the draft looks, the script has just replaced folders, or put links in their place. */
static void a_draft_that_never_rests_is_still_followed(UNUSED void **state)
{
    struct error error;
    DRAFTING("d/a=1; steady=0");
    drafting_follow(&d);
    OWNED_MEMORY char *script = text_format(
        "cd %s; exec 2>&-; for i in $(seq 3000); do test -e ../stop && break; mkdir -p d/e; "
        "seq $i > d/e/f; mv d x; ln -s %s/outside d; rm d; mv x d; mkfifo d/e/p; rm -r d/e; done",
        d.files, d.project.base.path);
    pid_t child = process_start(LIST("sh", "-c", script)->items, (int[]){-1, -1, -1}, false,
                                &error);
    for (int turn = 1; turn <= 40; turn++) {
        OWNED_MEMORY char *save = text_format("echo %d | tee d/new > steady", turn);
        OWNED_MEMORY char *check = text_format("test $(cat steady) = %d", turn);
        outside(save);
        ask(DRAFT_FOLLOW);
        inside(check);
        ask(DRAFT_COLLECT, "all");
        assert_null(d.reply.refusal);
    }
    inside("touch ../stop");
    waitpid(child, NULL, 0);
    ask(DRAFT_CLEAN);
    same(drafting_tree(&d), project_tree(&d.project));
    outside("rmdir ../outside");
}

static void make_deep(const char *top, int depth)
{
    OWNED_FD int folder = open(top, O_PATH | O_CLOEXEC);
    for (int i = 0; i < depth; i++) {
        OWNED_FD int above = folder;
        assert_int_equal(mkdirat(above, "dd", 0755), 0);
        folder = openat(above, "dd", O_PATH | O_CLOEXEC);
    }
}

static void deep_trees_and_holes_work(UNUSED void **state)
{
    DRAFTING("");
    outside("truncate -s 100G given; printf x >> given");
    ask(DRAFT_FOLLOW);
    inside(
        "test $(du -k given | cut -f1) -lt 100; test $(tail -c1 given) = x; truncate -s 100G made");
    make_deep(d.files, 1500);
    drafting_collect(&d, "1");
    assert_int_equal(d.reply.stored, 1501);
    drafting_discard(&d, "1");
    make_deep(d.files, 2500);
    ask(DRAFT_COLLECT, "2");
    assert_contains(d.reply.refusal, "lies too deep");
    ask(DRAFT_CLEAN);
    inside("test $(ls) = given");
}

static void a_full_disk_loses_nothing(UNUSED void **state)
{
    DRAFTING("a=1; b=1");
    drafting_follow(&d);
    struct rlimit limit;
    assert_int_equal(prlimit(draft_process(d.draft), RLIMIT_FSIZE, NULL, &limit), 0);
    struct rlimit none = {0, limit.rlim_max};
    assert_int_equal(prlimit(draft_process(d.draft), RLIMIT_FSIZE, &none, NULL), 0);
    inside("printf 2 > a");
    outside("printf 3 > b");
    assert_false(drafting_try(&d, (struct draft_request){DRAFT_FOLLOW}));
    assert_contains(d.failure.text, "b: cannot write");
    ask(DRAFT_COLLECT, "1", "1");
    assert_non_null(d.reply.refusal);
    same(drafting_tree(&d), "a=2; b=1");
    assert_int_equal(prlimit(draft_process(d.draft), RLIMIT_FSIZE, &limit, NULL), 0);
    same(drafting_follow(&d), "a=2; b=3");
    drafting_open(&d);
    same(drafting_collect(&d, "2"), "modified a");
}

static bool keep_in_child(void *project)
{
    struct error error;
    struct applied applied = {0};
    return held_keep(((struct project *)project)->held, "run", NULL, &applied, &error);
}

static int crash_at_second_swap(UNUSED void *context, const struct fault_call *call)
{
    static int swaps; /* in the child */
    return text_equal(call->name, "renameat2") && ++swaps == 2 ? FAULT_CRASH : 0;
}

static void a_keep_that_was_cut_short_never_shows(UNUSED void **state)
{
    DRAFTING("a=1; b=1");
    drafting_follow(&d);
    same(project_collect(&d.project, "a=2; b=2"), "modified a; modified b");
    OWNED_FD int inotify = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(inotify, d.files, IN_MOVED_TO | IN_CREATE) >= 0);
    assert_true(run_with_faults(keep_in_child, crash_at_second_swap, &d.project).crashed);
    same(drafting_follow(&d), "a=1; b=1");
    outside("touch last");
    assert_arrives(inotify, "last");
}

static void a_file_that_a_power_cut_emptied_is_told_from_an_edit(UNUSED void **state)
{
    struct stat given = {.st_ino = 7, .st_mode = S_IFREG | 0644, .st_size = 9, .st_ctim = {5, 5}};
    struct sighting sighting = sighting_of(&given);
    struct draft_entry entry = {.base = sighting.version, .base_stamps = {sighting.stamp}};
    assert_false(entry_is_cut_short(&entry, &given));
    assert_false(entry_is_cut_short(&(struct draft_entry){.base = entry.base}, &(struct stat){0}));
    given.st_size = 0;
    assert_true(entry_is_cut_short(&entry, &given));
    given.st_ctim.tv_nsec++;
    assert_false(entry_is_cut_short(&entry, &given));
}

static void lost_events_are_made_up_for(UNUSED void **state)
{
    DRAFTING("a=1; d/b=1");
    drafting_follow(&d);
    OWNED_FD int files = open(d.files, O_PATH | O_CLOEXEC);
    OWNED_BUFFER struct buffer limit = {0};
    struct error error;
    assert_works(file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", 99, &limit, &error));
    for (long i = strtol(limit.data, NULL, 10) / 2 + 1; i > 0; i--)
        assert_true(symlinkat("x", files, "x") == 0 && unlinkat(files, "x", 0) == 0);
    inside("printf 2 > d/b");
    same(drafting_collect(&d, "1"), "modified d/b");
}

static void a_draft_of_nothing_follows_its_inputs(UNUSED void **state)
{
    DRAFTING("");
    d.setup.workspace.path = NULL;
    OWNED_FD int inputs = spell_bundle("data=1; old=1");
    ask(DRAFT_FOLLOW, .inputs = inputs);
    same(d.reply.mount_point, "/work");
    same(drafting_tree(&d), "data=1; old=1");
    inside("printf 22 > out; rm old; printf x > .env");
    same(drafting_collect(&d, "1"), "added .env (warning); deleted old; added out");
    same(drafting_keep(&d, "1", NULL), "");
    inside("printf 3 | tee out > data");
    same(drafting_collect(&d, "2"), "modified data; modified out");
    drafting_discard(&d, "2");
    same(drafting_tree(&d), ".env=x; data=1; out=22");
    assert_int_equal(d.reply.unkept, 0);
}

#define SCRATCH_DRAFTING(entries)                                                                  \
    DRAFTING(entries);                                                                             \
    d.setup.scratch = *LIST("dist")

static void scratch_is_listed_fetched_and_reset(UNUSED void **state)
{
    SCRATCH_DRAFTING("dist/old=1; dist/stale=1");
    drafting_follow(&d);
    inside("printf 22 > dist/new; rm dist/stale; mkdir -p pkg/dist; touch pkg/dist/x");
    same(drafting_collect(&d, "1"), "");
    OWNED_MEMORY char *listed = strings_join(&d.reply.scratch, " ");
    same(listed, "dist pkg/dist");
    assert_int_equal(d.reply.unkept, 0);
    inside("touch other");
    ask(DRAFT_COLLECT, "2", .fetch = *LIST("./dist/"));
    same(drafting_changes(&d), "added dist/new; deleted dist/stale");
    inside("printf 33 > dist/new");
    same(drafting_keep(&d, "2", NULL), "");
    same(project_tree(&d.project), "dist/; dist/new=22; dist/old=1");
    inside("test $(cat dist/new) = 33");
    ask(DRAFT_COLLECT, "3", .fetch = *LIST("other"));
    assert_contains(d.reply.refusal, "other is neither");
    ask(DRAFT_RESET);
    same(drafting_tree(&d), "dist/; dist/new=22; dist/old=1; other=");
}

static void in_scratch_the_workspaces_newer_file_wins(UNUSED void **state)
{
    SCRATCH_DRAFTING("dist/a=1; dist/b=1; dist/gone/c=1");
    drafting_follow(&d);
    inside("printf 2 | tee dist/a dist/b dist/gone/c > dist/gone/mine");
    outside("printf 3 > dist/a; rm -r dist/gone");
    same(drafting_follow(&d), "dist/; dist/a=3; dist/b=2");
    inside("rm -r dist");
    same(drafting_follow(&d), "");
    outside("printf 4 > dist/a");
    same(drafting_follow(&d), "dist/; dist/a=4; dist/b=1");
    outside("mkdir pkg");
    drafting_follow(&d);
    inside("mkdir pkg/dist; touch pkg/dist/x");
    outside("rm -r pkg dist; printf 5 > pkg");
    same(drafting_follow(&d), "pkg=5");
    same(drafting_notes(&d), "");
}

static void scratch_is_bounded(UNUSED void **state)
{
    SCRATCH_DRAFTING("dist/a=1; report=only");
    d.setup.scratch_size = 64 << 10;
    drafting_follow(&d);
    inside("printf 2 > dist/first");
    ask(DRAFT_COLLECT);
    inside("head -c 100000 /dev/zero > dist/large; printf 2 > dist/a; mv report dist/");
    ask(DRAFT_COLLECT);
    assert_contains(drafting_notes(&d), "--scratch-size is 64K");
    same(drafting_tree(&d), "dist/; dist/a=1; dist/first=2; dist/report=only");
    inside("mkdir -p pkg/dist; touch dist/stopped pkg/dist/x");
    ask(DRAFT_COLLECT, .distrusted = true);
    same(drafting_tree(&d), "dist/; dist/a=1; dist/first=2; dist/report=only");
}

static void a_file_moved_into_scratch_is_kept_with_its_deletion(UNUSED void **state)
{
    SCRATCH_DRAFTING("report.pdf=only; docs/a=text; notes=one");
    drafting_follow(&d);
    inside("mkdir dist; mv report.pdf notes dist/; cp docs/a dist/b; rm -r docs; printf two >> "
           "dist/notes; "
           "printf built > dist/out");
    same(drafting_collect(&d, "1"),
         "added dist; renamed docs/a to dist/b; added dist/notes; "
         "renamed report.pdf to dist/report.pdf; deleted docs; deleted notes");
    same(drafting_keep(&d, "1", NULL), "");
    same(project_tree(&d.project), "dist/; dist/b=text; dist/notes=onetwo; dist/report.pdf=only");
    inside("test -e dist/out");
}

static void a_new_draft_starts_with_earlier_scratch(UNUSED void **state)
{
    SCRATCH_DRAFTING("dist/a=1; dist/b=1; dist/c=1; src=1");
    outside("mkdir -p ../scratch/layer/dist ../scratch/layer/pkg/dist; cd ../scratch/layer; "
            "printf 2 | tee dist/a dist/b pkg/dist/x > src; mknod dist/c c 0 0");
    same(drafting_follow(&d), "dist/; dist/a=2; dist/b=2; pkg/; pkg/dist/; pkg/dist/x=2; src=1");
    outside("test ! -e ../scratch");
    same(drafting_collect(&d, "1"), "");
    inside("printf 3 > src");
    draft_close(take(d.draft));
    outside("printf 4 > dist/b; mkdir ../second");
    OWNED_MEMORY char *first = d.setup.seed = d.setup.folder;
    d.setup.folder = path_join(d.project.base.path, "second");
    same(drafting_follow(&d), "dist/; dist/a=2; dist/b=4; pkg/; pkg/dist/; pkg/dist/x=2; src=1");
    same(drafting_collect(&d, "2"), "");
}

int main(int argc, char **argv)
{
    if (text_equal(argv[0], DRAFT_PROCESS))
        return draft_main();
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_all_but_secrets_with_their_times),
        cmocka_unit_test(follows_every_kind_of_edit),
        cmocka_unit_test(keeps_discards_and_undoes),
        cmocka_unit_test(a_change_on_both_sides_is_a_conflict),
        cmocka_unit_test(sets_wait_in_order),
        cmocka_unit_test(a_set_in_a_discarded_folder_can_be_kept),
        cmocka_unit_test(changes_gather_with_their_authors),
        cmocka_unit_test(a_clean_leaves_nothing_and_a_keep_comes_back),
        cmocka_unit_test(a_write_through_a_hard_link_is_seen),
        cmocka_unit_test(no_secret_ever_enters),
        cmocka_unit_test(a_scripts_own_env_file_stays),
        cmocka_unit_test(what_is_read_only_is_never_kept),
        cmocka_unit_test(follows_unasked_but_no_half_written_file),
        cmocka_unit_test(a_file_that_a_script_has_open_is_not_replaced),
        cmocka_unit_test(tells_of_a_write_and_of_its_death),
        cmocka_unit_test(nothing_is_reached_through_a_link),
        cmocka_unit_test_setup_teardown(any_modes_work, become_ordinary, become_self),
        cmocka_unit_test_setup_teardown(a_lost_top_is_made_again, become_ordinary, become_self),
        cmocka_unit_test(a_draft_that_never_rests_is_still_followed),
        cmocka_unit_test(deep_trees_and_holes_work),
        cmocka_unit_test(a_full_disk_loses_nothing),
        cmocka_unit_test(a_keep_that_was_cut_short_never_shows),
        cmocka_unit_test(a_file_that_a_power_cut_emptied_is_told_from_an_edit),
        cmocka_unit_test(lost_events_are_made_up_for),
        cmocka_unit_test(a_draft_of_nothing_follows_its_inputs),
        cmocka_unit_test(scratch_is_listed_fetched_and_reset),
        cmocka_unit_test(in_scratch_the_workspaces_newer_file_wins),
        cmocka_unit_test(scratch_is_bounded),
        cmocka_unit_test(a_file_moved_into_scratch_is_kept_with_its_deletion),
        cmocka_unit_test(a_new_draft_starts_with_earlier_scratch),
        /* From here on, watching fails. */
        cmocka_unit_test_setup(follows_every_kind_of_edit, refuse_watches),
        cmocka_unit_test(keeps_discards_and_undoes),
        cmocka_unit_test(a_change_on_both_sides_is_a_conflict),
        cmocka_unit_test(no_secret_ever_enters),
        cmocka_unit_test(follows_unasked_by_polling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
