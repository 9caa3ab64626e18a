#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "tui/cli/rules_options.h"
#include "tui/render.h"

enum { FILE_LIMIT = 64 << 20, SHEBANG_LIMIT = 256 };
enum { EXIT_FLAGGED = 1, EXIT_TROUBLE = 2 };
enum format { FORMAT_TEXT, FORMAT_JSON };

struct scan_options {
    char *lang;
    enum format format;
    struct rules_options shared;
};

static const struct schema scan_options_schema = SCHEMA(scan_options,
    FIELD(scan_options, lang, FIELD_STRING, .value_name = "LANGUAGE",
          .help = "read files as this language; in a folder, only scan its files"),
    FIELD(scan_options, format, FIELD_CHOICE,
          .choices = (const char *const[]){"text", "json", NULL}, .value_name = "text|json",
          .help = "a line for each flag, or a JSON line for each file"),
    FIELD(scan_options, shared, FIELD_INLINE, .schema = &rules_options_schema));

struct job {
    struct rules *rules;
    enum language language; /* if one was asked for */
    bool json;
    const char *workspace;
    const char *start;
    const char *folder; /* the operand that is being walked */
    int status;
};

static bool is_workspace_file(void *context, const char *path)
{
    const struct job *job = context;
    OWNED_MEMORY char *whole = text_format("%s/%s", job->workspace, path);
    struct stat status;
    return stat(whole, &status) == 0 && S_ISREG(status.st_mode);
}

static void print_flags(const struct job *job, const char *path, const struct flags *flags)
{
    OWNED_JSON json_t *list = json_array();
    list_each (flag, flags) {
        if (job->json)
            json_array_append_new(list, schema_to_json(&flag_schema, flag));
        else
            print_line(stdout, "%s:%lld:%lld: %s: %s: %s [%s]", path, (long long)flag->line,
                       (long long)flag->column, severity_names[flag->severity],
                       category_names[flag->category], flag->message, flag->rule);
    }
    if (job->json)
        print_json(json_pack("{s:o, s:O}", "path", json_text(path), "flags", list));
}

static void complain(struct job *job, const char *path, const struct error *error)
{
    fflush(stdout);
    print_line(stderr, "signoff: %s: %s", path, error->text);
    job->status = EXIT_TROUBLE;
}

static void complain_of_errno(struct job *job, const char *path)
{
    struct error error;
    error_format_errno(&error, "cannot open it");
    complain(job, path, &error);
}

static enum language stated_language(const char *path, const char *code, size_t size)
{
    enum language language = language_from_shebang(code, size);
    return language ? language : language_from_path(path);
}

/* The file's folder below the workspace or, without one, below the folder being scanned. */
static char *find_location(const struct job *job, const char *path)
{
    OWNED_MEMORY char *real = job->workspace ? realpath(path, NULL) : NULL;
    const char *below = real ? path_below(job->workspace, real) : path_below(job->folder, path);
    return below && *below ? text_slice(below, path_name(below) - below) : NULL;
}

static void scan_file(struct job *job, int fd, const char *path)
{
    OWNED_BUFFER struct buffer code = {0};
    struct error error;
    if (!fd_read_all(fd, FILE_LIMIT, &code, &error)) {
        complain(job, path, &error);
        return;
    }
    OWNED_MEMORY char *location = find_location(job, path);
    struct scan_input input = {
        .code = buffer_text(&code),
        .size = code.size,
        .language = job->language,
        .workspace = job->workspace,
        .start = job->start,
        .is_unseen = job->workspace ? is_workspace_file : NULL,
        .context = job,
        .location = location,
    };
    if (!input.language)
        input.language = stated_language(path, input.code, input.size);
    OWNED_FLAGS struct flags flags = {0};
    scan(job->rules, &input, &flags);
    print_flags(job, path, &flags);
    if (flags.count && job->status == 0)
        job->status = EXIT_FLAGGED;
}

static bool is_wanted_script(const struct job *job, int fd, const char *name)
{
    char start[SHEBANG_LIMIT];
    ssize_t size = pread(fd, start, sizeof start, 0);
    enum language language = stated_language(name, start, size > 0 ? size : 0);
    /* By extension, so that sh and bash count as one. */
    return language && (!job->language || text_equal(language_extension(language),
                                                     language_extension(job->language)));
}

static enum tree_step visit(void *context, const struct tree_node *node, UNUSED struct error *error)
{
    struct job *job = context;
    if (text_equal(node->name, ".git"))
        return TREE_SKIP;
    bool folder = S_ISDIR(node->status.st_mode);
    if (!folder && !S_ISREG(node->status.st_mode))
        return TREE_CONTINUE;
    OWNED_MEMORY char *path = text_format("%s%s%s", job->folder,
                                          text_ends(job->folder, "/") ? "" : "/", node->path);
    OWNED_FD int fd = openat(node->folder, node->name,
                             O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        complain_of_errno(job, path);
    else if (!folder && is_wanted_script(job, fd, node->name))
        scan_file(job, fd, path);
    return fd < 0 ? TREE_SKIP : TREE_CONTINUE;
}

static void scan_operand(struct job *job, const char *path)
{
    OWNED_FD int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct error error;
    job->folder = path;
    if (fd < 0 || fstat(fd, &status) < 0)
        complain_of_errno(job, path);
    else if (!S_ISDIR(status.st_mode))
        scan_file(job, fd, path);
    else if (!tree_walk(fd, visit, NULL, job, &error))
        complain(job, path, &error);
}

static int run(const struct invocation *invocation, struct error *error)
{
    const struct scan_options *options = invocation->options;
    struct job job = {.language = language_from_name(options->lang),
                      .json = options->shared.json || options->format == FORMAT_JSON};
    if (options->lang && !job.language) {
        error_format(error, "--lang %s is not python, bash, sh, javascript, perl or ruby",
                     options->lang);
        return -1;
    }
    OWNED_SETUP struct rules_setup setup = {0};
    if (!rules_setup_load(&options->shared, &setup, error))
        return -1;
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    job.rules = setup.rules;
    job.workspace = setup.settings.workspace;
    job.start = job.workspace && here ? path_below(job.workspace, here) : NULL;
    if (invocation->operands.count == 0)
        scan_operand(&job, "-");
    list_each (path, &invocation->operands)
        scan_operand(&job, *path);
    return job.status;
}

const struct command command_scan = {
    .name = "scan",
    .operands = "[PATH|-]...",
    .summary = "Apply the risk rules to files, folders or standard input",
    .details = "Runs nothing. Exits 1 if anything is flagged, and 2 if something cannot be read.",
    .options = &scan_options_schema,
    .most_operands = -1,
    .failure = EXIT_TROUBLE,
    .run = run,
};
