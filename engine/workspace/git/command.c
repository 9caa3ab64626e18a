#include "engine/workspace/git/command.h"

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
};

char *git_find_program(const char *workspace, struct error *error)
{
    OWNED_MEMORY char *folders = text_copy(getenv("PATH"));
    for (char *rest = folders; rest;) {
        OWNED_MEMORY char *path = text_format("%s/git", strsep(&rest, ":"));
        OWNED_MEMORY char *real = *path == '/' ? realpath(path, NULL) : NULL;
        if (real && !path_below(workspace, path) && !path_below(workspace, real) &&
            access(real, X_OK) == 0)
            return take(path);
    }
    error_format(error, "git is not on the PATH");
    return NULL;
}

static struct strings environment_for(const struct git_call *call)
{
    struct strings environment = {0};
    strings_add_owned(&environment, text_format("GIT_DIR=%s", call->git_dir));
    strings_add(&environment, "GIT_WORK_TREE=.");
    if (call->sealed) {
        for (size_t i = 0; i < COUNT_OF(sealed_environment); i++)
            strings_add(&environment, sealed_environment[i]);
        return environment;
    }
    for (char **variable = environ; *variable; variable++) {
        if (!text_starts(*variable, "GIT_") || text_starts(*variable, "GIT_CONFIG_"))
            strings_add(&environment, *variable);
    }
    return environment;
}

__attribute__((noreturn)) static void become_git(const struct git_call *call,
                                                 const char *const *words, const int stdio[3])
{
    struct strings environment = environment_for(call);
    struct strings argv = {0};
    sigset_t none;
    rlim_t output = call->cut_at ? call->cut_at : FILE_LIMIT;
    strings_add(&argv, call->program);
    while (*words)
        strings_add(&argv, *words++);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_IGN);
    alarm(SECONDS_LIMIT);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){output, output});
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT});
    bool ready = chdir(call->sealed ? call->git_dir : "/") == 0;
    for (int fd = 0; fd < 3; fd++)
        ready = ready && dup2(stdio[fd], fd) == fd;
    if (ready)
        execve(argv.items[0], argv.items, environment.items);
    _exit(EXIT_BROKEN);
}

static bool run(const struct git_call *call, const char *const *words, const int stdio[3],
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

int git_spool(const char *folder, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s/" TEMPORARY_PREFIX "XXXXXX", folder);
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        error_format_errno(error, "cannot write in %s", folder);
    else
        unlink(path);
    return file;
}

int git_pipe(const struct git_call *call, const char *const *words, int input, struct error *error)
{
    if (input < 0)
        return -1;
    OWNED_FD int output = call->sealed ? git_spool(call->git_dir, error)
                                       : fd_from_bytes(NULL, 0, error);
    OWNED_FD int complaints = fd_from_bytes(NULL, 0, error);
    bool worked = output >= 0 && complaints >= 0 &&
                  run(call, words, (int[]){input, output, complaints}, error);
    return worked ? take_fd(&output) : -1;
}

bool git_run(const struct git_call *call, const char *const *words, const struct buffer *input,
             struct buffer *output, struct error *error)
{
    OWNED_FD int given = fd_from_bytes(input ? input->data : NULL, input ? input->size : 0, error);
    OWNED_FD int got = git_pipe(call, words, given, error);
    return got >= 0 && (!output || fd_read_all(got, INT32_MAX, output, error));
}
