#include "engine/sandbox/interpreters/toolchain.h"

#include <string.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/install.h"

/* One folder of a toolchain. A toolchain is installed if its first one is found. */
struct toolchain_folder {
    const char *toolchain;
    /* It is where a variable says, or above a program on PATH, or at a usual place in the home, */
    const char *variable;
    const char *program;
    const char *usual;
    const char *marker; /* provided that it holds this. */
    /* Globs in it. Only what is named is exposed, so settings and tokens stay out. */
    const char *parts;
    const char *path;
    const char *setting; /* a further variable for scripts */
    /* For a folder that must be writable: the one in the script's home that links to its parts. */
    const char *writable_root;
    const char *launcher; /* a program that does nothing without this folder */
};

static const struct toolchain_folder toolchain_folders[] = {
    {"rust", "CARGO_HOME", NULL, ".cargo", "bin/cargo,registry", "bin,registry,git", "bin",
     "CARGO_NET_OFFLINE=true", SANDBOX_HOME "/.cargo"},
    {"rust", "RUSTUP_HOME", NULL, ".rustup", "toolchains", "toolchains,update-hashes,settings.toml",
     .launcher = "rustup"},
    {"node", "NVM_DIR", NULL, ".nvm,.config/nvm", "versions/node",
     "nvm.sh,nvm-exec,alias,versions/node/*/{" PREFIX_PARTS "}"},
    {"go", "GOROOT", "go", "sdk/go*", "src/runtime/proc.go", "bin,pkg,src,lib,VERSION,go.env",
     "bin"},
    {"go", "GOMODCACHE", NULL, "go/pkg/mod", "cache/download", "*.*,cache/download"},
    {"go", NULL, NULL, "go", "bin", "bin", "bin"},
    {"uv", NULL, "uv", ".local,.cargo", "bin/uv", "bin/uv,bin/uvx", "bin"},
    {"uv", "UV_PYTHON_INSTALL_DIR", NULL, ".local/share/uv/python", "*", "*"},
    {"conda", NULL, "conda", "miniforge3,miniconda3,anaconda3", "condabin/conda",
     "condabin,etc/profile.d,{,envs/*/}{conda-meta/history," PREFIX_PARTS "}", "condabin"},
    {"sdkman", "SDKMAN_DIR", NULL, ".sdkman", "candidates", "candidates",
     "candidates/*/current/bin"},
    {"sdkman", "JAVA_HOME", NULL, ".sdkman/candidates/java/current", "bin/java",
     PREFIX_PARTS ",conf,release"},
};

/* Adds the folder two above each file that the program's name leads to on PATH. */
static void add_program_roots(const char *program, struct strings *roots)
{
    OWNED_MEMORY char *path = text_copy(getenv("PATH"));
    for (char *rest = path, *folder; (folder = strsep(&rest, ":"));) {
        OWNED_MEMORY char *name = text_format("%s/%s", folder, program);
        OWNED_MEMORY char *real = folder[0] == '/' ? realpath(name, NULL) : NULL;
        OWNED_MEMORY char *bin = real ? path_parent(real) : NULL;
        if (bin)
            strings_add_owned(roots, path_parent(bin));
    }
}

/* The real path of the folder, or NULL. */
static char *find_root(const struct toolchain_folder *folder)
{
    OWNED_STRINGS struct strings roots = {0};
    if (folder->variable && getenv(folder->variable))
        strings_add(&roots, getenv(folder->variable));
    if (folder->program)
        add_program_roots(folder->program, &roots);
    install_match(path_home(), folder->usual, &roots);
    list_each (root, &roots) {
        OWNED_STRINGS struct strings seen = {0};
        OWNED_MEMORY char *real = realpath(*root, NULL);
        if (real)
            install_match(real, folder->marker, &seen);
        if (seen.count)
            return take(real);
    }
    return NULL;
}

static void link_parts(const struct toolchain_folder *folder, const char *root,
                       struct shortcuts *shortcuts)
{
    OWNED_STRINGS struct strings parts = {0};
    install_match(root, folder->parts, &parts);
    list_each (part, &parts)
        *list_add(shortcuts) = (struct shortcut){
            .path = text_format("%s/%s", folder->writable_root, path_name(*part)),
            .target = text_copy(*part),
        };
}

static void expose_folder(const struct toolchain_folder *folder, const char *root,
                          const struct exposure *exposure, struct strings *path)
{
    struct strings *environment = &exposure->found->environment;
    install_expose_parts(exposure, root, folder->parts);
    if (folder->path)
        install_match(root, folder->path, path);
    if (folder->writable_root)
        link_parts(folder, root, &exposure->found->shortcuts);
    if (folder->variable)
        strings_add_owned(environment,
                          text_format("%s=%s", folder->variable, folder->writable_root ?: root));
    if (folder->setting)
        strings_add(environment, folder->setting);
}

void toolchain_expose_for(const char *launcher, const char *workspace, struct interpreters *found)
{
    for (const struct toolchain_folder *one = toolchain_folders;
         one < toolchain_folders + COUNT_OF(toolchain_folders); one++) {
        OWNED_STRINGS struct strings unused = {0};
        OWNED_MEMORY char *root = text_equal(one->launcher, launcher) ? find_root(one) : NULL;
        if (root)
            expose_folder(one, root, &(struct exposure){found, workspace}, &unused);
    }
}

static void list_names(struct strings *names)
{
    for (size_t i = 0; i < COUNT_OF(toolchain_folders); i++)
        if (!strings_contain(names, toolchain_folders[i].toolchain))
            strings_add(names, toolchain_folders[i].toolchain);
}

bool toolchain_expose(const char *name, const char *workspace, struct interpreters *found,
                      struct strings *path, struct error *error)
{
    bool known = false;
    for (const struct toolchain_folder *one = toolchain_folders;
         one < toolchain_folders + COUNT_OF(toolchain_folders); one++) {
        if (!text_equal(one->toolchain, name))
            continue;
        OWNED_MEMORY char *root = find_root(one);
        if (!root && !known)
            return error_set(error, "it is not installed in the home folder (looked in %s)%s",
                             one->usual, one->program ? " or on PATH" : "");
        if (root)
            expose_folder(one, root, &(struct exposure){found, workspace}, path);
        known = true;
    }
    OWNED_STRINGS struct strings names = {0};
    list_names(&names);
    OWNED_MEMORY char *choices = strings_join(&names, ", ");
    return known || error_set(error, "expected one of %s", choices);
}

void toolchains_detect(struct strings *names)
{
    OWNED_STRINGS struct strings all = {0};
    list_names(&all);
    list_each (name, &all) {
        OWNED(interpreters_free) struct interpreters found = {0};
        OWNED_STRINGS struct strings path = {0};
        struct error ignored;
        if (toolchain_expose(*name, NULL, &found, &path, &ignored) && found.exposed.count)
            strings_add(names, *name);
    }
}
