#include "engine/sandbox/init/session/script.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"

/* multiprocessing's spawn and forkserver read the script again, so they are told where it is. */
static const char python_loader[] =
    "import os, sys\n"
    "from _frozen_importlib_external import SourceFileLoader\n"
    "del sys.argv[0]\n"
    "name = os.path.basename(sys.argv[0])\n"
    "real = os.path.join(os.path.dirname(__file__), 'script', name)\n"
    "if sys.path[0] == os.path.dirname(__file__):\n"
    "    sys.path[0] = os.getcwd()\n"
    "loader = sys.modules['__main__']\n"
    "main = sys.modules['__main__'] = type(sys)('__main__')\n"
    "vars(main).update(__file__=os.path.join(os.getcwd(), name), __cached__=None,\n"
    "    __loader__=SourceFileLoader('__main__', real), __builtins__=__builtins__,\n"
    "    __annotations__={})\n"
    "source = main.__loader__.get_data(real)\n"
    "if b'multiprocessing' in source or b'ProcessPool' in source:\n"
    "    shown = sys.path.pop(0)\n"
    "    from multiprocessing import spawn\n"
    "    sys.path.insert(0, shown)\n"
    "    usual = spawn.get_preparation_data\n"
    "    spawn.get_preparation_data = lambda n: dict(usual(n), init_main_from_path=real)\n"
    "try:\n"
    "    exec(compile(source, main.__file__, 'exec'), vars(main))\n"
    "except SystemExit:\n"
    "    raise\n"
    "except BaseException as failure:\n"
    "    hook, frames = sys.excepthook, failure.__traceback__.tb_next\n"
    "    if hook is sys.__excepthook__:\n"
    "        sys.path.append(sys.path.pop(0))\n"
    "        from traceback import print_exception as hook\n"
    "    sys.excepthook = lambda kind, it, _: hook(kind, it.with_traceback(frames), frames)\n"
    "    raise\n";

/* A preloaded module, so that it also serves child_process.fork and cluster. */
static const char node_loader[] =
    "const fs = require('fs'), path = require('path'), Module = require('module');\n"
    "const [name] = fs.readdirSync(__dirname + '/script'), real = `${__dirname}/script/${name}`;\n"
    "const shown = path.join(fs.realpathSync(__dirname + '/start'), name);\n"
    "const {readFileSync, realpathSync} = fs, {_findPath} = Module;\n"
    "Module._findPath = (file, ...rest) => file === shown ? file : _findPath(file, ...rest);\n"
    "fs.readFileSync = (file, ...rest) => readFileSync(file === shown ? real : file, ...rest);\n"
    "fs.realpathSync = Object.assign(\n"
    "  (file, ...rest) => file === shown ? file : realpathSync(file, ...rest), realpathSync);\n"
    "const source = readFileSync(real, 'utf8');\n"
    "function packageType(folder) {\n"
    "  try { return JSON.parse(readFileSync(folder + '/package.json', 'utf8')).type; }\n"
    "  catch { return folder === '/' ? undefined : packageType(path.dirname(folder)); }\n"
    "}\n"
    "function isModule() {\n"
    "  const type = {'.mjs': 'module', '.cjs': 'commonjs'}[path.extname(name)] ||\n"
    "    packageType(path.dirname(shown));\n"
    "  if (type || !/\\b(import|export|await)\\b/.test(source)) return type === 'module';\n"
    "  try { require('vm').compileFunction(source.replace(/^#!/, '//')); } catch { return true; }\n"
    "}\n"
    "if (require('worker_threads').isMainThread && isModule()) {\n"
    "  const url = JSON.stringify(require('url').pathToFileURL(shown).href);\n"
    "  Module.register('data:text/javascript,' + encodeURIComponent(`\n"
    "    export const resolve = (it, context, next) =>\n"
    "      it === ${url} ? {url: it, shortCircuit: true} : next(it, context);\n"
    "    export const load = (it, context, next) => it !== ${url} ? next(it, context) :\n"
    "      {format: 'module', source: ${JSON.stringify(source)}, shortCircuit: true};`));\n"
    "}\n";

/* FindBin insists on finding the script, so it looks before the change of folder. */
static const char perl_loader[] =
    "my $found = eval { require FindBin; require Cwd };\n"
    "chdir '../start' or die \"cannot enter the starting folder: $!\\n\";\n"
    "$FindBin::Bin = $FindBin::RealBin = Cwd::getcwd() if $found;\n"
    "1;\n";

static const char ruby_loader[] =
    "$0 = ARGV.shift\n"
    "real = File.join(__dir__, 'script', File.basename($0))\n"
    "source = File.read(real, encoding: 'UTF-8')\n"
    "ending = source.b.match(/^__END__\\r?$\\n?/)\n"
    "DATA = File.open(real).tap { |file| file.seek(ending.end(0)) } if ending\n"
    "begin\n"
    "  RubyVM::InstructionSequence.compile(source, $0, File.expand_path($0)).eval\n"
    "rescue Exception => failure\n"
    "  failure.set_backtrace(failure.backtrace.reject { |line| line.start_with?(__FILE__) })\n"
    "  raise\n"
    "end\n";

/*
 * Shells and Perl open a script once, by the name that they then report. So they start beside it,
 * and change folder before its first line.
 */
static const struct {
    const char *loader;
    const char *before; /* the loader's path, in the word that names it */
    const char *after;
    bool starts_beside;
} languages[LANGUAGE_COUNT] = {
    [LANGUAGE_PYTHON] = {python_loader, "", ""},
    [LANGUAGE_BASH] = {.starts_beside = true},
    [LANGUAGE_SH] = {.starts_beside = true},
    [LANGUAGE_JAVASCRIPT] = {node_loader, "--require=", ""},
    [LANGUAGE_PERL] = {perl_loader, "-M5;BEGIN{require'", "'}", true},
    [LANGUAGE_RUBY] = {ruby_loader, "", ""},
};

/* It goes on the script's first line, so that line numbers stand. */
static void add_shell_prelude(struct buffer *text, const struct command_spec *command)
{
    buffer_add_text(text, "command cd -- ");
    text_add_quoted(text, command->start);
    buffer_add_text(text, " || exit; ");
    list_each (variable, &command->environment) {
        if (text_starts(*variable, "OLDPWD=")) {
            buffer_add_text(text, "export ");
            text_add_quoted(text, *variable);
            buffer_add_text(text, "; ");
            return;
        }
    }
    buffer_add_text(text, command->language == LANGUAGE_BASH ? "unset OLDPWD; export OLDPWD; "
                                                             : "unset OLDPWD; ");
}

/* Anything in the folder may become a named pipe at any moment. */
static bool is_other_file(int folder, const char *name, const struct buffer *script)
{
    struct stat status;
    struct error ignored;
    OWNED_BUFFER struct buffer found = {0};
    OWNED_FD int place = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(place, &status) < 0)
        return false;
    OWNED_FD int file = S_ISREG(status.st_mode)
                            ? open(fd_path(place).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    return file < 0 || !fd_read_all(file, script->size, &found, &ignored) ||
           found.size != script->size ||
           memcmp(buffer_text(&found), buffer_text(script), found.size) != 0;
}

/* As in a one-off, the script stands in for a file of its name only if that is the same script. */
static char *free_name(const struct command_spec *command)
{
    OWNED_FD int folder = kernel_open_path(AT_FDCWD, command->start, RESOLVE_NO_MAGICLINKS);
    char *name = text_copy(command->name);
    while (is_other_file(folder, name, &command->script)) {
        OWNED_MEMORY char *taken = name;
        name = text_format("proposed-%s", taken);
    }
    return name;
}

static bool write_file(int folder, const char *name, const char *data, size_t size,
                       struct error *error)
{
    OWNED_FD int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
    return file >= 0 ? fd_write_all(file, data, size, error)
                     : error_system(error, "cannot create %s", name);
}

static bool write_files(int scripts, int number, const char *name,
                        const struct command_spec *command, struct error *error)
{
    const char *loader = languages[command->language].loader;
    OWNED_MEMORY char *place = text_format("%d", number);
    OWNED_FD int folder = folder_ensure(scripts, place, 0755, error);
    OWNED_FD int inner = folder < 0 ? -1 : folder_ensure(folder, "script", 0755, error);
    OWNED_BUFFER struct buffer text = {0};
    if (language_is_shell(command->language))
        add_shell_prelude(&text, command);
    buffer_add(&text, buffer_text(&command->script), command->script.size);
    return inner >= 0 && write_file(inner, name, buffer_text(&text), text.size, error) &&
           (!loader || (write_file(folder, "loader", loader, strlen(loader), error) &&
                        (symlinkat(command->start, folder, "start") == 0 ||
                         error_system(error, "cannot link to its folder"))));
}

bool script_place(int scripts, int number, struct exec_request *request, struct error *error)
{
    struct command_spec *command = &request->command;
    OWNED_MEMORY char *name = free_name(command);
    OWNED_MEMORY char *place = text_format(SANDBOX_SCRIPTS "/%d", number);
    if (!write_files(scripts, number, name, command, error))
        return error_wrap(error, "cannot place the script");
    __auto_type language = &languages[command->language];
    OWNED_STRINGS struct strings given = take(request->argv);
    size_t word = given.count - command->arguments.count - 1;
    for (size_t i = 0; i < given.count; i++) {
        if (i == word && language->loader)
            strings_add_owned(&request->argv, text_format("%s%s/loader%s", language->before, place,
                                                          language->after));
        strings_add(&request->argv,
                    i == word && !text_equal(name, command->name) ? name : given.items[i]);
    }
    if (language->starts_beside) {
        free(command->start);
        command->start = path_join(place, "script");
    }
    return true;
}

void script_remove(int scripts, int number)
{
    struct error ignored;
    OWNED_MEMORY char *place = text_format("%d", number);
    folder_remove(scripts, place, &ignored);
}
