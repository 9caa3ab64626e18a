#include "engine/scan/syntax.h"

static const struct quote python_quotes[] = {
    {"\"\"\"", "\"\"\"", TOKEN_STRING},
    {"'''", "'''", TOKEN_STRING},
    {"\"", "\"", TOKEN_STRING, .one_line = true},
    {"'", "'", TOKEN_STRING, .one_line = true},
    {0},
};

static const struct quote javascript_quotes[] = {
    {"/*", "*/", TOKEN_COMMENT},
    {"\"", "\"", TOKEN_STRING, .one_line = true},
    {"'", "'", TOKEN_STRING, .one_line = true},
    {"`", "`", TOKEN_STRING, "${"},
    {"/", "/", MARK_PATTERN, .one_line = true, .as_operand = true, .classes = true},
    {0},
};

static const struct quote perl_quotes[] = {
    {"\"", "\"", TOKEN_STRING, "@{"},
    {"'", "'", MARK_RAW},
    {"`", "`", MARK_SHELL},
    {"/", "/", MARK_PATTERN, .as_operand = true},
    {0},
};

static const struct quote perl_named_quotes[] = {
    {"q", NULL, MARK_RAW},
    {"qq", NULL, TOKEN_STRING, "@{"},
    {"qx", NULL, MARK_SHELL},
    {"qw", NULL, MARK_PATTERN},
    {"qr", NULL, MARK_PATTERN},
    {"m", NULL, MARK_PATTERN},
    {"s", NULL, MARK_PATTERN, .two_parts = true},
    {"y", NULL, MARK_PATTERN, .two_parts = true},
    {"tr", NULL, MARK_PATTERN, .two_parts = true},
    {0},
};

static const struct quote ruby_quotes[] = {
    {"\"", "\"", TOKEN_STRING, "#{"},
    {"'", "'", MARK_RAW},
    {"`", "`", MARK_SHELL, "#{"},
    {"/", "/", MARK_PATTERN, "#{", .as_operand = true},
    {"%q", NULL, MARK_RAW, .as_operand = true},
    {"%Q", NULL, TOKEN_STRING, "#{", .as_operand = true},
    {"%x", NULL, MARK_SHELL, "#{", .as_operand = true},
    {"%r", NULL, MARK_PATTERN, "#{", .as_operand = true},
    {"%w", NULL, MARK_PATTERN, .as_operand = true},
    {"%W", NULL, MARK_PATTERN, "#{", .as_operand = true},
    {"%i", NULL, MARK_PATTERN, .as_operand = true},
    {"%", NULL, TOKEN_STRING, "#{", .as_operand = true},
    {0},
};

static const struct constant python_constants[] = {
    {"sys.executable", "python"},       {"os.getcwd()", "."}, {"Path.cwd()", "."},
    {"os.path.dirname(__file__)", "."}, {"os.pardir", ".."},  {0},
};

static const struct constant javascript_constants[] = {
    {"process.execPath", "node"},
    {"process.cwd()", "."},
    {"__dirname", "."},
    {0},
};

static const struct constant perl_constants[] = {{"$^X", "perl"}, {0}};

static const struct constant ruby_constants[] = {{"Dir.pwd", "."}, {"__dir__", "."}, {0}};

static const struct syntax syntaxes[LANGUAGE_COUNT] = {
    [LANGUAGE_PYTHON] =
        {
            .keywords = "False None True and as assert async await break class continue def del "
                        "elif else except finally for from global if import in is lambda nonlocal "
                        "not or pass raise return try while with yield",
            .definers = "def class",
            .mock_members = "return_value side_effect called call_count call_args call_args_list "
                            "mock_calls reset_mock assert_called assert_called_once "
                            "assert_called_with assert_called_once_with assert_any_call "
                            "assert_has_calls assert_not_called",
            .openers = "#\"'\\",
            .comment = "#",
            .comment_ends = "\r",
            .prefixes = "rbfut",
            .separators = ".",
            .quotes = python_quotes,
            .constants = python_constants,
            .globals = "builtins __builtins__",
            .module_endings = (const char *const[]){".py", "/__init__.py", NULL},
            .dotted_modules = true,
            .plain_code = true,
            .docstrings = true,
            .annotations = true,
            .joiner = '+',
        },
    [LANGUAGE_JAVASCRIPT] =
        {
            .keywords = "async await break case catch class const continue default delete do else "
                        "export extends false finally for from function if import in instanceof "
                        "let new null of return static super switch this throw true try typeof "
                        "undefined var void while yield",
            .operators = "await case delete do else in instanceof new of return throw typeof void "
                         "yield",
            .definers = "function class",
            .type_tests = "typeof instanceof",
            .mock_members = "mock mockClear mockReset mockImplementation mockReturnValue "
                            "mockResolvedValue mockRejectedValue",
            .openers = "/\"'`",
            .comment = "//",
            .comment_ends = "\r \xe2\x80\xa8 \xe2\x80\xa9",
            .separators = ". ?.",
            .quotes = javascript_quotes,
            .constants = javascript_constants,
            .globals = "global globalThis window",
            .module_endings = (const char *const[]){"", ".js", ".cjs", ".mjs", "/index.js", NULL},
            .relative_modules = true,
            .quoted_members = true,
            .free_form = true,
            .name_byte = '$',
            .joiner = '+',
        },
    [LANGUAGE_PERL] =
        {
            .keywords = "and cmp do else elsif eq for foreach ge gt if last le local lt my ne next "
                        "no not or our package redo require return sub unless until use while",
            .operators = "and cmp eq grep if map ne not or print return split unless until when "
                         "while",
            .definers = "sub package",
            .openers = "#\"'`/<$@%",
            .comment = "#",
            .manual_open = "=",
            .manual_close = "=cut",
            .data_markers = "__END__ __DATA__",
            .sigils = "$@%",
            .separators = ":: ->",
            .quotes = perl_quotes,
            .constants = perl_constants,
            .globals = "CORE main",
            .free_form = true,
            .joiner = '.',
            .module_endings = (const char *const[]){"", NULL},
            .named_quotes = perl_named_quotes,
            .heredoc = &(const struct quote){"", "", TOKEN_HEREDOC, "@{"},
            .bare_calls = true,
        },
    [LANGUAGE_RUBY] =
        {
            .keywords = "alias and begin break case class def do else elsif end ensure false for "
                        "if in module next nil not or redo require rescue retry return self super "
                        "then true unless until when while yield",
            .operators = "and case elsif if in not or return then unless until when while",
            .definers = "def class module alias",
            .openers = "#\"'`/<%$@?",
            .comment = "#",
            .manual_open = "=",
            .manual_close = "=end",
            .data_markers = "__END__",
            .sigils = "$@",
            .separators = ". :: &.",
            .quotes = ruby_quotes,
            .constants = ruby_constants,
            .globals = "Kernel",
            .joiner = '+',
            .module_endings = (const char *const[]){"", ".rb", NULL},
            .heredoc = &(const struct quote){"", "", TOKEN_HEREDOC, "#{"},
            .bare_calls = true,
        },
};

const struct syntax *syntax_of(enum language language)
{
    return &syntaxes[language];
}
