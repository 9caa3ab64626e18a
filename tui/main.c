#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "engine/sandbox/runner.h"
#include "tui/cli/options.h"
#include "tui/render.h"

static void *allocate_json(size_t size)
{
    return must_exist(malloc(size));
}

/* A closed standard descriptor would otherwise be taken by the next file opened, the log perhaps.
 */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_BROKEN);
    }
}

/* How many of the words spell the command's name, or -1 if they do not. */
static int name_length(const struct command *command, char **words)
{
    int count = 0;
    for (const char *name = command->name; *name; name += *name == ' ', count++) {
        size_t size = strcspn(name, " ");
        if (!words[count] || strlen(words[count]) != size || strncmp(words[count], name, size) != 0)
            return -1;
        name += size;
    }
    return count;
}

/* Takes the command's name out of the words. Only --dir may stand before it. */
static const struct command *take_command(char ***words, int *count)
{
    char **first = *words;
    int before =
        *count > 1 && text_equal(*first, "--dir") ? 2 : *count && text_starts(*first, "--dir=");
    const struct command *found = commands[0];
    int longest = 0;
    for (const struct command *const *command = commands; *command; command++) {
        int length = name_length(*command, first + before);
        if (length > longest) {
            found = *command;
            longest = length;
        }
    }
    memmove(first + longest, first, (size_t)before * sizeof(*first));
    *words += longest;
    *count -= longest;
    return found;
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
    if (text_equal(argv[0], SANDBOX_LAUNCHER))
        return sandbox_launcher_main();
    if (argc < 1)
        return EXIT_BROKEN;
    fill_standard_descriptors();
    signal(SIGPIPE, SIG_IGN);
    if (text_equal(argv[1], "--version"))
        return puts("signoff " SIGNOFF_VERSION) < 0;

    char **words = argv + 1;
    int count = argc - 1;
    const struct command *command = take_command(&words, &count);
    int status = run(command, count, words);
    if (fflush(stdout) != 0 && errno != EPIPE) {
        perror("signoff: cannot write the output");
        return EXIT_BROKEN;
    }
    return status;
}
