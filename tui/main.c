#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "engine/proxy/proxy.h"
#include "engine/sandbox/runner.h"
#include "engine/scan/scanner.h"
#include "engine/workspace/draft/draft.h"
#include "tui/cli/command.h"
#include "tui/render.h"

/* What this program is when it starts itself under another name, with process_start_self. */
static const struct {
    const char *name;
    int (*main)(void);
} processes[] = {
    {SANDBOX_LAUNCHER, sandbox_launcher_main},
    {PROXY_PROCESS, proxy_main},
    {SCANNER_PROCESS, scanner_main},
    {DRAFT_PROCESS, draft_main},
};

static void *allocate_json(size_t size)
{
    return must_exist(malloc(size));
}

/* A closed standard descriptor would otherwise go to the next file opened, the log perhaps. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_BROKEN);
    }
}

static int run(const struct command *command, int count, char **words)
{
    struct invocation invocation = {0};
    struct error error = {0};
    int status = -1;
    if (!invocation_parse(command, count, words, &invocation, &error)) {
        print_line(stderr, "signoff: %s (see signoff %s%s--help)", error.text, command->name,
                   *command->name ? " " : "");
    } else if (invocation.wants_help) {
        print_help(command);
        status = 0;
    } else if ((status = command->run(&invocation, &error)) < 0) {
        fflush(stdout);
        print_line(stderr, "signoff: %s", error.text);
    }
    invocation_free(command, &invocation);
    return status >= 0 ? status : command->failure ? command->failure : EXIT_BROKEN;
}

int main(int argc, char **argv)
{
    json_set_alloc_funcs(allocate_json, free);
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        if (text_equal(argv[0], processes[i].name))
            return processes[i].main();
    }
    if (argc < 1)
        return EXIT_BROKEN;
    fill_standard_descriptors();
    signal(SIGPIPE, SIG_IGN);
    if (text_equal(argv[1], "--version"))
        return puts("signoff " SIGNOFF_VERSION) < 0;

    char **words = argv + 1;
    int count = argc - 1;
    const struct command *command = command_take(&words, &count);
    int status = run(command, count, words);
    if (fflush(stdout) != 0 && errno != EPIPE) {
        perror("signoff: cannot write the output");
        return EXIT_BROKEN;
    }
    return status;
}
