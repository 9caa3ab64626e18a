#include "engine/sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/resolver.h"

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
static const struct place host_skeleton[] = {
    {PLACE_FOLDER, "/home"},          {PLACE_FOLDER, "/mnt"},
    {PLACE_FOLDER, "/opt"},           {PLACE_FOLDER, "/srv"},
    {PLACE_FOLDER, "/var/log"},       {PLACE_LINK, "/var/lock", "/run/lock"},
    {PLACE_LINK, "/var/run", "/run"},
};

/* An image's system is all of it but these. */
static const char *const not_from_image[] = {
    "/dev",         "/proc",        "/sys",          "/run",
    "/tmp",         "/var/tmp",     "/root",         "/home",
    SANDBOX_FOLDER, SANDBOX_INPUTS, SANDBOX_HOME,    "/etc/shadow",
    "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private",
};

static const struct place fixed_shared[] = {
    {PLACE_TEXT, "/etc/hostname", "sandbox\n"},
    {PLACE_TEXT, "/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 sandbox\n::1 ip6-localhost\n"},
    {PLACE_TEXT, "/etc/machine-id", "5a4db0c55a4db0c55a4db0c55a4db0c5\n"},
    {PLACE_TEXT, "/etc/host.conf", "multi on\n"},
    {PLACE_TEXT, "/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS "\n"},
    {PLACE_TEXT, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {PLACE_LINK, "/etc/mtab", "/proc/self/mounts"},
    {PLACE_DEVICE, "/dev/null", "/dev/null"},
    {PLACE_DEVICE, "/dev/zero", "/dev/zero"},
    {PLACE_DEVICE, "/dev/full", "/dev/full"},
    {PLACE_DEVICE, "/dev/random", "/dev/random"},
    {PLACE_DEVICE, "/dev/urandom", "/dev/urandom"},
    {PLACE_DEVICE, "/dev/tty", "/dev/tty"},
    {PLACE_LINK, "/dev/ptmx", "pts/ptmx"},
    {PLACE_LINK, "/dev/fd", "/proc/self/fd"},
    {PLACE_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {PLACE_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {PLACE_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {PLACE_LINK, "/run/lock", "/tmp"},
};

static const struct place fixed_own[] = {
    {PLACE_PRIVATE, "/tmp", "tmp"},      {PLACE_PRIVATE, "/var/tmp", "var-tmp"},
    {PLACE_PRIVATE, "/dev/shm", "shm"},  {PLACE_PRIVATE, SANDBOX_HOME, "home"},
    {PLACE_FRESH, "/dev/pts", "devpts"}, {PLACE_FRESH, "/proc", "proc"},
};

/* These tell of the host, whatever the namespace. */
static const char *const blanked[] = {"/proc/keys", "/proc/cmdline", "/proc/bootconfig"};

#define PROCESSORS "/sys/devices/system/cpu"

/* How host paths become places. */
struct showing {
    struct places *places;
    const struct strings *omitted; /* host paths */
    const struct strings *mounts;  /* where no overlay may cross; NULL to bind folders instead */
    size_t prefix;                 /* how much of a host path is not part of the path inside */
};

static void add_place(struct places *places, enum place_kind kind, const char *path,
                      const char *source)
{
    *list_add(places) = (struct place){kind, text_copy(path), text_copy(source)};
}

static void add_table(struct places *places, const struct place *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_place(places, table[i].kind, table[i].path, table[i].source);
}

static bool lies_in_any(const struct strings *folders, const char *path)
{
    list_each (folder, folders) {
        if (path_below(*folder, path))
            return true;
    }
    return false;
}

static void show(const struct showing *showing, const char *source);

/* A folder that cannot be shown whole is shown name by name. */
static void show_in_parts(const struct showing *showing, const char *source)
{
    OWNED_FD int folder = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (source[showing->prefix])
        add_place(showing->places, PLACE_FOLDER, source + showing->prefix, NULL);
    folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        OWNED_MEMORY char *inner = text_format("%s/%s", source, *name);
        show(showing, inner);
    }
}

/* A bound file would vanish when the host replaced it, so the system's small ones are copied. */
static void show_file(const struct showing *showing, const char *source, const struct stat *status)
{
    const char *path = source + showing->prefix;
    if (showing->mounts || !path_below("/etc", path) || status->st_mode & S_IXOTH)
        add_place(showing->places, PLACE_BIND, path, source);
    else if (status->st_mode & S_IROTH)
        add_place(showing->places, PLACE_COPY, path, source);
}

static void show(const struct showing *showing, const char *source)
{
    const char *path = source + showing->prefix;
    char target[PATH_MAX] = "";
    struct stat status;
    if (lies_in_any(showing->omitted, source) || lstat(source, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode) && readlink(source, target, sizeof target - 1) > 0)
        add_place(showing->places, PLACE_LINK, path, target);
    if (S_ISREG(status.st_mode))
        show_file(showing, source, &status);
    if (!S_ISDIR(status.st_mode))
        return;
    if (any_below(showing->omitted, source) ||
        (showing->mounts && any_below(showing->mounts, source)))
        show_in_parts(showing, source);
    else
        add_place(showing->places, showing->mounts ? PLACE_OVERLAY : PLACE_BIND, path, source);
}

/* Some sites keep homes below /usr. A system account's is a system folder, and not its own. */
static void omit_home(struct strings *omitted, const char *home)
{
    struct stat status;
    OWNED_MEMORY char *real = home ? realpath(home, NULL) : NULL;
    const char *rest = real ? path_below("/usr", real) : NULL;
    if (rest && strchr(rest, '/') && stat(real, &status) == 0 && status.st_uid == geteuid())
        strings_add(omitted, real);
}

static void show_host(struct view *view, const char *home)
{
    OWNED_STRINGS struct strings omitted = {0};
    strings_add_all(&omitted, &view->concealed);
    omit_home(&omitted, home);
    struct showing showing = {&view->shared, &omitted};
    add_table(&view->shared, host_skeleton, COUNT_OF(host_skeleton));
    for (size_t i = 0; i < COUNT_OF(host_system); i++) {
        glob_t found = {0};
        glob(host_system[i], GLOB_BRACE, NULL, &found);
        for (size_t match = 0; match < found.gl_pathc; match++)
            show(&showing, found.gl_pathv[match]);
        globfree(&found);
    }
}

/* The image gives way wherever something else must be mounted. */
static bool show_image(struct view *view, const struct sandbox_plan *plan, struct error *error)
{
    OWNED_MEMORY char *image = realpath(plan->rootfs, NULL);
    struct stat status;
    if (!image || stat(image, &status) < 0)
        return error_system(error, "cannot use the image %s", plan->rootfs);
    if (!S_ISDIR(status.st_mode) || text_equal(image, "/") || lies_in_any(&view->concealed, image))
        return error_set(error, "the image %s must be a folder of its own, unpacked", plan->rootfs);
    OWNED_STRINGS struct strings omitted = {0};
    strings_add_all(&omitted, &view->concealed);
    for (size_t i = 0; i < COUNT_OF(not_from_image); i++)
        strings_add_owned(&omitted, text_format("%s%s", image, not_from_image[i]));
    list_each (place, &view->own)
        strings_add_owned(&omitted, text_format("%s%s", image, place->path));
    if (plan->workspace)
        strings_add_owned(&omitted, text_format("%s%s", image, plan->workspace));
    show(&(struct showing){&view->shared, &omitted, NULL, strlen(image)}, image);
    return true;
}

/* A path is shown where it really lies, so no second spelling gets round what is hidden there. */
static bool show_exposed(const struct showing *showing, const char *path, const char *workspace,
                         struct error *error)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        return error_system(error, "cannot expose %s", path);
    if (text_equal(real, "/") || path_below("/proc", real) || path_below("/dev", real))
        return error_set(error, "cannot expose %s, which the sandbox has its own of", path);
    if (!workspace || !path_below(workspace, real))
        show(showing, real);
    if (!text_equal(path, real))
        add_place(showing->places, PLACE_LINK, path, real);
    return true;
}

static bool plan_own(struct view *view, const struct setup *setup, struct error *error)
{
    OWNED_STRINGS struct strings mounts = {0};
    if (!mount_list_points(&mounts, error))
        return false;
    add_table(&view->own, fixed_own, COUNT_OF(fixed_own));
    /* Exposing /tmp or /var must not cover the script's own folders. */
    list_each (place, &view->own)
        strings_add_owned(&mounts, text_format("%s/.", place->path));
    for (size_t i = 0; i < COUNT_OF(blanked); i++) {
        if (access(blanked[i], F_OK) == 0)
            add_place(&view->own, PLACE_DEVICE, blanked[i], "/dev/null");
    }
    struct showing showing = {&view->own, &view->concealed, &mounts};
    list_each (path, &setup->plan.exposed) {
        if (!show_exposed(&showing, *path, setup->plan.workspace, error))
            return false;
    }
    if (setup->plan.git_objects) {
        OWNED_MEMORY char *objects = path_real(setup->plan.git_objects, NULL);
        add_place(&view->own, PLACE_OVERLAY, SANDBOX_GIT_OBJECTS, objects);
    }
    list_each (shortcut, &setup->shortcuts)
        add_place(&view->own, shortcut->target ? PLACE_LINK : PLACE_PROGRAM, shortcut->path,
                  shortcut->target ? shortcut->target : shortcut->script);
    return true;
}

static void add_accounts(struct places *places, struct owner user)
{
    OWNED_MEMORY char *users = text_format("root:x:0:0::/root:/bin/sh\n"
                                           "sandbox:x:%u:%u::" SANDBOX_HOME ":/bin/sh\n"
                                           "nobody:x:65534:65534::/nonexistent:/bin/false\n",
                                           user.uid, user.gid);
    OWNED_MEMORY char *groups = text_format("root:x:0:\nsandbox:x:%u:\nnogroup:x:65534:\n",
                                            user.gid);
    add_place(places, PLACE_TEXT, "/etc/passwd", users);
    add_place(places, PLACE_TEXT, "/etc/group", groups);
}

bool view_plan(const struct setup *setup, const struct identity *identity, struct view *view,
               struct error *error)
{
    const struct sandbox_plan *plan = &setup->plan;
    list_each (path, &plan->concealed)
        strings_add_owned(&view->concealed, path_real(*path, NULL));
    if (plan->spool)
        strings_add_owned(&view->concealed, path_real(plan->spool, NULL));
    add_table(&view->shared, fixed_shared, COUNT_OF(fixed_shared));
    add_accounts(&view->shared, identity->inside);
    show(&(struct showing){&view->shared, &view->concealed}, PROCESSORS);
    if (!plan_own(view, setup, error))
        return false;
    if (plan->rootfs)
        return show_image(view, plan, error);
    show_host(view, setup->home);
    return true;
}

void view_free(struct view *view)
{
    schema_free_list(&place_schema, &view->shared);
    schema_free_list(&place_schema, &view->own);
    strings_free(&view->concealed);
}
