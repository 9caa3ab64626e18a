#include "tui/cli/herald.h"

#include <string.h>

#include "engine/base/process.h"
#include "tui/render.h"

bool herald_open(struct herald *herald, struct loop *loop, const char *command, struct error *error)
{
    *herald = (struct herald){.loop = loop};
    return !command || process_split(command, &herald->command, error);
}

static pid_t start_next(struct herald *herald)
{
    OWNED_STRINGS struct strings argv = take(herald->next);
    struct error error;
    if (argv.count == 0)
        return -1;
    pid_t child = process_start(argv.items, (int[]){-1, -1, STDERR_FILENO}, true, &error);
    if (child < 0)
        print_line(stderr, "signoff: %s", error.text);
    return child;
}

static void on_finished(void *context, int status)
{
    struct herald *herald = context;
    struct error error;
    if (status != 0)
        print_line(stderr, "signoff: %s failed", herald->command.items[0]);
    pid_t child = start_next(herald);
    herald->busy = child > 0 && process_reap(herald->loop, child, on_finished, herald, &error);
}

static void add_rendered(struct strings *argv, const char *word)
{
    struct buffer rendered = {0};
    render_line(&rendered, word, strlen(word));
    strings_add_owned(argv, buffer_take(&rendered));
}

void herald_tell(struct herald *herald, const char *first, const char *second)
{
    if (herald->command.count == 0)
        return;
    strings_free(&herald->next);
    strings_add_all(&herald->next, &herald->command);
    add_rendered(&herald->next, first);
    if (second)
        add_rendered(&herald->next, second);
    if (!herald->busy)
        on_finished(herald, 0);
}

void herald_close(struct herald *herald)
{
    start_next(herald);
    strings_free(&herald->command);
}
