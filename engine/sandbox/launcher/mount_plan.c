#include "engine/sandbox/launcher/mount_plan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/mounts.h"
#include "engine/sandbox/init/observe/dns_stub.h"

/*
 * The host's system. Of /etc it has only what programs need in order to run, never what may hold a
 * password: no gitconfig, npmrc, pip.conf, Maven settings or private keys.
 */
static const char *const host_system[] = {
    "/{usr,bin,sbin,lib,lib32,lib64,libx32}",
    "/etc/{alternatives,ld.so.cache,ld.so.conf,ld.so.conf.d,ld-musl-*}",
    "/etc/{localtime,timezone,locale.alias,os-release,debian_version,issue,*-release}",
    "/etc/{protocols,services,gai.conf,mime.types,magic,shells,inputrc,terminfo,manpath.config}",
    "/etc/{ssl/certs,ssl/cert.pem,ssl/openssl.cnf,ca-certificates/extracted,crypto-policies}",
    "/etc/pki/{ca-trust,java,tls/certs,tls/cert.pem,tls/openssl.cnf}",
    "/etc/{fonts,matplotlibrc,papersize,ImageMagick-*,ghostscript,groff,texmf,xml,sgml}",
    "/etc/{python3*,perl,R,java,java-*,maven/m2.conf,maven/logging,mono,php,fpc*.cfg,gnucobol}",
    "/etc/{rpc,networks,X11/rgb.txt,dictionaries-common,libreoffice,asciidoc}",
    "/etc/chromium.d/{default-flags,dev-shm}",
    "/etc/{emacs,octave,openmpi,ocamlfind.conf,ocamlfind.conf.d,groovy}",
    "/var/lib/{aspell,ispell,dictionaries-common,libreoffice,sgml-base,xml-core}",
    "/var/{cache/fontconfig,lib/texmf,lib/ghostscript,lib/ghc,lib/gems,lib/dpkg}",
};

/* What programs expect to find on any host. */
static const struct mount_entry host_skeleton[] = {
    {MOUNT_FOLDER, "/home"},          {MOUNT_FOLDER, "/mnt"},
    {MOUNT_FOLDER, "/opt"},           {MOUNT_FOLDER, "/srv"},
    {MOUNT_FOLDER, "/var/log"},       {MOUNT_LINK, "/var/lock", "/run/lock"},
    {MOUNT_LINK, "/var/run", "/run"},
};

/* An image's system is all of it but these. */
static const char *const not_from_image[] = {
    "/dev",         "/proc",        "/sys",          "/run",
    "/tmp",         "/var/tmp",     "/root",         "/home",
    SANDBOX_FOLDER, SANDBOX_INPUTS, SANDBOX_HOME,    "/etc/shadow",
    "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private",
};

static const struct mount_entry fixed_shared[] = {
    {MOUNT_TEXT, "/etc/hostname", "sandbox\n"},
    {MOUNT_TEXT, "/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 sandbox\n::1 ip6-localhost\n"},
    {MOUNT_TEXT, "/etc/machine-id", "5a4db0c55a4db0c55a4db0c55a4db0c5\n"},
    {MOUNT_TEXT, "/etc/host.conf", "multi on\n"},
    {MOUNT_TEXT, "/etc/resolv.conf", "nameserver " DNS_STUB_ADDRESS "\n"},
    {MOUNT_TEXT, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {MOUNT_LINK, "/etc/mtab", "/proc/self/mounts"},
    {MOUNT_DEVICE, "/dev/null", "/dev/null"},
    {MOUNT_DEVICE, "/dev/zero", "/dev/zero"},
    {MOUNT_DEVICE, "/dev/full", "/dev/full"},
    {MOUNT_DEVICE, "/dev/random", "/dev/random"},
    {MOUNT_DEVICE, "/dev/urandom", "/dev/urandom"},
    {MOUNT_DEVICE, "/dev/tty", "/dev/tty"},
    {MOUNT_LINK, "/dev/ptmx", "pts/ptmx"},
    {MOUNT_LINK, "/dev/fd", "/proc/self/fd"},
    {MOUNT_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {MOUNT_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {MOUNT_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {MOUNT_LINK, "/run/lock", "/tmp"},
};

static const struct mount_entry fixed_own[] = {
    {MOUNT_PRIVATE, "/tmp", "tmp"},      {MOUNT_PRIVATE, "/var/tmp", "var-tmp"},
    {MOUNT_PRIVATE, "/dev/shm", "shm"},  {MOUNT_PRIVATE, SANDBOX_HOME, "home"},
    {MOUNT_FRESH, "/dev/pts", "devpts"}, {MOUNT_FRESH, "/proc", "proc"},
};

/* These tell of the host, whatever the namespace. */
static const char *const blanked[] = {"/proc/keys", "/proc/cmdline", "/proc/bootconfig"};

#define PROCESSORS "/sys/devices/system/cpu"

/* What the plan is made from. */
struct host_layout {
    struct mounts mounts;
    char *home;               /* real; NULL for a system account's, which is not its own */
    struct aliases workspace; /* its other paths, where nothing masks its secrets */
    struct aliases homes;     /* the other paths of the home folder */
};

enum mount_origin { SOURCE_HOST, SOURCE_IMAGE, SOURCE_EXPOSED };

/* How host paths become mount entries. */
struct planner {
    struct mount_plan *result;
    const struct host_layout *host;
    enum mount_origin source;
    struct mount_entries
        *programs;          /* takes the folders of the system that each sandbox mounts anew */
    struct strings omitted; /* host paths */
    size_t prefix;          /* how much of a host path is not part of the path inside */
};

static void add_entry(struct mount_entries *entries, enum mount_kind kind, const char *path,
                      const char *source)
{
    *list_add(entries) = (struct mount_entry){kind, text_copy(path), text_copy(source)};
}

static void add_table(struct mount_entries *entries, const struct mount_entry *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_entry(entries, table[i].kind, table[i].path, table[i].source);
}

static bool any_below(const struct strings *paths, const char *folder)
{
    list_each (path, paths) {
        const char *rest = path_below(folder, *path);
        if (rest && *rest)
            return true;
    }
    return false;
}

static bool lies_in_none(const char *const *folders, const char *path)
{
    while (*folders && !path_below(*folders, path))
        folders++;
    return !*folders;
}

static bool lies_in_any(const struct strings *folders, const char *path)
{
    list_each (folder, folders) {
        if (path_below(*folder, path))
            return true;
    }
    return false;
}

/* What the system's folders are split into is made once. */
static void add_shown(const struct planner *planner, enum mount_kind kind, const char *source,
                      const char *content)
{
    struct mount_plan *result = planner->result;
    add_entry(planner->source == SOURCE_EXPOSED ? &result->own : &result->shared, kind,
              source + planner->prefix, content);
}

static void show(const struct planner *planner, const char *source);

/* A folder that cannot be shown whole is shown name by name. */
static void show_in_parts(const struct planner *planner, const char *source)
{
    OWNED_FD int folder = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (source[planner->prefix])
        add_shown(planner, MOUNT_FOLDER, source, NULL);
    folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        OWNED_MEMORY char *inner = text_format("%s/%s", source, *name);
        show(planner, inner);
    }
}

/* A bound file would vanish when the host replaced it, so the system's small ones are copied. */
static void show_file(const struct planner *planner, const char *source, const struct stat *status)
{
    if (planner->source == SOURCE_EXPOSED || !path_below("/etc", source + planner->prefix) ||
        status->st_mode & S_IXOTH)
        add_shown(planner, MOUNT_BIND, source, source);
    else if (status->st_mode & S_IROTH)
        add_shown(planner, MOUNT_COPY, source, source);
}

/* Exposing /tmp or /var must not cover the script's own folders. */
static bool holds_own_mount(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(fixed_own); i++) {
        if (path_below(folder, fixed_own[i].path))
            return true;
    }
    return false;
}

/* Is this a part of the system where programs are installed? */
static bool has_programs(const char *path)
{
    return lies_in_none(WORDS("/etc", "/var", "/sys"), path) ||
           !lies_in_none(WORDS("/var/lib/gems", "/var/lib/ghc"), path);
}

/*
 * An overlay cuts off sockets and pipes, but stops at a mount, and remembers what it has looked up.
 * So where programs are installed, each sandbox gets a new one. The other folders of /etc and /var
 * are too many for that, and get one for all. /sys can hold neither sockets nor pipes.
 */
static void show_folder(const struct planner *planner, const char *source)
{
    const char *path = source + planner->prefix;
    if (any_below(&planner->omitted, source) || holds_own_mount(path) ||
        mounts_any_below(&planner->host->mounts, source))
        show_in_parts(planner, source);
    else if (planner->source == SOURCE_EXPOSED)
        add_shown(planner, MOUNT_OVERLAY, source, source);
    else if (has_programs(path))
        add_entry(planner->programs, MOUNT_SYSTEM, path, source);
    else
        add_shown(planner, path_below("/sys", path) ? MOUNT_BIND : MOUNT_SYSTEM, source, source);
}

static void show(const struct planner *planner, const char *source)
{
    char target[PATH_MAX] = "";
    struct stat status;
    if (lies_in_any(&planner->omitted, source) || lstat(source, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode) && readlink(source, target, sizeof target - 1) > 0)
        add_shown(planner, MOUNT_LINK, source, target);
    if (S_ISREG(status.st_mode))
        show_file(planner, source, &status);
    if (S_ISDIR(status.st_mode))
        show_folder(planner, source);
}

/* A system folder stays one, though someone mounts it into a home or a workspace. */
static void omit_below(struct planner *planner, const char *top, const struct aliases *aliases,
                       bool even_origins)
{
    list_each (alias, aliases) {
        const char *rest = path_below(top, alias->path);
        if (rest && *rest && (even_origins || !alias->is_origin))
            strings_add(&planner->omitted, alias->path);
    }
}

/* Leaves out what is concealed, `more`, and second mounts of the home folder and the workspace. */
static void show_top(struct planner planner, const char *top, const struct strings *more)
{
    strings_add_all(&planner.omitted, &planner.result->concealed);
    strings_add_all(&planner.omitted, more);
    omit_below(&planner, top, &planner.host->homes, false);
    omit_below(&planner, top, &planner.host->workspace, planner.source == SOURCE_EXPOSED);
    show(&planner, top);
    strings_free(&planner.omitted);
}

static void find_host_system(struct strings *paths)
{
    for (size_t i = 0; i < COUNT_OF(host_system); i++) {
        glob_t found = {0};
        glob(host_system[i], GLOB_BRACE, NULL, &found);
        for (size_t match = 0; match < found.gl_pathc; match++)
            strings_add(paths, found.gl_pathv[match]);
        globfree(&found);
    }
}

static void add_with_subfolders(struct strings *folders, const char *path)
{
    struct stat status;
    DIR *folder = lstat(path, &status) == 0 && S_ISDIR(status.st_mode) ? opendir(path) : NULL;
    if (!folder)
        return;
    strings_add(folders, path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
            !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..")) {
            OWNED_MEMORY char *inner = text_format("%s/%s", path, entry->d_name);
            add_with_subfolders(folders, inner);
        }
    }
    closedir(folder);
}

void mount_plan_shared_folders(struct strings *folders)
{
    OWNED_STRINGS struct strings paths = {0};
    find_host_system(&paths);
    list_each (path, &paths) {
        if (!has_programs(*path))
            add_with_subfolders(folders, *path);
    }
}

/* Some sites keep homes below /usr. */
static void show_host(struct mount_plan *result, const struct host_layout *host,
                      struct mount_entries *programs)
{
    OWNED_STRINGS struct strings omitted = {0};
    if (host->home && path_below("/usr", host->home))
        strings_add(&omitted, host->home);
    add_table(&result->shared, host_skeleton, COUNT_OF(host_skeleton));
    OWNED_STRINGS struct strings paths = {0};
    find_host_system(&paths);
    list_each (path, &paths)
        show_top((struct planner){result, host, SOURCE_HOST, programs}, *path, &omitted);
}

/* The image gives way wherever something else must be mounted. */
static bool show_image(struct mount_plan *result, const struct host_layout *host,
                       const struct sandbox_plan *plan, struct mount_entries *programs,
                       struct error *error)
{
    OWNED_MEMORY char *image = realpath(plan->rootfs, NULL);
    struct stat status;
    if (!image || stat(image, &status) < 0)
        return error_system(error, "cannot use the image %s", plan->rootfs);
    if (!S_ISDIR(status.st_mode) || text_equal(image, "/") ||
        lies_in_any(&result->concealed, image))
        return error_set(error, "the image %s must be a folder of its own, unpacked", plan->rootfs);
    OWNED_STRINGS struct strings omitted = {0};
    for (size_t i = 0; i < COUNT_OF(not_from_image); i++)
        strings_add_owned(&omitted, text_format("%s%s", image, not_from_image[i]));
    list_each (entry, &result->own)
        strings_add_owned(&omitted, text_format("%s%s", image, entry->path));
    if (plan->workspace)
        strings_add_owned(&omitted, text_format("%s%s", image, plan->workspace));
    if (plan->workspace && path_below(image, plan->workspace))
        strings_add(&omitted, plan->workspace);
    if (host->home && path_below(image, host->home))
        strings_add(&omitted, host->home);
    add_entry(&result->shared, MOUNT_FOLDER, "/home", NULL);
    show_top((struct planner){result, host, SOURCE_IMAGE, programs, .prefix = strlen(image)}, image,
             &omitted);
    return true;
}

/* Where the workspace has what lies at another path of it, or NULL. The caller frees it. */
static char *path_in_workspace(const struct host_layout *host, const char *path)
{
    list_each (alias, &host->workspace) {
        if (path_below(alias->path, path))
            return text_format("%s%s", alias->original, path + strlen(alias->path));
    }
    return NULL;
}

char *mount_plan_exposable(const char *path, struct error *error)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        error_format_errno(error, "cannot expose %s", path);
    else if (text_equal(real, "/") || path_below("/proc", real) || path_below("/dev", real))
        error_format(error, "cannot expose %s, which the sandbox has its own of", path);
    else
        return take(real);
    return NULL;
}

/* A path is shown where it really lies, so no second spelling gets round what is hidden there. */
static bool show_exposed(struct mount_plan *result, const struct host_layout *host,
                         const char *path, const char *workspace, struct error *error)
{
    OWNED_MEMORY char *real = mount_plan_exposable(path, error);
    if (!real)
        return false;
    if (!workspace || !path_below(workspace, real)) {
        OWNED_MEMORY char *masked = path_in_workspace(host, real);
        if (masked)
            add_entry(&result->own, MOUNT_LINK, real, masked);
        else
            show_top((struct planner){result, host, SOURCE_EXPOSED}, real, &(struct strings){0});
    }
    if (!text_equal(path, real))
        add_entry(&result->own, MOUNT_LINK, path, real);
    return true;
}

static bool plan_own(struct mount_plan *result, const struct host_layout *host,
                     const struct launcher_setup *setup, struct error *error)
{
    add_table(&result->own, fixed_own, COUNT_OF(fixed_own));
    for (size_t i = 0; i < COUNT_OF(blanked); i++) {
        if (access(blanked[i], F_OK) == 0)
            add_entry(&result->own, MOUNT_DEVICE, blanked[i], "/dev/null");
    }
    list_each (path, &setup->plan.exposed) {
        if (!show_exposed(result, host, *path, setup->plan.workspace, error))
            return false;
    }
    list_each (shortcut, &setup->shortcuts)
        add_entry(&result->own, shortcut->target ? MOUNT_LINK : MOUNT_PROGRAM, shortcut->path,
                  shortcut->target ? shortcut->target : shortcut->script);
    return true;
}

static void add_accounts(struct mount_entries *entries, struct owner user)
{
    OWNED_MEMORY char *users = text_format("root:x:0:0::/root:/bin/sh\n"
                                           "sandbox:x:%u:%u::" SANDBOX_HOME ":/bin/sh\n"
                                           "nobody:x:65534:65534::/nonexistent:/bin/false\n",
                                           user.uid, user.gid);
    OWNED_MEMORY char *groups = text_format("root:x:0:\nsandbox:x:%u:\nnogroup:x:65534:\n",
                                            user.gid);
    add_entry(entries, MOUNT_TEXT, "/etc/passwd", users);
    add_entry(entries, MOUNT_TEXT, "/etc/group", groups);
}

static void host_free(struct host_layout *host)
{
    mounts_free(&host->mounts);
    free(host->home);
    aliases_free(&host->workspace);
    aliases_free(&host->homes);
}

static bool is_own_home(const char *home)
{
    struct stat status;
    const char *rest = path_below("/usr", home);
    return !text_equal(home, "/") && (!rest || strchr(rest, '/')) && stat(home, &status) == 0 &&
           status.st_uid == geteuid();
}

static bool host_read(struct host_layout *host, const struct launcher_setup *setup,
                      struct error *error)
{
    if (!mounts_read(&host->mounts, error))
        return false;
    OWNED_MEMORY char *home = setup->home ? realpath(setup->home, NULL) : NULL;
    host->home = home && is_own_home(home) ? take(home) : NULL;
    if (host->home)
        aliases_find(&host->mounts, host->home, &host->homes);
    if (setup->plan.workspace)
        aliases_find(&host->mounts, setup->plan.workspace, &host->workspace);
    return true;
}

static void conceal(struct mount_plan *result, const struct host_layout *host, const char *path)
{
    OWNED_MEMORY char *real = path_real(path, NULL);
    strings_add(&result->concealed, real);
    aliases_add_paths(&host->mounts, real, &result->concealed);
}

static bool plan_begin(const struct launcher_setup *setup, struct host_layout *host,
                       struct mount_plan *result, struct error *error)
{
    if (!host_read(host, setup, error))
        return false;
    list_each (path, &setup->plan.concealed)
        conceal(result, host, *path);
    if (setup->plan.spool)
        conceal(result, host, setup->plan.spool);
    return true;
}

/* At a start the sandbox's folders are mounted over what is exposed. Here they are in place. */
bool mount_plan_addition(const struct launcher_setup *setup, const struct expose_request *request,
                         struct mount_plan *result, struct error *error)
{
    OWNED(host_free) struct host_layout host = {0};
    if (!plan_begin(setup, &host, result, error))
        return false;
    for (const char *const *own = WORDS(SANDBOX_INPUTS, SANDBOX_SCRIPTS, SANDBOX_HOME,
                                        "/run/signoff", request->mount_point);
         *own; own++)
        strings_add(&result->concealed, *own);
    if (!show_exposed(result, &host, request->path, setup->plan.workspace, error))
        return false;
    struct mount_entries *entries = &result->own;
    for (size_t i = entries->count; i-- > 0;) {
        if (lies_in_any(&result->concealed, entries->items[i].path)) {
            schema_free(&mount_entry_schema, &entries->items[i]);
            list_remove(entries, i);
        }
    }
    return true;
}

bool mount_plan_make(const struct launcher_setup *setup, const struct identity *identity,
                     struct mount_plan *result, struct error *error)
{
    const struct sandbox_plan *plan = &setup->plan;
    OWNED(host_free) struct host_layout host = {0};
    if (!plan_begin(setup, &host, result, error))
        return false;
    add_table(&result->shared, fixed_shared, COUNT_OF(fixed_shared));
    add_accounts(&result->shared, identity->inside);
    show_top((struct planner){result, &host, SOURCE_HOST}, PROCESSORS, &(struct strings){0});
    if (!plan_own(result, &host, setup, error))
        return false;
    struct mount_entries programs = {0};
    if (!plan->rootfs)
        show_host(result, &host, &programs);
    else if (!show_image(result, &host, plan, &programs, error))
        return false;
    /* They go first, as anything else may lie in them. */
    list_each (entry, &result->own)
        *list_add(&programs) = *entry;
    free(result->own.items);
    result->own = programs;
    return true;
}

void mount_plan_free(struct mount_plan *result)
{
    schema_free_list(&mount_entry_schema, &result->shared);
    schema_free_list(&mount_entry_schema, &result->own);
    strings_free(&result->concealed);
}
