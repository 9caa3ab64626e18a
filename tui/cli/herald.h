/* An operator's command that is run with news as its last arguments, never through a shell. */
#pragma once

#include "engine/base/loop.h"
#include "engine/base/text.h"

/* One runs at a time. Of the news that comes meanwhile, only the latest is passed on. */
struct herald {
    struct loop *loop;
    struct strings command;
    struct strings next;
    bool busy;
};

/* With a NULL command the herald does nothing. */
bool herald_open(struct herald *herald, struct loop *loop, const char *command,
                 struct error *error);
/* Passes on what is still waiting. */
void herald_close(struct herald *herald);
/* Each word goes through the renderer. `second` may be NULL. */
void herald_tell(struct herald *herald, const char *first, const char *second);
