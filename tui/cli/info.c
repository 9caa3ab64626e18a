#include "tui/cli/proposer.h"
#include "tui/render.h"

struct info_options {
    bool json;
};

static const struct schema info_options_schema = SCHEMA(info_options,
    FIELD(info_options, json, FIELD_BOOL, .help = "print it as one line of JSON"));

static void print_card(const char *address, const struct gate_card *card, bool as_json)
{
    if (as_json) {
        json_t *object = schema_to_json(&gate_card_schema, card);
        json_object_set_new(object, "dir", json_text(address));
        print_json(object);
        return;
    }
    OWNED_MEMORY char *languages = strings_join(&card->languages, ", ");
    print_line(stdout, "gate       %s", address);
    print_line(stdout, "workspace  %s", card->workspace ?: "none");
    print_line(stdout, "languages  %s", languages);
    print_line(stdout, "limits     %s, %s of memory, %s of disk",
               duration_label(card->limits.timeout).text, size_label(card->limits.memory).text,
               size_label(card->limits.disk).text);
}

static int run_info(const struct invocation *invocation, struct error *error)
{
    const struct info_options *options = invocation->options;
    OWNED_CARD struct gate_card card = {0};
    struct client *client = client_open(invocation->dir, NULL, error);
    bool found = client && client_read_card(client, &card, error);
    if (found)
        print_card(client_address(client), &card, options->json);
    client_close(client);
    return found ? 0 : -1;
}

const struct command command_info = {
    .name = "info",
    .operands = "",
    .summary = "Show the gate that a proposal from here would go to",
    .options = &info_options_schema,
    .run = run_info,
};
