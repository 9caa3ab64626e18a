#include "engine/proposal/client/client.h"

#include <errno.h>

struct client {
    char *address;
    char *folder; /* the proposers' folder */
};

bool client_explain_absence(const struct client *client, struct error *error)
{
    const char *address = client->address;
    if (errno == ENXIO || errno == ENOENT)
        return error_set(error, "no gate is running at %s: " HOW_TO_START, address);
    if (errno == EACCES)
        return error_system(error,
                            "cannot reach the gate at %s (another user's gate must be started "
                            "with --gate and --group)",
                            address);
    return error_system(error, "cannot reach the gate at %s", address);
}

static char *make_absolute(const char *path)
{
    OWNED_MEMORY char *cwd = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return cwd ? text_format("%s/%s", cwd, path) : text_copy(path);
}

struct client *client_open(const char *dir, const char *cwd, struct error *error)
{
    OWNED_MEMORY char *found = address_find(dir, cwd, error);
    if (!found)
        return NULL;
    struct client *client = NEW(struct client);
    client->address = make_absolute(found);
    /* The folder itself comes first: in a shared one, anybody could make a "gate" of their own. */
    client->folder = text_copy(client->address);
    OWNED_FD int lifeline = lifeline_open(client->folder);
    if (lifeline < 0 && errno == ENOENT) {
        free(client->folder);
        client->folder = text_format("%s/" GATE_FOLDER, client->address);
        lifeline = lifeline_open(client->folder);
    }
    if (lifeline >= 0)
        return client;
    client_explain_absence(client, error);
    client_close(client);
    return NULL;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    free(client->address);
    free(client->folder);
    free(client);
}

const char *client_address(const struct client *client)
{
    return client->address;
}

const char *client_folder(const struct client *client)
{
    return client->folder;
}

bool client_read_card(const struct client *client, struct gate_card *card, struct error *error)
{
    return gate_card_read(client->folder, card, error);
}
