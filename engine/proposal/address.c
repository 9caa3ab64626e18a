#include "engine/proposal/address.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"

const struct schema gate_info_schema = SCHEMA(gate_info,
    FIELD(gate_info, version, FIELD_STRING),
    FIELD(gate_info, workspace, FIELD_STRING, .always = true),
    FIELD(gate_info, languages, FIELD_STRINGS, .always = true),
    FIELD(gate_info, sessions, FIELD_BOOL, .always = true),
    FIELD(gate_info, session_limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(gate_info, changes_gather, FIELD_BOOL),
    FIELD(gate_info, limits, FIELD_OBJECT, .schema = &limits_schema));

void gate_info_free(struct gate_info *info)
{
    schema_free(&gate_info_schema, info);
}

bool gate_info_read(const char *folder, struct gate_info *info, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s/" GATE_INFO, folder);
    OWNED_JSON json_t *object = json_read_object(AT_FDCWD, path, error);
    return object && schema_from_json(&gate_info_schema, object, info, error);
}

int liveness_fifo_open(const char *folder)
{
    OWNED_MEMORY char *path = text_format("%s/" GATE_LIVENESS_FIFO, folder);
    return open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

static const char *named_folder(const char *dir)
{
    if (!dir || !*dir)
        dir = getenv("SIGNOFF_DIR");
    return dir && *dir ? dir : NULL;
}

/* $XDG_STATE_HOME is left alone: agents start their tools without it, and would find no gate. */
char *address_states_folder(void)
{
    return text_format("%s/.local/state/signoff", path_home());
}

char *address_for_gate(const char *dir, const char *workspace)
{
    if (named_folder(dir))
        return text_copy(named_folder(dir));
    OWNED_MEMORY char *states = address_states_folder();
    if (!workspace)
        return text_format("%s/default", states);
    return text_format("%s/%.32s-%.8s", states, path_name(workspace),
                       hash_bytes(workspace, strlen(workspace)).hex);
}

struct gate_search {
    const char *cwd;
    char *best;
    bool best_runs;
    size_t best_depth;     /* the length of its workspace's path */
    struct strings others; /* in words */
};

static void consider_gate(struct gate_search *search, const char *state)
{
    OWNED_MEMORY char *folder = text_format("%s/" GATE_FOLDER, state);
    OWNED_GATE_INFO struct gate_info info = {0};
    struct error ignored;
    if (!gate_info_read(folder, &info, &ignored))
        return;
    OWNED_FD int liveness_fifo = liveness_fifo_open(folder);
    bool runs = liveness_fifo >= 0;
    if (info.workspace && !(search->cwd && path_below(info.workspace, search->cwd))) {
        strings_add_owned(&search->others,
                          text_format("--dir %s (%s for %s)", state, runs ? "running" : "stopped",
                                      info.workspace));
        return;
    }
    size_t depth = info.workspace ? strlen(info.workspace) : 0;
    if (search->best && (runs == search->best_runs ? depth < search->best_depth : !runs))
        return;
    text_replace(&search->best, state);
    search->best_runs = runs;
    search->best_depth = depth;
}

static void consider_all_gates(struct gate_search *search)
{
    OWNED_MEMORY char *states = address_states_folder();
    OWNED_FD int folder = open(states, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (folder < 0 || !folder_list(folder, &names, &ignored))
        return;
    list_each (name, &names) {
        OWNED_MEMORY char *state = text_format("%s/%s", states, *name);
        consider_gate(search, state);
    }
}

char *address_find(const char *dir, const char *cwd, struct error *error)
{
    if (named_folder(dir))
        return text_copy(named_folder(dir));
    OWNED_MEMORY char *real_cwd = realpath(cwd ? cwd : ".", NULL);
    struct gate_search search = {.cwd = real_cwd ? real_cwd : cwd};
    consider_all_gates(&search);
    OWNED_STRINGS struct strings others = search.others;
    if (search.best)
        return search.best;
    OWNED_MEMORY char *list = strings_join(&others, ", ");
    error_format(error, "no gate is running for this folder: " HOW_TO_START "%s%s",
                 others.count > 0 ? ", or name one of these: " : "", list);
    return NULL;
}
