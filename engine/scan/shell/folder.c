/* Follows a shell script from folder to folder. */
#include <limits.h>

#include "engine/scan/shell/reader.h"

static void change_folder(struct shell_reader *reader, const struct shell_word *program)
{
    struct scanner *scanner = reader->unit->scanner;
    const char *target = value_of(reader, program + program->words - 1);
    if (program->words == 1) {
        target = "~";
        unit_offer_path(reader->unit, target, program->source);
    }
    OWNED_MEMORY char *folder = resolve_path(reader, target);
    size_t count = reader->saved.count;
    if (folder[0] == '$' || strlen(folder) >= PATH_MAX || count == REMEMBERED_LIMIT)
        return;
    if (reader->subshells &&
        (!count || reader->saved.items[count - 1].subshells < reader->subshells))
        *list_add(&reader->saved) = (struct saved_folder){reader->subshells, take(scanner->folder)};
    /* Where "cd -" or popd leads is not known, so it is taken to be the top. */
    text_replace(&scanner->folder, target[0] == '-' ? "." : folder);
}

void shell_reader_note_subshells(struct shell_reader *reader, int change)
{
    reader->subshells += change;
    size_t count = reader->saved.count;
    if (count && reader->saved.items[count - 1].subshells > reader->subshells) {
        free(reader->unit->scanner->folder);
        reader->unit->scanner->folder = reader->saved.items[--reader->saved.count].folder;
    }
}

void shell_reader_note_move(struct shell_reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = shell_reader_main_program(reader, command);
    if (program && program_is(reader, program, "popd"))
        text_replace(&reader->unit->scanner->folder, ".");
    if (program && program_is(reader, program, "cd pushd"))
        change_folder(reader, program);
}
