#include "tests/unit/drafting.h"

#include <fcntl.h>
#include <sys/file.h>

#include "engine/base/file.h"

struct drafting drafting_new(const char *entries)
{
    struct drafting drafting = {project_new(entries)};
    const struct project *project = &drafting.project;
    assert_int_equal(mkdirat(project->base.fd, "draft", 0700), 0);
    drafting.setup = (struct draft_setup){
        project->base.path, path_join(project->base.path, "draft"), {project->work.path}};
    return drafting;
}

static void forget_reply(struct drafting *drafting)
{
    struct draft_reply reply = take(drafting->reply);
    free(reply.root);
    free(reply.mount_point);
    free(reply.refusal);
    strings_free(&reply.scratch);
    strings_free(&reply.notes);
    drafting->failure = (struct error){0};
}

void drafting_free(struct drafting *drafting)
{
    draft_close(drafting->draft);
    forget_reply(drafting);
    /* The lock is free once the process has gone. */
    OWNED_FD int folder = open(drafting->setup.folder, O_RDONLY | O_CLOEXEC);
    flock(folder, LOCK_EX);
    free(drafting->setup.folder);
    free(drafting->files);
    free(drafting->notes);
    free(drafting->said);
    project_free(&drafting->project);
}

static void on_written(void *context)
{
    struct drafting *drafting = context;
    drafting->written++;
    loop_stop(drafting->project.loop);
}

static void on_failure(void *context, UNUSED const struct error *failure)
{
    struct drafting *drafting = context;
    drafting->has_died = true;
    loop_stop(drafting->project.loop);
}

void drafting_open(struct drafting *drafting)
{
    struct error error;
    struct project *project = &drafting->project;
    struct draft_events events = {NULL, on_written, on_failure, drafting};
    if (!project->workspace) {
        assert_works(
            project->workspace = workspace_open(project->loop, &drafting->setup.workspace, &error));
        assert_works(project->held = held_open(project->base.fd, project->workspace, &error));
    }
    draft_close(drafting->draft);
    free(drafting->files);
    drafting->has_died = false;
    drafting->files = draft_files(drafting->setup.folder, &drafting->setup.workspace, false);
    assert_works(drafting->draft = draft_open(project->loop, &drafting->setup, &events, &error));
}

struct awaited_answer {
    struct drafting *drafting;
    bool has_come;
};

static void on_answer(void *context, struct draft_reply *reply, const struct error *failure)
{
    struct error error;
    struct awaited_answer *awaited = context;
    struct drafting *drafting = awaited->drafting;
    forget_reply(drafting);
    schema_free_list(&change_schema, &drafting->project.changes);
    if (reply->changes >= 0)
        assert_works(draft_read_changes(reply->changes, &drafting->project.changes, &error));
    drafting->reply = take(*reply);
    reply->changes = take_fd(&drafting->reply.changes);
    list_each (note, &drafting->reply.notes) {
        OWNED_MEMORY char *earlier = drafting->notes;
        drafting->notes = text_format("%s%s\n", earlier ?: "", *note);
    }
    if (failure)
        drafting->failure = *failure;
    awaited->has_come = true;
    loop_stop(drafting->project.loop);
}

bool drafting_try(struct drafting *drafting, struct draft_request request)
{
    struct awaited_answer awaited = {drafting};
    if (!drafting->draft)
        drafting_open(drafting);
    request.inputs = request.inputs ?: -1;
    draft_ask(drafting->draft, &request, on_answer, &awaited);
    while (!awaited.has_come)
        run_loop(drafting->project.loop);
    return !*drafting->failure.text;
}

void drafting_ask(struct drafting *drafting, struct draft_request request)
{
    if (!drafting_try(drafting, request))
        stop_test("the request", drafting->failure.text);
}

static const char *say(struct drafting *drafting, char *text)
{
    free(drafting->said);
    return drafting->said = text;
}

const char *drafting_tree(struct drafting *drafting)
{
    OWNED_FD int files = open(drafting->files, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return say(drafting, spell_tree(files));
}

const char *drafting_follow(struct drafting *drafting)
{
    drafting_ask(drafting, (struct draft_request){DRAFT_FOLLOW});
    return drafting_tree(drafting);
}

void drafting_shell(const struct drafting *drafting, const char *command)
{
    OWNED_MEMORY char *script = text_format("cd %s; %s", drafting->files, command);
    project_shell(&drafting->project, script);
}

const char *drafting_changes(struct drafting *drafting)
{
    assert_null(drafting->reply.refusal);
    assert_int_equal(drafting->reply.stored, drafting->project.changes.count);
    return say(drafting, spell_changes(&drafting->project.changes));
}

const char *drafting_collect(struct drafting *drafting, const char *id)
{
    drafting_ask(drafting, (struct draft_request){DRAFT_COLLECT, (char *)id, (char *)id});
    return drafting_changes(drafting);
}

const char *drafting_keep(struct drafting *drafting, const char *id, const struct strings *chosen)
{
    struct error error;
    struct project *project = &drafting->project;
    schema_free(&applied_schema, &project->applied);
    assert_works(workspace_refresh(project->workspace, &error));
    assert_works(held_keep(project->held, id, chosen, &project->applied, &error));
    if (project->applied.conflicts.count == 0)
        drafting_ask(drafting, (struct draft_request){DRAFT_SETTLE, (char *)id});
    return say(drafting, strings_join(&project->applied.conflicts, "; "));
}

void drafting_discard(struct drafting *drafting, const char *id)
{
    struct error error;
    assert_works(held_discard(drafting->project.held, id, &error));
    drafting_ask(drafting, (struct draft_request){DRAFT_SETTLE, (char *)id});
}

const char *drafting_notes(struct drafting *drafting)
{
    return say(drafting, take(drafting->notes) ?: text_copy(""));
}
