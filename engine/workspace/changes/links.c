#include "engine/workspace/changes/links.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/node.h"
#include "engine/workspace/path_set.h"

enum { HOP_LIMIT = 40 }; /* where the kernel gives up too */

struct route {
    const struct baseline *baseline;
    const struct deltas *deltas;
    char *at;        /* relative; "" at the top */
    char *ahead;     /* what is left to follow */
    size_t consumed; /* of `ahead` */
    bool descended;
    int hops;
};

static void route_free(struct route *route)
{
    free(route->at);
    free(route->ahead);
}

static void go_up(struct route *route)
{
    char *slash = strrchr(route->at, '/');
    *(slash ? slash : route->at) = '\0';
}

/* The target of the link that the route has come to, or NULL. */
static char *target_here(const struct route *route)
{
    struct error ignored;
    const struct delta *delta = deltas_find(route->deltas, route->at);
    if (delta && delta->after.state.type == FILE_SYMLINK)
        return text_copy(delta->after.state.target);
    OWNED_NODE(node);
    bool found = node_find(route->baseline->top, route->at, &node, &ignored);
    return found && tree_node_type(&node) == FILE_SYMLINK ? node_target(&node) : NULL;
}

/* This and take_part are false once the route has left the workspace. */
static bool follow(struct route *route, const char *target)
{
    const char *workspace = workspace_settings(route->baseline->workspace)->path;
    go_up(route);
    if (*target == '/') {
        target = workspace ? path_below(workspace, target) : NULL;
        *route->at = '\0';
    }
    if (!target)
        return false;
    char *ahead = text_format("%s/%s", target, route->ahead + route->consumed);
    free(route->ahead);
    route->ahead = ahead;
    route->consumed = 0;
    route->descended = false;
    return true;
}

/* A ".." after a name counts as leaving: that name could later become a link to anywhere. */
static bool take_part(struct route *route, const char *part)
{
    if (!*part || text_equal(part, "."))
        return true;
    if (text_equal(part, "..")) {
        bool inside = *route->at && !route->descended;
        go_up(route);
        return inside;
    }
    OWNED_MEMORY char *above = route->at;
    route->at = path_join(above, part);
    route->descended = true;
    OWNED_MEMORY char *target = target_here(route);
    route->hops += target != NULL;
    return !target || follow(route, target);
}

bool link_leads_out(const struct baseline *baseline, const struct deltas *deltas,
                    const struct delta *link)
{
    OWNED(route_free) struct route route = {baseline, deltas, text_copy(link->path), text_copy("")};
    bool inside = follow(&route, link->after.state.target);
    while (inside && route.hops <= HOP_LIMIT && route.ahead[route.consumed]) {
        const char *rest = route.ahead + route.consumed;
        OWNED_MEMORY char *part = text_slice(rest, strcspn(rest, "/"));
        route.consumed += strlen(part) + 1;
        inside = take_part(&route, part);
    }
    return !inside;
}
