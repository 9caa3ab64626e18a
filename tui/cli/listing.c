#include "tui/cli/listing.h"

#include <inttypes.h>
#include <string.h>

#include "tui/render.h"

static void print_flags(const struct flags *flags, int64_t line, size_t *next)
{
    for (; flags && *next < flags->count && flags->items[*next].line <= line; ++*next) {
        const struct flag *flag = &flags->items[*next];
        print_line(stdout, "%10s ^ %s %s: %s (%s)", "", severity_names[flag->severity],
                   category_names[flag->category], flag->message, flag->rule);
    }
}

void print_script(const struct buffer *script, const struct flags *flags)
{
    const char *text = buffer_text(script);
    const char *end = text + script->size;
    size_t next_flag = 0;
    for (int64_t number = 1; text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        size_t size = (size_t)((newline ?: end) - text);
        if (flags)
            printf("%10" PRId64 " | ", number);
        else
            printf("%10s | ", "");
        print_block(stdout, text, size);
        putchar('\n');
        print_flags(flags, number, &next_flag);
        text += size + 1;
    }
    print_flags(flags, INT64_MAX, &next_flag);
}

void print_quoted(const struct buffer *text)
{
    print_script(text, NULL);
}
