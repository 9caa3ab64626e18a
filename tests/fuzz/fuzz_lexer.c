/* The lexers and the scanner. The first byte picks the language. */
#include <assert.h>
#include <string.h>

#include "engine/scan/lexer.h"
#include "engine/scan/shell/prefix.h"
#include "tests/fuzz/fuzz.h"

static void check_kinds(enum language language, const char *code, size_t size)
{
    OWNED_MEMORY unsigned char *kinds = memset(must_allocate(size, 1), 0xff, size);
    lexer_classify(language, code, size, kinds);
    for (size_t i = 0; i < size; i++)
        assert(kinds[i] <= TOKEN_COMMAND);
}

static void check_simple_commands(const char *code, size_t size)
{
    struct simple_commands commands = {0};
    bool simple = simple_commands_parse(code, size, &commands);
    assert(simple == (commands.count > 0));
    list_each (command, &commands)
        assert(command->words.count > 0);
    simple_commands_free(&commands);
}

static bool is_unseen(UNUSED void *context, const char *path)
{
    assert(path[0] && path[0] != '/' && !text_starts(path, "../") && !strstr(path, "/../"));
    return strlen(path) % 2;
}

static void check_flags(enum language language, const char *code, size_t size)
{
    static struct rules *rules;
    struct error error;
    rules = rules ? rules : must_exist(rules_load(&(struct rule_settings){0}, &error));
    OWNED_FLAGS struct flags flags = {0};
    scan(rules, &(struct scan_input){code, size, language, "/w", "a", is_unseen}, &flags);
    int64_t previous = 0;
    list_each (flag, &flags) {
        assert(flag->offset >= previous && flag->length > 0);
        assert(flag->offset + flag->length <= (int64_t)size);
        previous = flag->offset;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    enum language language = data[0] % LANGUAGE_COUNT;
    check_kinds(language, (const char *)data + 1, size - 1);
    check_simple_commands((const char *)data + 1, size - 1);
    check_flags(language, (const char *)data + 1, size - 1);
    return 0;
}
