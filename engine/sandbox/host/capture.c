#include "engine/sandbox/host/capture.h"

#include <string.h>
#include <sys/param.h>

size_t capture_head_size(const struct capture *capture)
{
    return capture->limit / 2;
}

static void cut_middle(struct capture *capture)
{
    struct buffer *kept = &capture->kept;
    size_t head = capture_head_size(capture);
    size_t tail = capture->limit - head;
    memmove(kept->data + head, kept->data + kept->size - tail, tail);
    buffer_resize(kept, capture->limit);
}

size_t capture_add(struct capture *capture, const char *data, size_t size)
{
    size_t room = capture->limit - MIN((size_t)capture->total, capture->limit);
    capture->total += (int64_t)size;
    buffer_add(&capture->kept, data, size);
    if (capture->kept.size / 2 > capture->limit)
        cut_middle(capture);
    return MIN(size, room);
}

int64_t capture_finish(struct capture *capture)
{
    if (capture->kept.size > capture->limit)
        cut_middle(capture);
    return capture->total - (int64_t)capture->kept.size;
}
