/* The one table of what programs do with their arguments, for flags and for standing prefixes. */
#include "engine/base/file.h"
#include "engine/scan/shell/programs.h"

#define SHELL_OPTIONS                                                                              \
    .texts = "-o -O", .files = "--rcfile --init-file", .inlines = "-c", .instead = "-s"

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
    {"command", .first = WORD_PROGRAM, .rest = WORD_TEXT, .instead = "-v -V"},
    {"nohup setsid builtin coproc busybox unbuffer chronic fakeroot torsocks proxychains valgrind "
     "xvfb-run caffeinate unshare nsenter setpriv systemd-run ssh-agent entr perf:stat",
     .first = WORD_PROGRAM},
    {"screen", .first = WORD_PROGRAM, .rest = WORD_TEXT, .texts = "-S -p -t -h", .files = "-c",
     .instead = "-r -R -x -X -ls"},
    {"tmux:new tmux:new-session tmux:new-window tmux:split-window", .first = WORD_JOINED,
     .texts = "-e -l -n -p -s -t -x -y -F", .files = "-c"},
    {"exec", .first = WORD_PROGRAM, .texts = "-a"},
    {"time", .first = WORD_PROGRAM, .texts = "-f", .files = "-o --output"},
    {"nice ionice", .first = WORD_PROGRAM, .texts = "-n -c --adjustment"},
    {"stdbuf", .first = WORD_PROGRAM, .texts = "-i -o -e"},
    {"strace ltrace", .first = WORD_PROGRAM, .texts = "-e -p -s -u", .files = "-o"},
    {"sshpass", .first = WORD_PROGRAM, .texts = "-p -d -P", .files = "-f"},
    {"npx bunx uvx", .first = WORD_PROGRAM, .texts = "-p --package --from --with", .codes = "-c"},
    {"timeout taskset chrt setarch git:bisect", .first = WORD_TEXT, .rest = WORD_PROGRAM,
     .texts = "-k -s --signal --kill-after"},
    {"chroot flock", .rest = WORD_PROGRAM, .texts = "-w -E", .codes = "-c --command"},
    {"uv:run poetry:run pipenv:run pdm:run hatch:run conda:run mamba:run micromamba:run "
     "bundle:exec npm:exec pnpm:exec",
     .first = WORD_PROGRAM, .texts = "-n -p --name --python --with --extra"},
    {"find", .long_options = true, .commands = "-exec -execdir -ok -okdir",
     .texts = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname "
              "-printf -perm"},
    {"fd fdfind", .first = WORD_TEXT, .texts = "-e -t -E -d",
     .commands = "-x -X --exec --exec-batch"},

    /* Programs that run code. */
    {"bash zsh ksh mksh", .first = WORD_SCRIPT, .language = LANGUAGE_BASH, SHELL_OPTIONS},
    {"sh dash ash csh tcsh fish", .first = WORD_SCRIPT, .language = LANGUAGE_SH, SHELL_OPTIONS},
    {"source .", .first = WORD_SCRIPT},
    {"eval", .first = WORD_JOINED},
    {"watch", .first = WORD_JOINED, .texts = "-n --interval"},
    {"trap", .first = WORD_CODE, .rest = WORD_TEXT},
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
    {"echo printf tr expr basename dirname pgrep pkill killall yes logger read seq let return "
     "unset "
     "locate",
     .first = WORD_TEXT, .rest = WORD_TEXT},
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
    {"for select", .first = WORD_TEXT},
    {"export local declare typeset readonly", .first = WORD_ASSIGNMENT, .rest = WORD_ASSIGNMENT},
    {"alias", .first = WORD_CODE, .rest = WORD_CODE},

    /* Programs that run the project's own code, and with these options any. */
    {"make gmake", .runs = "-E --eval -f --file --makefile", .runs_variables = true},
    {"npm pnpm yarn", .runs = "--script-shell --node-options --config --userconfig --globalconfig"},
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

struct entry {
    const char *name;
    size_t size;
    const struct program *program;
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return words_compare(a->name, a->size, b->name, b->size);
}

const struct program *program_find(const char *name)
{
    static struct {
        struct entry *items;
        size_t count;
    } index;
    if (!index.items) {
        for (const struct program *row = programs; row < programs + COUNT_OF(programs); row++)
            for (const char *at = row->names; *at; at += *at == ' ') {
                *list_add(&index) = (struct entry){at, strcspn(at, " "), row};
                at += strcspn(at, " ");
            }
        qsort(index.items, index.count, sizeof *index.items, compare_entries);
    }
    /* python3.12 is python. */
    struct entry key = {name, strlen(name)};
    while (key.size > 1 && (is_digit(name[key.size - 1]) || name[key.size - 1] == '.'))
        key.size--;
    const struct entry *found = bsearch(&key, index.items, index.count, sizeof *index.items,
                                        compare_entries);
    return found ? found->program : NULL;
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
        for (const char *at = lists[i]; at && *at; at += *at == ' ') {
            if (may_be_option(program, word, at, strcspn(at, " ")))
                return true;
            at += strcspn(at, " ");
        }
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
