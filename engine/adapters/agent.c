#include "engine/adapters/agent.h"

#include <string.h>

const char *const agent_names[] = {"claude", "codex", "gemini", NULL};

bool agent_from_name(const char *name, enum agent *agent, struct error *error)
{
    int index = text_index(agent_names, name);
    if (index < 0)
        return error_set(error, "unknown agent \"%s\": choose claude, codex or gemini", name);
    *agent = index;
    return true;
}

char *agent_program(struct error *error)
{
    OWNED_MEMORY char *path = realpath("/proc/self/exe", NULL);
    if (!path)
        error_format_errno(error, "cannot find this program's own path");
    else if (!text_is_utf8(path, strlen(path)))
        error_format(error, "agents cannot name %s, which is not UTF-8: move it", path);
    else
        return take(path);
    return NULL;
}
