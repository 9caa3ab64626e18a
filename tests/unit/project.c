#include "tests/unit/project.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/workspace/node.h"

enum { ORDINARY_ID = 61001 };

static char *cut(char *text, const char *separator)
{
    char *found = strstr(text, separator);
    if (found)
        *found = '\0';
    return found ? found + strlen(separator) : NULL;
}

static void spell_entry(struct bundle_writer *writer, char *text)
{
    struct error error;
    struct bundle_entry entry = {.mode = -1, .modified = {SPELLED_TIME}};
    char *content = NULL;
    if (*text >= '0' && *text <= '7')
        entry.mode = strtol(text, &text, 8);
    entry.path = text + strspn(text, " ");
    if (strchr("-|", *entry.path))
        entry.type = *entry.path++ == '-' ? FILE_NONE : FILE_SPECIAL;
    else if ((content = cut(entry.path, "=")))
        entry.type = FILE_REGULAR;
    else if ((entry.target = cut(entry.path, "->")))
        entry.type = FILE_SYMLINK;
    else
        entry.type = FILE_FOLDER;
    if (entry.type == FILE_FOLDER)
        entry.path[strlen(entry.path) - 1] = '\0';
    if (entry.mode < 0)
        entry.mode = entry.type == FILE_FOLDER ? 0755 : 0644;
    entry.size = content ? (int64_t)strlen(content) : 0;
    assert_works(bundle_add(writer, &entry, content, &error));
}

int spell_bundle(const char *entries)
{
    struct error error;
    struct bundle_writer writer = {fd_from_bytes(NULL, 0, &error), INT64_MAX};
    OWNED_MEMORY char *text = text_copy(entries);
    for (char *entry = text, *next; entry && *entry; entry = next) {
        next = cut(entry, "; ");
        spell_entry(&writer, entry);
    }
    return writer.fd;
}

struct project project_new(const char *entries)
{
    struct error error;
    struct project project = {.base = {text_copy("/dev/shm/signoff-unit-XXXXXX")}};
    umask(022);
    assert_non_null(mkdtemp(project.base.path));
    project.base.fd = open(project.base.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    project.work.path = path_join(project.base.path, "work");
    project.work.fd = folder_ensure(project.base.fd, "work", 0755, &error);
    assert_int_equal(mkdirat(project.base.fd, "outside", 0755), 0);
    OWNED_FD int bundle = spell_bundle(entries);
    assert_works(bundle_unpack(bundle, project.work.fd, &error));
    assert_works(project.loop = loop_new(&error));
    return project;
}

void project_open(struct project *project, const struct workspace_settings *settings)
{
    struct error error;
    struct workspace_settings given = settings ? *settings : (struct workspace_settings){0};
    given.path = project->work.path;
    assert_works(project->workspace = workspace_open(project->loop, &given, &error));
    assert_works(project->held = held_open(project->base.fd, project->workspace, &error));
}

void project_free(struct project *project)
{
    workspace_leave(project->workspace, project->view);
    held_close(project->held);
    workspace_close(project->workspace);
    loop_free(project->loop);
    schema_free_list(&change_schema, &project->changes);
    schema_free(&applied_schema, &project->applied);
    fd_close(&project->work.fd);
    free(project->work.path);
    free(project->alarm);
    free(project->said);
    scratch_remove(&project->base);
}

void project_shell(const struct project *project, const char *command)
{
    struct error error;
    OWNED_MEMORY char *script = text_format("cd %s; %s", project->work.path, command);
    pid_t child = process_start(LIST("sh", "-ec", script)->items, (int[]){-1, 1, 2}, false, &error);
    int status;
    assert_works(child > 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static const char *say_owned(struct project *project, char *text)
{
    free(project->said);
    return project->said = text;
}

static const char *say(struct project *project, const struct strings *parts)
{
    return say_owned(project, strings_join(parts, "; "));
}

static void on_secret(void *context, const char *path)
{
    struct project *project = context;
    assert_null(project->alarm);
    project->alarm = text_copy(path);
    loop_stop(project->loop);
}

const char *project_enter(struct project *project)
{
    struct error error;
    if (!project->workspace)
        project_open(project, NULL);
    workspace_leave(project->workspace, project->view);
    assert_works(workspace_refresh(project->workspace, &error));
    free(take(project->alarm));
    assert_works(project->view = workspace_enter(project->workspace, on_secret, project, &error));
    return say(project, &project->view->hidden);
}

char *spell_changes(const struct changes *changes)
{
    OWNED_STRINGS struct strings parts = {0};
    list_each (change, changes)
        strings_add_owned(&parts,
                          text_format("%s %s%s%s%s%s", change_kind_names[change->kind],
                                      change->from ? change->from : "", change->from ? " to " : "",
                                      change->path, change->warning ? " (warning)" : "",
                                      change->skipped ? " (skipped)" : ""));
    return strings_join(&parts, "; ");
}

const char *project_collect(struct project *project, const char *written)
{
    struct error error;
    OWNED_FD int bundle = spell_bundle(written);
    if (!project->view)
        project_enter(project);
    schema_free_list(&change_schema, &project->changes);
    assert_works(held_drop(project->held, "run", &error));
    assert_works(workspace_refresh(project->workspace, &error));
    struct finished_run run = {"run", bundle, -1, project->view};
    assert_works(held_collect(project->held, &run, &project->changes, &error));
    workspace_leave(project->workspace, take(project->view));
    return say_owned(project, spell_changes(&project->changes));
}

const char *project_keep(struct project *project, const struct strings *chosen)
{
    struct error error;
    schema_free(&applied_schema, &project->applied);
    assert_works(workspace_refresh(project->workspace, &error));
    assert_works(held_keep(project->held, "run", chosen, &project->applied, &error));
    return say(project, &project->applied.conflicts);
}

const char *project_undo(struct project *project)
{
    struct error error;
    schema_free(&applied_schema, &project->applied);
    assert_works(held_undo(project->held, "run", &project->applied, &error));
    return say(project, &project->applied.conflicts);
}

static enum tree_step spell_node(void *parts, const struct tree_node *node, struct error *error)
{
    struct buffer text = {0};
    enum file_type type = tree_node_type(node);
    unsigned mode = node->status.st_mode & ALLPERMS;
    if (type != FILE_SYMLINK && mode != (type == FILE_FOLDER ? 0755U : 0644U))
        buffer_format(&text, "%o ", mode);
    OWNED_MEMORY char *target = node_target(node);
    buffer_format(&text, "%s%s%s", node->path, (const char *[]){"", "=", "/", "->", "|"}[type],
                  target ? target : "");
    bool readable = mode & S_IRUSR;
    if (type == FILE_REGULAR && readable)
        assert_true(file_read(node->folder, node->name, SIZE_MAX, &text, error));
    strings_add_owned(parts, buffer_take(&text));
    return readable ? TREE_CONTINUE : TREE_SKIP;
}

char *spell_tree(int top)
{
    struct error error;
    OWNED_STRINGS struct strings parts = {0};
    assert_works(tree_walk(top, spell_node, NULL, &parts, &error));
    return strings_join(&parts, "; ");
}

const char *project_tree(struct project *project)
{
    return say_owned(project, spell_tree(project->work.fd));
}

int become_ordinary(UNUSED void **state)
{
    if (geteuid() == 0 &&
        (setresgid(ORDINARY_ID, ORDINARY_ID, 0) < 0 || setresuid(ORDINARY_ID, ORDINARY_ID, 0) < 0))
        return -1;
    return prctl(PR_SET_DUMPABLE, 1);
}

int become_self(UNUSED void **state)
{
    if (geteuid() == ORDINARY_ID && setresuid(0, 0, 0) == 0 && setresgid(0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 1);
}

int refuse_watches(UNUSED void **state)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSPC), SCMP_SYS(inotify_add_watch), 0);
    int result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}
