#include "engine/gate/prefix.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/scan/lexer.h"

#define OWNED_COMMANDS OWNED(simple_commands_free)

/* These run whatever their arguments say, so a prefix would cover every command there is. */
static const char *const wrappers[] = {
    "bash", "sh",    "dash",    "zsh",    "env",     "eval",    "exec", "source", ".",
    "sudo", "xargs", "time",    "nohup",  "timeout", "command", "nice", "setsid", "watch",
    "trap", "alias", "builtin", "stdbuf", "export",  "busybox", NULL,
};

/* With these the second word says what happens, so it is part of the prefix. */
static const char *const toolboxes[] = {
    "git",    "npm",    "npx",     "pnpm",   "yarn",   "cargo", "go",
    "pip",    "pip3",   "uv",      "poetry", "docker", "mvn",   "gradle",
    "dotnet", "python", "python3", "node",   "perl",   "ruby",  NULL,
};

/* How many words make a fair prefix of this command; 0 if none do. */
static size_t prefix_length(const struct strings *words)
{
    const char *program = path_name(words->items[0]);
    if (text_index(wrappers, program) >= 0)
        return 0;
    if (text_index(toolboxes, program) < 0)
        return 1;
    const char *second = words->items[1];
    if (text_equal(second, "-m") || text_equal(second, "run"))
        return words->count > 2 && *words->items[2] != '-' ? 3 : 0;
    return second && (*second != '-' || text_starts(second, "--test")) ? 2 : 0;
}

static char *spell(const struct strings *words, size_t count)
{
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(&text, i ? " " : "");
        text_add_quoted(&text, words->items[i]);
    }
    return buffer_take(&text);
}

static bool parse(const struct proposed *proposed, const struct buffer *code,
                  struct simple_commands *commands)
{
    bool is_shell = proposed->language == LANGUAGE_BASH || proposed->language == LANGUAGE_SH;
    bool asks_for_more = proposed->hosts.count > 0 || proposed->raises_limits ||
                         proposed->inputs.count > 0 || proposed->args.count > 0;
    return is_shell && !asks_for_more && code->size <= PREFIX_SCRIPT_LIMIT &&
           lexer_simple_commands(buffer_text(code), code->size, commands) && commands->count > 0;
}

static const struct standing *find_approval(const struct standings *standing,
                                            const struct strings *words)
{
    size_t length = prefix_length(words);
    OWNED_MEMORY char *prefix = spell(words, length);
    list_each (approval, standing) {
        if (length > 0 && text_equal(approval->prefix, prefix))
            return approval;
    }
    return NULL;
}

void prefix_offers(const struct standings *standing, const struct proposed *proposed,
                   const struct buffer *code, struct strings *offers)
{
    OWNED_COMMANDS struct simple_commands commands = {0};
    if (!parse(proposed, code, &commands))
        return;
    list_each (words, &commands) {
        OWNED_MEMORY char *prefix = spell(words, prefix_length(words));
        if (*prefix && !find_approval(standing, words) && !strings_contain(offers, prefix))
            strings_add(offers, prefix);
    }
}

const struct standing *prefix_covering(const struct standings *standing,
                                       const struct proposed *proposed, const struct buffer *code)
{
    OWNED_COMMANDS struct simple_commands commands = {0};
    OWNED_STRINGS struct strings known_rules = {0};
    if (standing->count == 0 || !parse(proposed, code, &commands))
        return NULL;
    list_each (words, &commands) {
        const struct standing *approval = find_approval(standing, words);
        if (!approval)
            return NULL;
        strings_add_all(&known_rules, &approval->rules);
    }
    list_each (flag, &proposed->version.flags) {
        if (!strings_contain(&known_rules, flag->rule))
            return NULL;
    }
    return find_approval(standing, commands.items);
}
