#include "engine/workspace/apply/swap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "engine/workspace/apply/check.h"
#include "engine/workspace/node.h"

/* A unit's names, all in one folder. */
struct names {
    struct tree_node node;
    char *aside;
    char *spare; /* where two files cannot be exchanged in one call, as on NFS */
};

static void names_free(struct names *names)
{
    node_close(&names->node);
    free(names->aside);
    free(names->spare);
}

static bool names_find(const struct plan *plan, const struct delta *unit, struct names *names,
                       struct error *error)
{
    names->aside = plan_staged_name(plan, unit);
    names->spare = text_format("%s-spare", names->aside);
    return plan_find(plan, unit->path, &names->node, error);
}

static bool exists(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool move(int folder, const char *from, const char *to)
{
    if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    if (!exists(folder, to))
        return renameat(folder, from, folder, to) == 0;
    errno = EEXIST;
    return false;
}

static bool exchange(const struct names *names)
{
    int folder = names->node.folder;
    const char *name = names->node.name;
    return renameat2(folder, name, folder, names->aside, RENAME_EXCHANGE) == 0 ||
           (errno == EINVAL && move(folder, name, names->spare) &&
            move(folder, names->aside, name) && move(folder, names->spare, names->aside));
}

/* Sets errno on failure. */
static bool swap(const struct names *names, const struct file_version *from,
                 const struct file_version *to)
{
    if (from->state.type == FILE_NONE)
        return move(names->node.folder, names->aside, names->node.name);
    if (to->state.type == FILE_NONE)
        return move(names->node.folder, names->node.name, names->aside);
    return exchange(names);
}

bool swap_in(const struct plan *plan, const struct delta *unit, struct flush *flush,
             struct strings *conflicts, struct error *error)
{
    OWNED(names_free) struct names names = {.node.folder = -1};
    if (!names_find(plan, unit, &names, error))
        return false;
    if (names.node.folder >= 0 && swap(&names, plan_from(plan, unit), plan_to(plan, unit)))
        return flush_add(flush, names.node.folder, error);
    if (names.node.folder >= 0 && errno != ENOENT && errno != EEXIST)
        return error_system(error, "cannot replace %s", unit->path);
    strings_add(conflicts, unit->path);
    return true;
}

/* Someone has built on the new file, so it stays, and what it displaced gets a name beside it. */
static bool rescue(const struct names *names, const char *displaced)
{
    OWNED_MEMORY char *name = text_format("signoff-rescued-%s",
                                          displaced + sizeof(STAGED_PREFIX) - 1);
    return move(names->node.folder, displaced, name) || errno == ENOENT;
}

/* Ends an exchange in three renames that was cut short, at whichever end is nearer. */
static bool mend_exchange(const struct names *names)
{
    int folder = names->node.folder;
    return !exists(folder, names->spare) || move(folder, names->spare, names->aside) ||
           (errno == EEXIST && move(folder, names->spare, names->node.name)) ||
           (errno == EEXIST && rescue(names, names->spare));
}

bool swap_back(const struct plan *plan, const struct delta *unit, struct flush *flush,
               struct error *error)
{
    OWNED(names_free) struct names names = {.node.folder = -1};
    OWNED_STRINGS struct strings aside = {0};
    OWNED_STRINGS struct strings in_place = {0};
    if (!names_find(plan, unit, &names, error))
        return false;
    if (names.node.folder < 0)
        return true;
    if (!mend_exchange(&names))
        return error_system(error, "cannot put %s back", unit->path);
    if (!check_unit(plan, unit, STAGED, true, &aside, error) ||
        (aside.count && !check_unit(plan, unit, IN_PLACE, true, &in_place, error)))
        return false;
    bool mended = in_place.count
                      ? rescue(&names, names.aside)
                      : !aside.count || swap(&names, plan_to(plan, unit), plan_from(plan, unit));
    return mended ? flush_add(flush, names.node.folder, error)
                  : error_system(error, "cannot put %s back", unit->path);
}
