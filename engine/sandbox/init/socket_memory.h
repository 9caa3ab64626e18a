/* What waits in the buffers of a network namespace's sockets, by sock_diag(7). */
#pragma once

#include <stdint.h>

#include "engine/sandbox/init/twin.h"

/* In bytes. A kind of socket that the kernel cannot list counts as nothing. */
int64_t socket_memory(const struct pacer *pacer);
