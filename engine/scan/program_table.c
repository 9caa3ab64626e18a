#include "engine/base/text.h"
#include "engine/scan/programs.h"

#define SHELL_OPTIONS                                                                              \
    .texts = "-o -O", .files = "--rcfile --init-file", .inlines = "-c", .instead = "-s"

static const struct program programs[] = {
    /* Programs that run the command after them. */
    {"sudo doas pkexec", .first = WORD_PROGRAM, .files = "-D -R --chdir",
     .texts = "-u -g -h -p -C -U -r -t -T --user --group --host --prompt"},
    {"env", .first = WORD_PROGRAM, .texts = "-u --unset", .files = "-C --chdir",
     .codes = "-S --split-string"},
    {"xargs", .first = WORD_PROGRAM, .files = "-a --arg-file",
     .texts = "-d -E -I -J -L -n -P -s --delimiter --max-args --max-procs"},
    {"parallel", .first = WORD_JOINED, .files = "-a --arg-file --joblog --results",
     .texts = "-d -I -j -L -n -N -P -S --jobs --colsep --sshlogin"},
    {"command", .first = WORD_PROGRAM, .rest = WORD_TEXT, .instead = "-v -V"},
    {"nohup setsid builtin coproc busybox unbuffer chronic fakeroot torsocks proxychains valgrind "
     "xvfb-run caffeinate unshare nsenter setpriv systemd-run",
     .first = WORD_PROGRAM},
    {"exec", .first = WORD_PROGRAM, .texts = "-a"},
    {"time", .first = WORD_PROGRAM, .texts = "-f --format", .files = "-o --output"},
    {"nice ionice", .first = WORD_PROGRAM, .texts = "-n -c --adjustment"},
    {"stdbuf", .first = WORD_PROGRAM, .texts = "-i -o -e"},
    {"strace ltrace", .first = WORD_PROGRAM, .texts = "-e -p -s -u", .files = "-o"},
    {"sshpass", .first = WORD_PROGRAM, .texts = "-p -d -P", .files = "-f"},
    {"npx bunx uvx", .first = WORD_PROGRAM, .texts = "-p --package --from --with", .codes = "-c"},
    {"timeout taskset chrt", .first = WORD_TEXT, .rest = WORD_PROGRAM,
     .texts = "-k -s --signal --kill-after"},
    {"chroot flock", .rest = WORD_PROGRAM, .texts = "-w -E", .codes = "-c --command"},
    {"uv:run poetry:run pipenv:run pdm:run hatch:run conda:run mamba:run micromamba:run "
     "bundle:exec npm:exec pnpm:exec",
     .first = WORD_PROGRAM, .texts = "-n -p --name --python --with --extra"},
    {"find", .long_options = true, .commands = "-exec -execdir -ok -okdir",
     .texts = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname "
              "-printf -perm"},
    {"fd fdfind", .first = WORD_TEXT, .texts = "-e -t -E -d --exclude",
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
    {"perl", .first = WORD_SCRIPT, .language = LANGUAGE_PERL, .codes = "-e -E", .texts = "-M -m",
     .files = "-I"},
    {"ruby", .first = WORD_SCRIPT, .language = LANGUAGE_RUBY, .codes = "-e", .texts = "-r",
     .files = "-I -C"},

    /* Programs with a pattern or a small program before their files. */
    {"grep egrep fgrep zgrep bzgrep pcregrep rg ag ack git:grep", .first = WORD_TEXT,
     .files = "-f --file",
     .texts = "-e -A -B -C -m -g -t --regexp --include --exclude --exclude-dir --glob --type",
     .instead = "-e -f --regexp --file --files"},
    {"sed gsed", .first = WORD_TEXT, .texts = "-e --expression", .files = "-f --file",
     .instead = "-e -f --expression --file"},
    {"awk gawk mawk nawk", .first = WORD_TEXT, .texts = "-F -v -e", .files = "-f --file",
     .instead = "-f -e --file"},
    {"jq yq rename prename", .first = WORD_TEXT},

    /* Programs that take text, not files. */
    {"echo printf tr expr basename dirname pgrep pkill yes logger read seq let return unset",
     .first = WORD_TEXT, .rest = WORD_TEXT},
    {"csplit", .rest = WORD_TEXT},
    {"cut paste", .texts = "-d --delimiter --output-delimiter"},
    {"sort join", .texts = "-t --field-separator"},
    {"column", .texts = "-s -o"},
    {"tar rsync zip diff", .texts = "--exclude --include --transform --filter"},
    {"git gh", .files = "-C", .texts = "-m -S -G -e -L --message --grep --format --title --body"},
    {"pytest", .texts = "-k -m"},
    {"test [ [[", .long_options = true, .first = WORD_TEXT, .rest = WORD_TEXT,
     .files = "-a -b -c -d -e -f -g -h -k -p -r -s -u -w -x -G -L -N -O -S -nt -ot -ef"},
    {"for select", .first = WORD_TEXT},
    {"export local declare typeset readonly", .first = WORD_ASSIGNMENT, .rest = WORD_ASSIGNMENT},
    {"alias", .first = WORD_CODE, .rest = WORD_CODE},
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
    const struct entry *found =
        bsearch(&key, index.items, index.count, sizeof *index.items, compare_entries);
    return found ? found->program : NULL;
}
