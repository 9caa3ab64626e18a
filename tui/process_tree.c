#include "tui/process_tree.h"

#include <sys/param.h>

#include "engine/base/u64_map.h"

struct family_walk {
    const struct session_status *status;
    struct process_lines lines;
    struct u64_map listed; /* pids */
};

static void add_ports(struct family_walk *walk, const struct session_process *process, int depth)
{
    list_each (port, &walk->status->ports)
        if (process ? port->pid == process->pid : !u64_map_get(&walk->listed, port->pid))
            *list_add(&walk->lines) = (struct process_line){process, port, depth};
}

static void add_family(struct family_walk *walk, const struct session_process *process, int depth)
{
    if (u64_map_get(&walk->listed, process->pid))
        return;
    int below = MIN(depth + 1, PROCESS_DEPTH_SHOWN);
    u64_map_set(&walk->listed, process->pid, 1);
    *list_add(&walk->lines) = (struct process_line){process, .depth = depth};
    add_ports(walk, process, below);
    list_each (child, &walk->status->processes)
        if (child->parent == process->pid)
            add_family(walk, child, below);
}

struct process_lines process_tree(const struct session_status *status)
{
    struct family_walk walk = {status};
    OWNED(u64_map_free) struct u64_map present = {0};
    list_each (process, &status->processes)
        u64_map_set(&present, process->pid, 1);
    list_each (process, &status->processes)
        if (!u64_map_get(&present, process->parent))
            add_family(&walk, process, 0);
    /* They were read one by one while pids came and went, so parents may even form a ring. */
    list_each (process, &status->processes)
        add_family(&walk, process, 0);
    add_ports(&walk, NULL, 0);
    u64_map_free(&walk.listed);
    return walk.lines;
}
