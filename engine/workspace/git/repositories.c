#include "engine/workspace/git/repositories.h"

struct repositories {
    bool unused;
};

char *repositories_top(const char *workspace)
{
    return text_copy(workspace);
}

struct repositories *repositories_open(UNUSED const struct repositories_setup *setup,
                                       UNUSED struct error *error)
{
    return must_allocate(1, sizeof(struct repositories));
}

void repositories_close(struct repositories *repositories)
{
    free(repositories);
}

void repositories_meet(UNUSED struct repositories *repositories, UNUSED const char *path)
{
}

bool repositories_follow(UNUSED struct repositories *repositories,
                         UNUSED const struct strings *hidden, UNUSED struct strings *notes,
                         UNUSED struct error *error)
{
    return true;
}

struct repositories_status repositories_status(UNUSED struct repositories *repositories)
{
    return (struct repositories_status){0};
}

bool repositories_collect(UNUSED struct repositories *repositories, UNUSED const char *id,
                          UNUSED struct git_changes *git_changes, UNUSED struct strings *notes,
                          UNUSED struct error *error)
{
    return true;
}

bool repositories_settle(UNUSED struct repositories *repositories, UNUSED const char *id,
                         UNUSED bool stays, UNUSED struct strings *notes,
                         UNUSED struct error *error)
{
    return true;
}

bool repositories_clean(UNUSED struct repositories *repositories, UNUSED struct error *error)
{
    return true;
}

struct git_ignores *git_ignores_open(UNUSED const char *workspace)
{
    return NULL;
}

void git_ignores_close(UNUSED struct git_ignores *ignores)
{
}

bool git_ignores_match(UNUSED struct git_ignores *ignores, UNUSED const char *path,
                       UNUSED bool is_folder)
{
    return false;
}

bool git_ignores_refresh(UNUSED struct git_ignores *ignores)
{
    return false;
}
