#include "engine/scan/shell/programs.h"

#include "engine/base/map.h"
#include "engine/base/path.h"

#define SHELL_OPTIONS                                                                              \
    .texts = "-o -O", .files = "--rcfile --init-file", .inlines = "-c", .instead = "-s"
#define NPX_OPTIONS .first = WORD_PROGRAM, .texts = "-p --package --from --with", .codes = "-c"
#define RUN_OPTIONS .first = WORD_PROGRAM, .texts = "-n -p --name --python --with --extra"

static const struct program programs[] = {
    /* Programs that run the command after them. */
    {"sudo doas pkexec", .first = WORD_PROGRAM, .files = "-D -R --chdir",
     .texts = "-u -g -h -p -C -U -r -t -T --user --group --host --prompt"},
    {"env", .first = WORD_PROGRAM, .texts = "-u --unset", .files = "-C --chdir",
     .codes = "-S --split-string"},
    {"xargs", .first = WORD_PROGRAM, .files = "-a --arg-file",
     .texts = "-d -E -I -J -L -n -P -s --max-args --max-procs"},
    {"parallel", .first = WORD_JOINED, .files = "-a --arg-file --joblog --results",
     .texts = "-d -I -j -L -n -N -P -S --jobs --colsep --sshlogin"},
    {"command", .first = WORD_PROGRAM, .rest = WORD_TEXT, .instead = "-v -V", .alters_shell = true},
    {"builtin coproc", .first = WORD_PROGRAM, .alters_shell = true},
    {"nohup setsid busybox unbuffer chronic fakeroot torsocks proxychains valgrind "
     "xvfb-run caffeinate unshare nsenter setpriv systemd-run ssh-agent entr perf:stat",
     .first = WORD_PROGRAM},
    {"screen", .first = WORD_PROGRAM, .rest = WORD_TEXT, .texts = "-S -p -t -h", .files = "-c",
     .instead = "-r -R -x -X -ls"},
    {"tmux:new tmux:new-session tmux:new-window tmux:split-window", .first = WORD_JOINED,
     .texts = "-e -l -n -p -s -t -x -y -F", .files = "-c"},
    {"exec", .first = WORD_PROGRAM, .texts = "-a", .alters_shell = true},
    {"time", .first = WORD_PROGRAM, .texts = "-f", .files = "-o --output", .alters_shell = true},
    {"nice ionice", .first = WORD_PROGRAM, .texts = "-n -c --adjustment"},
    {"stdbuf", .first = WORD_PROGRAM, .texts = "-i -o -e"},
    {"strace ltrace", .first = WORD_PROGRAM, .texts = "-e -p -s -u", .files = "-o"},
    {"sshpass", .first = WORD_PROGRAM, .texts = "-p -d -P", .files = "-f"},
    {"npx", NPX_OPTIONS, .launches_tools = true},
    {"bunx uvx", NPX_OPTIONS},
    {"timeout taskset chrt setarch git:bisect", .first = WORD_TEXT, .rest = WORD_PROGRAM,
     .texts = "-k -s --signal --kill-after"},
    {"chroot flock", .rest = WORD_PROGRAM, .texts = "-w -E", .codes = "-c --command"},
    {"uv:run poetry:run pipenv:run pdm:run hatch:run", RUN_OPTIONS, .launches_tools = true},
    {"conda:run mamba:run micromamba:run bundle:exec npm:exec pnpm:exec", RUN_OPTIONS},
    {"find", .long_options = true, .commands = "-exec -execdir -ok -okdir",
     .texts = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname "
              "-printf -perm"},
    {"fd fdfind", .first = WORD_TEXT, .texts = "-e -t -E -d",
     .commands = "-x -X --exec --exec-batch"},

    /* Programs that run code. */
    {"bash zsh ksh mksh", .first = WORD_SCRIPT, .language = LANGUAGE_BASH, SHELL_OPTIONS},
    {"sh dash ash csh tcsh fish", .first = WORD_SCRIPT, .language = LANGUAGE_SH, SHELL_OPTIONS},
    {"source .", .first = WORD_SCRIPT, .alters_shell = true},
    {"eval", .first = WORD_JOINED, .alters_shell = true},
    {"watch", .first = WORD_JOINED, .texts = "-n --interval"},
    {"trap", .first = WORD_CODE, .rest = WORD_TEXT, .alters_shell = true},
    {"su runuser sg script", .codes = "-c --command", .texts = "-s -u -g"},
    {"python pypy", .first = WORD_SCRIPT, .language = LANGUAGE_PYTHON, .codes = "-c",
     .modules = "-m", .texts = "-W -X"},
    {"node nodejs", .first = WORD_SCRIPT, .language = LANGUAGE_JAVASCRIPT,
     .codes = "-e -p -pe --eval --print", .files = "-r --require --import"},
    {"perl", .first = WORD_SCRIPT, .language = LANGUAGE_PERL, .codes = "-e -E", .texts = "-M -m -F",
     .files = "-I"},
    {"ruby", .first = WORD_SCRIPT, .language = LANGUAGE_RUBY, .codes = "-e", .texts = "-r",
     .files = "-I -C"},

    /* Programs with a pattern or a small program before their files. */
    {"grep egrep fgrep rgrep zgrep zegrep bzgrep xzgrep pcregrep rg ag ack git:grep",
     .first = WORD_TEXT, .files = "-f --file",
     .texts = "-e -d -A -B -C -D -m -g -t --glob --type --max-count --context --after-context "
              "--before-context",
     .instead = "-e -f --regexp --file --files", .runs = "--pre --hostname-bin --pager"},
    {"sed gsed", .first = WORD_SED, .codes = "-e --expression", .texts = "-l", .files = "-f --file",
     .instead = "-f --file"},
    {"awk gawk mawk nawk", .first = WORD_TEXT, .texts = "-F -v -e -W", .files = "-f --file",
     .instead = "-f -e --file", .assigns = true, .has_language = true},
    {"jq yq", .first = WORD_TEXT, .files = "-f --from-file", .instead = "-f --from-file"},
    {"rename prename gh:api", .first = WORD_TEXT},

    /* Programs that take text, not files. */
    {"echo printf tr expr basename dirname pgrep pkill killall yes logger seq return locate",
     .first = WORD_TEXT, .rest = WORD_TEXT},
    {"read let unset", .first = WORD_TEXT, .rest = WORD_TEXT, .alters_shell = true},
    {"csplit", .rest = WORD_TEXT},
    {"cut paste comm date", .texts = "-d --output-delimiter"},
    {"sort join split", .texts = "-t", .runs = "--compress-program --filter"},
    {"column nl tac", .texts = "-s -o"},
    {"tree", .texts = "-I -P"},
    {"stat", .texts = "-c --printf"},
    {"vi vim ex", .texts = "-c", .has_language = true},
    {"zip unzip diff", .texts = "-x -I"},
    {"tar", .texts = "--transform", .codes = "--to-command --use-compress-program"},
    {"rsync", .texts = "-f --rsync-path --out-format", .codes = "-e --rsh"},
    {"openssl", .long_options = true, .texts = "-subj"},
    {"aws", .texts = "--name --path --prefix --log-group-name --query"},
    {"git gh", .files = "-C", .texts = "-m -S -G -e -L --grep --title --body",
     .runs = "--ext-diff --output -O --open-files-in-pager --strategy"},
    {"pytest", .texts = "-k -m", .runs = "-o --override-ini --tx"},
    {"test [ [[", .long_options = true, .first = WORD_TEXT, .rest = WORD_TEXT,
     .files = "-a -b -c -d -e -f -g -h -k -p -r -s -u -w -x -G -L -N -O -S -nt -ot -ef"},
    {"for select", .first = WORD_TEXT, .alters_shell = true},
    {"export local declare typeset readonly", .first = WORD_ASSIGNMENT, .rest = WORD_ASSIGNMENT,
     .alters_shell = true},
    {"bind compgen complete enable fc getopts hash jobs mapfile readarray set shopt",
     .alters_shell = true},
    {"alias", .first = WORD_CODE, .rest = WORD_CODE, .alters_shell = true},

    /* Programs that run the project's own code, and with these options any. */
    {"make gmake", .runs = "-E --eval -f --file --makefile", .runs_variables = true},
    {"npm pnpm yarn", .runs = "--script-shell --node-options --config --userconfig --globalconfig"},
    {"mypy", .runs = "--python-executable --install-types"},
    {"cargo", .runs = "-Z --config"},
    {"go", .long_options = true,
     .runs = "-exec -toolexec -vettool -ldflags -gcflags -asmflags -gccgoflags -compiler"},

    /* Programs that save what a URL holds. */
    {"curl", .outputs = "-o --output"},
    {"wget", .outputs = "-O --output-document"},

    /* Programs whose operands are for another host or a container. */
    {"ssh autossh", .first = WORD_TEXT, .rest = WORD_TEXT, .files = "-i -E -F -S"},
    {"docker:exec podman:exec kubectl:exec", .first = WORD_TEXT, .rest = WORD_TEXT,
     .files = "--env-file --kubeconfig"},
};

const struct program *program_find(const char *name)
{
    static struct map by_name;
    if (!by_name.root) {
        for (const struct program *row = programs; row < programs + COUNT_OF(programs); row++)
            words_each (word, row->names)
                map_set_bytes(&by_name, word, strcspn(word, " "), (void *)row);
    }
    /* python3.12 is python. */
    size_t size = strlen(name);
    while (size > 1 && (is_digit(name[size - 1]) || name[size - 1] == '.'))
        size--;
    return map_get_bytes(&by_name, name, size);
}

const struct program *program_find_verb(const char *name, const char *verb)
{
    char pair[32];
    if (!is_word(verb[0]) || strlen(name) + 1 + strlen(verb) >= sizeof pair)
        return NULL;
    stpcpy(stpcpy(stpcpy(pair, name), ":"), verb);
    return program_find(pair);
}

static bool is_run(enum word_role role)
{
    return role == WORD_PROGRAM || role == WORD_JOINED || role == WORD_CODE ||
           role == WORD_SCRIPT || role == WORD_SED;
}

static bool may_be_option(const struct program *program, const char *word, const char *option,
                          size_t size)
{
    size_t dashes = strspn(word, "-");
    size_t length = strcspn(word + dashes, "=.");
    if (dashes == 1 && !program->long_options)
        return size == 2 && memchr(word, option[1], name_size(word, strlen(word), 1, 0) + 1);
    size_t own_dashes = strspn(option, "-");
    return dashes > 0 && length > 0 && length <= size - own_dashes &&
           strncasecmp(word + dashes, option + own_dashes, length) == 0;
}

static bool makes_it_run(const struct program *program, const char *word)
{
    const char *lists[] = {program->codes, program->modules, program->commands, program->inlines,
                           program->runs};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        words_each (option, lists[i])
            if (may_be_option(program, word, option, strcspn(option, " ")))
                return true;
    }
    return program->runs_variables && strchr(word, '=') && !text_starts(word, "--");
}

static bool runs_others(const struct program *program, char *const *arguments)
{
    if (!program)
        return false;
    for (char *const *word = arguments; *word; word++) {
        if (makes_it_run(program, *word))
            return true;
    }
    return program->has_language || is_run(program->rest) || is_run(program->first);
}

bool program_runs_others(char *const *words)
{
    const char *name = path_name(words[0]);
    return runs_others(program_find(name), words + 1) ||
           (words[1] && runs_others(program_find_verb(name, words[1]), words + 2));
}

/* One program's arguments, as they are read. */
struct labeller {
    struct shell_batch *batch;
    struct shell_word *word; /* the next one */
    struct shell_word *end;
    enum language shell;
    bool nested; /* in the command of a find -exec */
    const struct program *program;
    enum word_role operand;   /* what the next operand is */
    struct shell_word *first; /* the first operand, once it is read */
    bool options_over;
};

/* Options that take a pattern or a message in any program. */
static const char common_texts[] = "--exclude --include --exclude-dir --ignore --filter --format "
                                   "--delimiter --separator --field-separator --regexp --message";

static void label_command(struct labeller labeller);

static const char *next_value(const struct labeller *labeller)
{
    return shell_value(labeller->batch, labeller->word);
}

static enum language code_language(const struct labeller *labeller)
{
    return labeller->program->language ? labeller->program->language : labeller->shell;
}

static void label(struct labeller *labeller, enum word_role role, size_t skip)
{
    labeller->word->role = role;
    labeller->word->skip = skip;
    labeller->word->language = code_language(labeller);
    labeller->word++;
}

/* Notes what an option does to the operands. Returns its value's role, or -1 if it takes none. */
static int apply_option(struct labeller *labeller, const char *option, size_t size)
{
    const struct program *program = labeller->program;
    bool code = words_have(program->codes, option, size);
    if (code || words_have(program->instead, option, size)) {
        labeller->operand = program->rest;
        /* As in grep FILE -e PATTERN. */
        if (labeller->first && (program->first == WORD_TEXT || program->first == WORD_SED))
            labeller->first->role = program->rest;
    }
    if (words_have(program->inlines, option, size))
        labeller->operand = WORD_CODE;
    if (code)
        return program->first == WORD_SED ? WORD_SED : WORD_CODE;
    if (words_have(program->outputs, option, size))
        return WORD_WRITTEN;
    if (words_have(program->modules, option, size))
        return WORD_MODULE;
    if (words_have(program->texts, option, size) || words_have(common_texts, option, size))
        return WORD_TEXT;
    return words_have(program->files, option, size) ? WORD_FILE : -1;
}

static void label_inner_command(struct labeller *labeller)
{
    struct labeller inner = *labeller;
    for (; labeller->word < labeller->end; labeller->word++) {
        const char *text = next_value(labeller);
        if (text_equal(text, ";") ||
            (text_equal(text, "+") &&
             text_equal(shell_value(labeller->batch, labeller->word - 1), "{}")))
            break;
    }
    inner.end = labeller->word;
    inner.nested = true;
    label_command(inner);
}

/* Labels an option and its value. False if that value is a command, where reading goes on. */
static bool label_option(struct labeller *labeller)
{
    const char *text = next_value(labeller);
    size_t size = strcspn(text, "=");
    if (!labeller->nested && words_have(labeller->program->commands, text, size)) {
        label(labeller, WORD_TEXT, 0);
        label_inner_command(labeller);
        return true;
    }
    int role = apply_option(labeller, text, size);
    size_t skip = size + (text[size] == '=');
    bool cluster = text[1] != '-' && !labeller->program->long_options;
    for (size_t i = 1; role < 0 && cluster && is_word(text[i]); i++) {
        role = apply_option(labeller, (char[]){'-', text[i]}, 2);
        skip = i + 1;
    }
    if (role < 0) {
        /* An unknown option may hold a file, as in --output=/x and -I/x. */
        skip = text[size] ? size + 1 : 2;
        label(labeller, text[size] || (cluster && text[2] == '/') ? WORD_FILE : WORD_TEXT, skip);
        return true;
    }
    if (!text[skip]) {
        label(labeller, WORD_TEXT, 0);
        skip = 0;
    }
    if (labeller->word < labeller->end && role == WORD_MODULE) {
        labeller->word->role = WORD_MODULE;
        labeller->word->skip = skip;
        return false;
    }
    if (labeller->word < labeller->end)
        label(labeller, role, skip);
    return true;
}

/* False if the operand is a command, where reading goes on. */
static bool label_operand(struct labeller *labeller)
{
    const char *text = next_value(labeller);
    enum word_role role = labeller->operand;
    size_t name = name_size(text, strlen(text), 0, '-');
    size_t skip = name && text[name] == '=' ? name + 1 : 0;
    if (role == WORD_PROGRAM && skip) {
        label(labeller, WORD_ASSIGNMENT, 0);
        return true;
    }
    if (role == WORD_PROGRAM)
        return false;
    /* As in BSD's sed -i '', and awk's FS=/. */
    if ((role == WORD_SED && !*text) || (skip && labeller->program->assigns)) {
        label(labeller, WORD_TEXT, 0);
        return true;
    }
    if (role == WORD_JOINED) {
        labeller->word->words = labeller->end - labeller->word;
        label(labeller, WORD_JOINED, 0);
        while (labeller->word < labeller->end)
            label(labeller, WORD_TEXT, 0);
        return true;
    }
    labeller->first = labeller->first ? labeller->first : labeller->word;
    bool alias = role == WORD_CODE && labeller->program->rest == WORD_CODE;
    label(labeller, role, role == WORD_FILE || alias ? skip : 0);
    labeller->operand = labeller->program->rest;
    labeller->options_over |= role == WORD_SCRIPT;
    return true;
}

/* Also takes the verb of a program that is listed with one. */
static const struct program *find_program(struct labeller *labeller, const char *name)
{
    static const struct program unlisted = {0};
    const char *verb = labeller->word < labeller->end ? next_value(labeller) : "";
    const struct program *program = program_find_verb(name, verb);
    if (program)
        labeller->word++->role = WORD_TEXT;
    else
        program = program_find(name);
    return program ? program : &unlisted;
}

static bool reads_code_from_input(const struct labeller *labeller, const struct shell_word *name)
{
    if (labeller->program->first != WORD_SCRIPT)
        return false;
    for (const struct shell_word *word = name + 1; word < labeller->end; word++) {
        const char *text = shell_value(labeller->batch, word);
        if (word->role == WORD_SCRIPT)
            return words_list("- /dev/stdin /dev/fd/0", text);
        if (word->role == WORD_CODE || word->role == WORD_MODULE)
            return false;
    }
    return true;
}

/* Labels a program and its own arguments, and stops at the command that it runs, if any. */
static void label_program(struct labeller *labeller)
{
    struct shell_word *name = labeller->word++;
    if (name->role != WORD_MODULE)
        name->role = WORD_PROGRAM;
    labeller->program = find_program(labeller,
                                     path_name(shell_value(labeller->batch, name) + name->skip));
    labeller->operand = labeller->program->first;
    labeller->first = NULL;
    labeller->options_over = false;
    for (bool own = true; own && labeller->word < labeller->end;) {
        const char *text = next_value(labeller);
        if (labeller->options_over || text[0] != '-' || !text[1]) {
            own = label_operand(labeller);
        } else if (text_equal(text, "--")) {
            label(labeller, WORD_TEXT, 0);
            labeller->options_over = true;
        } else {
            own = label_option(labeller);
        }
    }
    name->words = labeller->word - name;
    if (reads_code_from_input(labeller, name))
        name->language = code_language(labeller);
}

static void label_command(struct labeller labeller)
{
    while (labeller.word < labeller.end)
        label_program(&labeller);
}

void programs_label(struct shell_batch *batch, struct scan_span arguments, enum language shell)
{
    struct shell_word *words = batch->arguments.items;
    label_command((struct labeller){batch, words + arguments.start, words + arguments.end, shell});
}
