#include "engine/proposal/spares.h"

#include <errno.h>
#include <stdio.h>

#include "engine/proposal/server/folder.h"
#include "engine/proposal/wire.h"

enum { SPARE_COUNT = 8 };

static struct label spare_name(unsigned number)
{
    struct label name;
    snprintf(name.text, sizeof(name.text), ".spare-%u", number % SPARE_COUNT);
    return name;
}

void spares_stock(int folder)
{
    for (unsigned i = 0; i < SPARE_COUNT; i++)
        mkfifoat(folder, spare_name(i).text, REPLY_MODE_BIT | 0600);
}

bool spare_return(int folder, const char *name)
{
    for (unsigned i = 0; i < SPARE_COUNT; i++)
        if (renameat2(folder, name, folder, spare_name(i).text, RENAME_NOREPLACE) == 0)
            return true;
    return false;
}

/* A pipe that nobody has open is empty, and under its secret name nobody else can open it. */
static int open_if_idle(const char *path)
{
    OWNED_FD int writer = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    OWNED_FD int reader = writer < 0 && errno == ENXIO ? open(path, PIPE_READ_FLAGS) : -1;
    struct stat status;
    char byte;
    bool is_idle = reader >= 0 && fstat(reader, &status) == 0 && status.st_uid == geteuid() &&
                   status.st_nlink == 1 && read(reader, &byte, 1) == 0;
    return is_idle ? take_fd(&reader) : -1;
}

int spare_claim(const char *folder, const char *path)
{
    /* Proposers start at different places, as the last one returned may still be in use. */
    unsigned first = (unsigned)getpid();
    for (unsigned i = 0; i < SPARE_COUNT; i++) {
        OWNED_MEMORY char *spare = text_format("%s/%s", folder, spare_name(first + i).text);
        if (rename(spare, path) < 0)
            continue;
        int reader = open_if_idle(path);
        if (reader < 0)
            unlink(path);
        return reader;
    }
    return -1;
}
