#include "tui/console/widgets/theme.h"

#include <curses.h>

#include "tui/render.h"

static const struct {
    const char *unicode;
    const char *ascii;
} signs[] = {
    [SIGN_POINTER] = {"▸", ">"}, [SIGN_DOT] = {"·", "-"},  [SIGN_MORE] = {"…", "~"},
    [SIGN_WRAP] = {"↪", "\\"},   [SIGN_NOTE] = {"└", "`"}, [SIGN_RULE] = {"─", "-"},
    [SIGN_THUMB] = {"┃", "#"},   [SIGN_GOOD] = {"✓", "+"}, [SIGN_BAD] = {"✗", "x"},
    [SIGN_ARROW] = {"→", "->"},
};

static const struct {
    unsigned style;
    const char *badge;
} severities[] = {
    [SEVERITY_NONE] = {STYLE_FAINT, "-"},
    [SEVERITY_LOW] = {STYLE_CYAN, "low"},
    [SEVERITY_MEDIUM] = {STYLE_CAUTION, "MED"},
    [SEVERITY_HIGH] = {STYLE_DANGER, "HIGH"},
};

static bool coloured;

void theme_start(void)
{
    const char *refused = getenv("NO_COLOR");
    coloured = !(refused && *refused) && has_colors() && start_color() == OK &&
               use_default_colors() == OK;
    for (int colour = 1; coloured && colour <= STYLE_COLOUR; colour++)
        init_pair((short)colour, (short)colour, -1);
}

void theme_use(unsigned style)
{
    attr_t emphasis = (style & STYLE_BOLD ? A_BOLD : 0) | (style & STYLE_FAINT ? A_DIM : 0) |
                      (style & STYLE_UNDERLINE ? A_UNDERLINE : 0) |
                      (style & STYLE_REVERSE ? A_REVERSE : 0);
    (void)(attr_set)(emphasis, (short)(coloured ? style & STYLE_COLOUR : 0), NULL);
}

const char *theme_sign(enum sign sign)
{
    return render_is_unicode() ? signs[sign].unicode : signs[sign].ascii;
}

const char *theme_border(unsigned arms)
{
    static const char *const lines[] = {" ", "│", "│", "│", "─", "╯", "╮", "┤",
                                        "─", "╰", "╭", "├", "─", "┴", "┬", "┼"};
    if (render_is_unicode())
        return lines[arms];
    if (!(arms & (ARM_LEFT | ARM_RIGHT)))
        return "|";
    return arms & (ARM_UP | ARM_DOWN) ? "+" : "-";
}

unsigned theme_severity(enum severity severity)
{
    return severities[severity].style;
}

const char *theme_badge(enum severity severity)
{
    return severities[severity].badge;
}
