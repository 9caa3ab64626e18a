#include "engine/sandbox/interpreters/missing.h"

#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/programs.h"

/* A script writes its own errors, so these bound what it can ask about the host, and at what cost.
 */
enum { TAIL_SIZE = 16 << 10, LOOKUP_LIMIT = 16, NOTE_LIMIT = 3 };

static const char *const complaints[] = {
    "no such file", "ENOENT", "not found", "cannot find", "can't open", "does not exist", NULL,
};

/* What a sandbox has all of already, or has its own of. */
static const char *const never_wanted[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/proc", "/sys", "/dev", "/run", NULL,
};

struct inquiry {
    const struct missing_context *context;
    struct strings asked;
    struct strings notes;
};

static void inquiry_free(struct inquiry *inquiry)
{
    strings_free(&inquiry->asked);
    strings_free(&inquiry->notes);
}

static bool may_ask(struct inquiry *inquiry, const char *subject)
{
    if (inquiry->asked.count == LOOKUP_LIMIT || inquiry->notes.count == NOTE_LIMIT ||
        strings_contain(&inquiry->asked, subject))
        return false;
    strings_add(&inquiry->asked, subject);
    return true;
}

static bool lies_in_any(const struct strings *folders, const char *path)
{
    list_each (folder, folders) {
        if (path_below(*folder, path))
            return true;
    }
    return false;
}

/* To look below an automounter's folder would send a name of the script's choosing to a server. */
static bool may_enter(const struct missing_context *context, const char *folder,
                      const struct stat *status)
{
    struct statfs system;
    return (context->is_operators || status->st_mode & S_IXOTH) && statfs(folder, &system) == 0 &&
           system.f_type != AUTOFS_SUPER_MAGIC && system.f_type != PROC_SUPER_MAGIC;
}

/* The real path, if the proposer may learn that the host has it; else NULL. */
static char *look_up(const struct missing_context *context, const char *path, struct stat *status)
{
    const struct sandbox_plan *plan = context->plan;
    OWNED_PATH_WALK struct path_walk walk = path_walk_start("", path);
    for (enum path_step step; (step = path_walk_next(&walk)) != PATH_END;) {
        const char *at = walk.at.size > 0 ? walk.at.data : "/";
        char target[PATH_MAX] = "";
        if (lies_in_any(&plan->concealed, at) || path_below(context->mount_point, at) ||
            lstat(at, status) < 0)
            return NULL;
        /* What is granted must not be something that its proposer can point elsewhere. */
        if (!context->is_operators && status->st_uid != 0 && status->st_uid != geteuid())
            return NULL;
        if (S_ISLNK(status->st_mode)
                ? readlink(at, target, sizeof target - 1) < 0 || !path_walk_follow(&walk, target)
                : *walk.rest && !may_enter(context, at, status))
            return NULL;
    }
    return path_walk_finish(&walk);
}

static char *expose_command(const struct strings *paths)
{
    OWNED_BUFFER struct buffer command = {0};
    buffer_add_text(&command, "signoff expose");
    list_each (path, paths) {
        buffer_add_byte(&command, ' ');
        text_add_quoted(&command, *path);
    }
    return buffer_take(&command);
}

static bool is_shown(const struct missing_context *context, const char *real)
{
    for (const char *const *folder = never_wanted; *folder; folder++) {
        if (path_below(*folder, real))
            return true;
    }
    return lies_in_any(&context->plan->exposed, real) ||
           lies_in_any(&context->found->exposed, real);
}

/* Nobody is sent to ask for a dot file, a private file, or a folder that holds the home folder. */
static void ask_for_path(struct inquiry *inquiry, char *path)
{
    const struct missing_context *context = inquiry->context;
    struct stat status = {0};
    OWNED_MEMORY char *real = may_ask(inquiry, path) ? look_up(context, path, &status) : NULL;
    if (!real || strstr(path, "/.") || strstr(real, "/.") || !strchr(real + 1, '/') ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) || !(status.st_mode & S_IROTH) ||
        install_is_shared(real) || is_shown(context, real))
        return;
    OWNED_MEMORY char *command = expose_command(&(struct strings){&path, 1});
    strings_add_owned(&inquiry->notes,
                      text_format("%s is on the host, but not in the sandbox; ask the operator to "
                                  "grant it read-only with `%s`",
                                  path, command));
}

/* The program, and the parts of its installation that the session lacks. */
static void ask_for_installed(struct inquiry *inquiry, const char *program, const char *real)
{
    const struct missing_context *context = inquiry->context;
    OWNED(interpreters_free) struct interpreters needed = {0};
    OWNED_STRINGS struct strings paths = {0};
    bool is_plain = programs_expose_one(&(struct exposure){&needed, context->plan->workspace},
                                        program);
    strings_add(&paths, program);
    list_each (part, &needed.exposed) {
        struct stat status;
        OWNED_MEMORY char *known = look_up(context, *part, &status);
        if (known && !text_equal(known, real) && !is_shown(context, known))
            strings_add(&paths, known);
    }
    OWNED_MEMORY char *command = expose_command(&paths);
    strings_add_owned(&inquiry->notes,
                      text_format("%s is on the operator's PATH, but not in the sandbox%s; ask the "
                                  "operator to grant it read-only with `%s`",
                                  path_name(program),
                                  is_plain ? "" : ", as it may hold a credential", command));
}

static void ask_for_program(struct inquiry *inquiry, const char *name)
{
    const struct missing_context *context = inquiry->context;
    if (!may_ask(inquiry, name))
        return;
    list_each (folder, &context->found->program_folders) {
        struct stat status = {0};
        OWNED_MEMORY char *program = text_format("%s/%s", *folder, name);
        OWNED_MEMORY char *real = look_up(context, program, &status);
        if (!real || !install_is_program("", real))
            continue;
        if ((context->is_operators || status.st_mode & S_IROTH) && !is_shown(context, real))
            ask_for_installed(inquiry, program, real);
        return;
    }
}

/* From "sh: 1: NAME: not found", "bash: NAME: command not found" or "env: 'NAME': No such ...". */
static void read_program(struct inquiry *inquiry, const char *line)
{
    static const char quotes[] = "'\"\xe2\x80\x98\x99";
    const char *end = strrchr(line, ':');
    if (!end ||
        text_index(WORDS(": not found", ": command not found", ": No such file or directory"),
                   end) < 0)
        return;
    while (end > line && strchr(quotes, end[-1]))
        end--;
    const char *start = end;
    while (start > line && start[-1] != ' ' && !strchr(quotes, start[-1]))
        start--;
    OWNED_MEMORY char *name = text_slice(start, (size_t)(end - start));
    if (*name && *name != '.' && !strchr(name, '/'))
        ask_for_program(inquiry, name);
}

/* A path runs to its closing quote; without one, to ": " or else to a space. */
static void read_paths(struct inquiry *inquiry, const char *line)
{
    static const char *const quoted[] = {"'\"`", NULL};
    static const char *const unquoted[] = {":", " :,)", NULL};
    for (const char *at = line; (at = strchr(at, '/')); at++) {
        int before = at == line ? ' ' : at[-1];
        if (!strchr(" '\"`(=", before))
            continue;
        for (const char *const *ends = strchr(" (=", before) ? unquoted : quoted; *ends; ends++) {
            OWNED_MEMORY char *path = text_slice(at, strcspn(at, *ends));
            if (strlen(path) < PATH_MAX && text_is_utf8(path, strlen(path)))
                ask_for_path(inquiry, path);
        }
    }
}

static bool complains(const char *line)
{
    for (const char *const *words = complaints; *words; words++) {
        if (strcasestr(line, *words))
            return true;
    }
    return false;
}

static void read_output(struct inquiry *inquiry, const struct buffer *output)
{
    size_t size = MIN(output->size, TAIL_SIZE);
    OWNED_MEMORY char *tail = text_slice(buffer_text(output) + output->size - size, size);
    for (char *rest = tail, *line; (line = strsep(&rest, "\r\n"));) {
        if (!complains(line))
            continue;
        read_program(inquiry, line);
        read_paths(inquiry, line);
    }
}

/* In `make 2>&1 | tail`, the complaint is on stdout and the status is tail's. */
void missing_explain(const struct missing_context *context, struct outcome *outcome)
{
    OWNED(inquiry_free) struct inquiry inquiry = {context};
    read_output(&inquiry, &outcome->err);
    read_output(&inquiry, &outcome->out);
    strings_add_all(&outcome->notes, &inquiry.notes);
}
