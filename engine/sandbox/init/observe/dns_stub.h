/* A name server on the sandbox's loopback that knows no name, so that lookups can be observed. */
#pragma once

#include "engine/base/buffer.h"

#define DNS_STUB_ADDRESS "127.0.0.53"

enum { DNS_STUB_PORT = 53 };

/* Answers one question. Returns the host that was asked for, which the caller frees, or NULL. */
char *dns_stub_answer(int socket);
