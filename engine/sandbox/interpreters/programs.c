#include "engine/sandbox/interpreters/programs.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <dirent.h>
#include <elf.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <pcre2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/shims.h"
#include "engine/sandbox/interpreters/toolchain.h"

/* Wrappers for what `pip install --user` put in ~/.local/bin, which comes next on PATH. */
#define USER_PYTHON_PROGRAMS "/run/signoff/pip-user"

enum { SCRIPT_LIMIT = 1 << 20, INTERPRETER_DEPTH = 4 };

/* Beside the languages' own prefixes. The outermost folder above a program that fits is its top. */
static const struct installation_kind {
    const char *place;  /* a glob for the top's path */
    const char *marker; /* globs for what it must hold, or NULL */
    const char *parts;  /* globs for what is exposed of it, or NULL for all */
} installation_kinds[] = {
    {"*/node_modules"},
    {"*pnpm*", "global/*/node_modules,.tools", "global,.tools,nodejs"},
    {"*/mise/installs/*/*", NULL, "*"},
    {"*/.asdf/installs/*/*", NULL, "*"},
    {"*brew", "Cellar", "Cellar,opt,bin,sbin,lib,libexec,include,share"},
    {"*go*", "src/runtime/proc.go", "bin,pkg,src,lib,VERSION,go.env"},
    {"*", "lib/jvm.cfg", PREFIX_PARTS ",conf,release,jmods"},
};

/* Of any other folder that has a program in its bin. */
#define LIBRARY_PARTS "lib,lib64,libexec,include,share"

/* The agents' programs act as these when they are started under the name, or carry them along. */
static const struct agent_program {
    const char *agent;
    const char *name;
    const char *places; /* globs, from the folder of the agent's real program */
} agent_programs[] = {
    {"codex", "rg",
     "../codex-path/rg,../{.,../codex-linux-*,node_modules/@openai/*}/vendor/*/*path/rg"},
    {"codex", "apply_patch",
     "../{.,../codex-linux-*,node_modules/@openai/*}/vendor/*/{bin,codex}/codex"},
    {"codex", "apply_patch"},
    {"claude", "rg", "../{../claude-code-linux-*,node_modules/@anthropic-ai/*}/claude"},
    {"claude", "rg"},
};

/* A value that is written out, and is no path or variable; a key; a password in a URL. */
static const char credential_pattern[] =
    "(?i:(?:token|secret|passw(?:or)?d|passphrase|_pwd|_pass\\b|(?:api|access|private)[-_]?key)"
    "\\w{0,20}[\"']?\\s{0,4}[=:]\\s{0,4}(?:[\"'][^\\s\"'$%{<`/~]{4}|[\\w+-]{6,}+(?![(.\\[]))"
    "|--(?:token|password|api-key)\\s[\"']?\\w{6}|(?:bearer|basic)\\s(?=\\w*\\d)[\\w.+/-]{12})"
    "|PRIVATE KEY-----|://[^\\s/:@$]{1,99}:[^\\s/@${%]{1,199}@|\\bsshpass\\s+-p\\s*[^\\s$]"
    "|\\s(?:-u|--user)\\s[\"']?[\\w.@-]+:[^\\s$\"']{4}"
    "|\\b(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-|[sr]k_live_|npm_|hf_|AKIA|AIza)"
    "(?=[\\w-]*[\\dA-Z])[\\w-]{16}|hooks\\.slack\\.com/services/\\w";

static bool holds_credential(const struct buffer *script)
{
    static pcre2_code *pattern;
    if (!pattern) {
        pattern = must_exist(pcre2_compile((PCRE2_SPTR)credential_pattern, PCRE2_ZERO_TERMINATED, 0,
                                           &(int){0}, &(PCRE2_SIZE){0}, NULL));
        pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE);
    }
    pcre2_match_data *match = must_exist(pcre2_match_data_create(1, NULL));
    int found = pcre2_match(pattern, (PCRE2_SPTR)script->data, script->size, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    return found != PCRE2_ERROR_NOMATCH;
}

static bool holds_any(const char *folder, const char *patterns)
{
    OWNED_STRINGS struct strings seen = {0};
    install_match(folder, patterns, &seen);
    return seen.count > 0;
}

static bool expose_as_known_kind(const struct exposure *exposure, const char *program)
{
    for (const char *slash = program; (slash = strchr(slash + 1, '/'));) {
        OWNED_MEMORY char *top = text_slice(program, (size_t)(slash - program));
        for (const struct installation_kind *kind = installation_kinds;
             kind < installation_kinds + COUNT_OF(installation_kinds); kind++) {
            if (fnmatch(kind->place, top, 0) != 0 ||
                (kind->marker && !holds_any(top, kind->marker)) || install_is_shared(top))
                continue;
            if (kind->parts)
                install_expose_parts(exposure, top, kind->parts);
            else
                install_expose_path(exposure, top);
            return true;
        }
    }
    return false;
}

/* A checkout is someone's project, and the lib of /var or /home is nobody's installation. */
static bool is_plain_prefix(const char *prefix)
{
    return *prefix && strchr(prefix + 1, '/') && !install_is_shared(prefix) &&
           !holds_any(prefix, ".git");
}

struct program_search {
    const struct exposure *exposure;
    struct strings examined; /* folders whose installation has been looked for */
};

static void program_search_free(struct program_search *search)
{
    strings_free(&search->examined);
}

static void expose_installation(struct program_search *search, const char *program)
{
    const struct exposure *exposure = search->exposure;
    OWNED_MEMORY char *folder = path_parent(program);
    if (install_is_provided(exposure, program) || strings_contain(&search->examined, folder))
        return;
    strings_add(&search->examined, folder);
    OWNED_MEMORY char *prefix = path_parent(folder);
    if (install_expose_prefix(exposure, program))
        install_expose_venv_base(exposure, prefix);
    else if (!expose_as_known_kind(exposure, program) && text_ends(folder, "/bin") &&
             is_plain_prefix(prefix))
        install_expose_parts(exposure, prefix, LIBRARY_PARTS);
}

/* Whoever can get a change kept could point a link in the workspace at anything. */
static bool follow(const struct exposure *exposure, const char *path, struct symlink_chain *chain)
{
    bool leads_somewhere = chain_follow("", path, chain);
    list_each (link, &chain->links) {
        if (exposure->workspace && path_below(exposure->workspace, link->path))
            return false;
    }
    return leads_somewhere;
}

/* What its first line names, or NULL. */
static char *interpreter_of(const struct buffer *start)
{
    const char *line = buffer_text(start);
    const char *path = text_starts(line, "#!") ? line + 2 + strspn(line + 2, " \t") : "";
    return *path == '/' ? text_slice(path, strcspn(path, " \t\r\n")) : NULL;
}

/* Python looks for the user's packages in the home folder, and a sandbox has its own. */
static void wrap_for_user_site(const struct exposure *exposure, const char *program,
                               const char *interpreter)
{
    OWNED_MEMORY char *folder = path_parent(program);
    OWNED_MEMORY char *base = path_parent(folder);
    if (!text_ends(folder, "/.local/bin") || !text_starts(path_name(interpreter), "python") ||
        !holds_any(base, "lib/python3*/site-packages"))
        return;
    install_expose_parts(exposure, base, "lib/python3*/site-packages");
    OWNED_BUFFER struct buffer preamble = {0};
    buffer_add_text(&preamble, "export PYTHONUSERBASE=");
    text_add_quoted(&preamble, base);
    buffer_add_byte(&preamble, '\n');
    install_add_wrapper(exposure->found, USER_PYTHON_PROGRAMS, path_name(program), preamble.data,
                        program);
}

static bool is_binary(const char *path)
{
    OWNED_BUFFER struct buffer start = {0};
    return install_read_start(path, SELFMAG, &start) && text_equal(buffer_text(&start), ELFMAG);
}

static bool expose_program(struct program_search *search, const char *path, int depth)
{
    const struct exposure *exposure = search->exposure;
    OWNED_CHAIN struct symlink_chain chain = {0};
    OWNED_BUFFER struct buffer script = {0};
    if (!follow(exposure, path, &chain) || !install_is_program("", chain.end))
        return false;
    /* A file that is only marked as executable may be any data. */
    if (!install_is_provided(exposure, chain.end) && !is_binary(chain.end) &&
        !(install_read_start(chain.end, SCRIPT_LIMIT, &script) &&
          text_starts(buffer_text(&script), "#!")))
        return false;
    list_each (name, &chain.names)
        expose_installation(search, *name);
    bool is_alone = !install_is_provided(exposure, chain.end);
    if (is_alone && script.size > 0 && holds_credential(&script))
        return false;
    install_expose_path(exposure, chain.end);
    install_copy_links(exposure, &chain);
    toolchain_expose_for(path_name(path), exposure->workspace, exposure->found);
    OWNED_MEMORY char *interpreter = interpreter_of(&script);
    if (interpreter && depth < INTERPRETER_DEPTH)
        expose_program(search, interpreter, depth + 1);
    if (interpreter && is_alone)
        wrap_for_user_site(exposure, chain.end, interpreter);
    return true;
}

bool programs_expose_one(const struct exposure *exposure, const char *program)
{
    OWNED(program_search_free) struct program_search search = {exposure};
    return expose_program(&search, program, 0);
}

/* Of a folder that sandboxes see, only a link to another folder can need more. */
static bool may_need_more(DIR *listing, const struct dirent *entry)
{
    char target[PATH_MAX] = "";
    return (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
           readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) > 0 &&
           strchr(target, '/');
}

static void expose_folder(struct program_search *search, const char *folder)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] == '.' ||
            (install_is_provided(search->exposure, folder) && !may_need_more(listing, entry)))
            continue;
        OWNED_MEMORY char *path = text_format("%s/%s", folder, entry->d_name);
        expose_program(search, path, 0);
    }
    if (listing)
        closedir(listing);
}

/* Anyone could plant a link in a folder that all may write. WSL shows Windows' programs by 9P. */
static char *usable_folder(const struct exposure *exposure, const char *folder)
{
    OWNED_CHAIN struct symlink_chain chain = {0};
    struct stat status;
    struct statfs system;
    bool usable = follow(exposure, folder, &chain) && !strchr(chain.end, ':') &&
                  !(exposure->workspace && path_below(exposure->workspace, chain.end)) &&
                  stat(chain.end, &status) == 0 && S_ISDIR(status.st_mode) &&
                  !(status.st_mode & S_IWOTH) && statfs(chain.end, &system) == 0 &&
                  !(system.f_type == V9FS_MAGIC && path_below("/mnt", chain.end));
    return usable ? take(chain.end) : NULL;
}

static char *first_program(const struct exposure *exposure, const struct strings *folders,
                           const char *name)
{
    list_each (folder, folders) {
        OWNED_MEMORY char *path = text_format("%s/%s", *folder, name);
        OWNED_CHAIN struct symlink_chain chain = {0};
        if (install_is_program("", path) && follow(exposure, path, &chain))
            return take(chain.end);
    }
    return NULL;
}

/* A sandbox makes the first shortcut of each name. */
static void link_agent_program(const struct exposure *exposure, const struct strings *folders,
                               const struct agent_program *wanted)
{
    OWNED_MEMORY char *agent = first_program(exposure, folders, wanted->agent);
    OWNED_MEMORY char *folder = path_parent(agent ?: "");
    OWNED_STRINGS struct strings candidates = {0};
    if (agent && wanted->places)
        install_match(folder, wanted->places, &candidates);
    else if (agent)
        strings_add(&candidates, agent);
    list_each (candidate, &candidates) {
        OWNED_CHAIN struct symlink_chain chain = {0};
        if (!follow(exposure, *candidate, &chain) || !is_binary(chain.end))
            continue;
        install_expose_path(exposure, chain.end);
        *list_add(&exposure->found->shortcuts) = (struct shortcut){
            text_format(AGENT_PROGRAMS "/%s", wanted->name), text_copy(chain.end)};
        return;
    }
}

/*
 * pnpm refuses a node_modules that was made with a store at another path, and left to itself would
 * put a store in the project. So the operator's path leads to an empty store of the session's own.
 */
static void place_pnpm_store(const struct exposure *exposure, const struct strings *folders)
{
    static const char own[] = SANDBOX_HOME "/.config/pnpm";
    struct interpreters *found = exposure->found;
    OWNED_MEMORY char *pnpm = first_program(exposure, folders, "pnpm");
    const char *home = getenv("PNPM_HOME");
    const char *data = getenv("XDG_DATA_HOME");
    OWNED_MEMORY char *store = home   ? path_join(home, "store")
                               : data ? path_join(data, "pnpm/store")
                                      : path_join(path_home(), ".local/share/pnpm/store");
    if (!pnpm || *store != '/' || install_is_provided(exposure, store))
        return;
    *list_add(&found->shortcuts) = (struct shortcut){path_join(own, "rc"), NULL,
                                                     text_format("store-dir=%s\n", store)};
    *list_add(&found->shortcuts) = (struct shortcut){text_copy(store), text_copy(own)};
    strings_add_owned(&found->environment, text_format("pnpm_config_store_dir=%s", store));
}

/* Whatever it is called, a folder that holds the home folder is no part of an installation. */
static void keep_home_out(struct strings *exposed)
{
    OWNED_MEMORY char *home = path_real(path_home(), NULL);
    for (size_t i = exposed->count; i-- > 0;) {
        if (path_below(exposed->items[i], home)) {
            free(exposed->items[i]);
            list_remove(exposed, i);
        }
    }
}

void programs_expose(const struct exposure *exposure, const struct strings *path, const char *here,
                     struct strings *folders)
{
    OWNED(program_search_free) struct program_search search = {exposure};
    OWNED_STRINGS struct strings direct = {0};
    list_each (folder, path)
        shims_resolve(*folder, here, &direct);
    list_each (folder, &direct) {
        OWNED_MEMORY char *real = usable_folder(exposure, *folder);
        if (!real || strings_contain(folders, real))
            continue;
        if (text_ends(real, "/.local/bin"))
            strings_add(folders, USER_PYTHON_PROGRAMS);
        strings_add(folders, real);
        expose_folder(&search, real);
    }
    for (size_t i = 0; i < COUNT_OF(agent_programs); i++)
        link_agent_program(exposure, folders, &agent_programs[i]);
    keep_home_out(&exposure->found->exposed);
    place_pnpm_store(exposure, folders);
}
