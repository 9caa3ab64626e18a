#include "tui/console/dialog.h"

#include "tui/console/state.h"
#include "tui/console/terminal.h"

void dialog_open(struct console *console, char *title, struct document *text,
                 const struct choice *choices)
{
    struct dialog *dialog = &console->dialog;
    dialog_close(dialog);
    dialog->title = title;
    dialog->is_about_subject = true;
    pager_replace(&dialog->pager, text);
    for (size_t i = 0; i < MOST_CHOICES && choices[i].key; i++)
        dialog->choices[i] = choices[i];
}

void dialog_close(struct dialog *dialog)
{
    free(dialog->title);
    pager_free(&dialog->pager);
    *dialog = (struct dialog){0};
}

const struct choice *dialog_choice(const struct dialog *dialog, int key)
{
    for (size_t i = 0; i < MOST_CHOICES; i++)
        if (dialog->choices[i].key == key)
            return &dialog->choices[i];
    return NULL;
}

void dialog_choose(struct console *console, int key)
{
    struct choice choice = *dialog_choice(&console->dialog, key);
    dialog_close(&console->dialog);
    choice.run(console, choice.argument);
}

bool dialog_key(struct console *console)
{
    struct dialog *dialog = &console->dialog;
    int key = console->stroke.key;
    if (dialog_choice(dialog, key)) {
        if (dialog->read_through)
            return true;
        pager_scroll(&dialog->pager, dialog->pager.height);
        console_say(console, STYLE_CAUTION, "There is more to read first.");
        return false;
    }
    int rows = key == KEY_NPAGE || key == KEY_PPAGE ? dialog->pager.height : 1;
    if (key == 'j' || key == KEY_DOWN || key == KEY_NPAGE || key == KEY_WHEEL_DOWN)
        pager_scroll(&dialog->pager, rows);
    else if (key == 'k' || key == KEY_UP || key == KEY_PPAGE || key == KEY_WHEEL_UP)
        pager_scroll(&dialog->pager, -rows);
    else if (key == 'n' || key == 'q' || key == KEY_ESCAPE || key == CONTROL('C'))
        dialog_close(dialog);
    return false;
}
