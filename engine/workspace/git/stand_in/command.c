#include "engine/workspace/git/stand_in/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "engine/base/file.h"

enum { SECONDS_LIMIT = 300, COMPLAINT_LIMIT = 400 };

#define MEMORY_LIMIT (INT64_C(4) << 30)
#define FILE_LIMIT (INT64_C(4) << 30)

static const char *const sealed_environment[] = {
    "PATH=/usr/bin:/bin",  "GIT_CONFIG_NOSYSTEM=1",    "GIT_CONFIG_GLOBAL=/dev/null",
    "GIT_ATTR_NOSYSTEM=1", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=",
    "GIT_DIR=.git",        "GIT_WORK_TREE=.",
};

static struct strings environment_for(const struct stand_in_call *call)
{
    struct strings environment = {0};
    if (!call->folder) {
        for (char **variable = environ; *variable; variable++) {
            if (!text_starts(*variable, "GIT_") || text_starts(*variable, "GIT_CONFIG_"))
                strings_add(&environment, *variable);
        }
        strings_add(&environment, "GIT_DIR=.git");
        return environment;
    }
    for (size_t i = 0; i < COUNT_OF(sealed_environment); i++)
        strings_add(&environment, sealed_environment[i]);
    if (call->objects)
        strings_add_owned(&environment,
                          text_format("GIT_OBJECT_DIRECTORY=%s/%s", call->folder, call->objects));
    else
        strings_add_owned(&environment,
                          text_format("GIT_OBJECT_DIRECTORY=%s", call->repository->objects));
    if (call->index)
        strings_add_owned(&environment,
                          text_format("GIT_INDEX_FILE=%s/%s", call->folder, call->index));
    return environment;
}

__attribute__((noreturn)) static void become_git(const struct stand_in_call *call,
                                                 const char *const *words, const int stdio[3])
{
    struct strings environment = environment_for(call);
    struct strings argv = {0};
    sigset_t none;
    rlim_t output = call->cut_at ? call->cut_at : FILE_LIMIT;
    strings_add(&argv, call->repository->program);
    while (*words)
        strings_add(&argv, *words++);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_IGN);
    alarm(SECONDS_LIMIT);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){output, output});
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT});
    bool ready = call->folder ? chdir(call->folder) == 0 && chdir(GIT_LAYER) == 0
                              : chdir(call->repository->workspace) == 0;
    for (int fd = 0; fd < 3; fd++)
        ready = ready && dup2(stdio[fd], fd) == fd;
    if (ready)
        execve(argv.items[0], argv.items, environment.items);
    _exit(EXIT_BROKEN);
}

static bool run(const struct stand_in_call *call, const char *const *words, const int stdio[3],
                struct error *error)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        become_git(call, words, stdio);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(error, "cannot run git");
    bool was_cut = call->cut_at && lseek(stdio[1], 0, SEEK_END) >= call->cut_at;
    lseek(stdio[1], 0, SEEK_SET);
    if (status == 0 || was_cut)
        return true;
    char text[COMPLAINT_LIMIT] = "";
    const char *why = pread(stdio[2], text, sizeof(text) - 1, 0) > 0 ? text : "failed";
    return error_set(error, "git %s: %.*s", words[0], (int)strcspn(why, "\n"), why);
}

int stand_in_pipe(const struct stand_in_call *call, const char *const *words, int input,
                  struct error *error)
{
    OWNED_FD int output = fd_from_bytes(NULL, 0, error);
    OWNED_FD int complaints = fd_from_bytes(NULL, 0, error);
    bool worked = input >= 0 && output >= 0 && complaints >= 0 &&
                  run(call, words, (int[]){input, output, complaints}, error);
    return worked ? take_fd(&output) : -1;
}

bool stand_in_run(const struct stand_in_call *call, const char *const *words,
                  const struct buffer *input, struct buffer *output, struct error *error)
{
    OWNED_FD int given = fd_from_bytes(input ? input->data : NULL, input ? input->size : 0, error);
    OWNED_FD int got = stand_in_pipe(call, words, given, error);
    return got >= 0 && (!output || fd_read_all(got, INT32_MAX, output, error));
}
