#include "engine/base/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "engine/base/file.h"

enum { READ_SIZE = 64 << 10 };

/* Bytes to send, and then perhaps a file. */
struct parcel {
    struct buffer bytes;
    bool is_mapped; /* `bytes` is then no buffer of its own */
    size_t sent;
    int file;
    off_t file_sent;
    off_t file_size;
    STAILQ_ENTRY(parcel) link;
};

struct channel {
    struct channel_setup setup;
    struct watch *input_watch;
    struct watch *output_watch; /* NULL if there is one descriptor for both */
    STAILQ_HEAD(, parcel) outgoing;
    size_t backlog;
    bool finishing;
    bool peer_stopped_reading;

    struct buffer incoming;
    size_t searched; /* bytes of `incoming` known to hold no newline */
    int attachment;
    int64_t attachment_left;

    bool delivering;
    bool freed;
    bool ended;
    bool failed;
    struct error failure;
    struct timer *end_timer;
};

static void drop_parcel(struct channel *channel)
{
    struct parcel *parcel = STAILQ_FIRST(&channel->outgoing);
    STAILQ_REMOVE_HEAD(&channel->outgoing, link);
    channel->backlog -= parcel->bytes.size - parcel->sent;
    if (parcel->is_mapped)
        munmap(parcel->bytes.data, parcel->bytes.size);
    else
        buffer_free(&parcel->bytes);
    fd_discard(&parcel->file);
    free(parcel);
}

static void stop_watching(struct channel *channel)
{
    watch_free(take(channel->input_watch));
    watch_free(take(channel->output_watch));
}

static void on_end_timer(void *context)
{
    const struct channel *channel = context;
    channel->setup.on_close(channel->setup.context, channel->failed ? &channel->failure : NULL);
}

/* After a failure, channel->failure says why. */
static void end(struct channel *channel, bool failed)
{
    if (channel->ended)
        return;
    channel->ended = true;
    channel->failed = failed;
    stop_watching(channel);
    timer_start(channel->end_timer, 0);
}

/* What the peer has already written is still read. */
static void lose_output(struct channel *channel)
{
    channel->peer_stopped_reading = true;
    while (!STAILQ_EMPTY(&channel->outgoing))
        drop_parcel(channel);
    watch_free(take(channel->output_watch));
    if (channel->setup.input < 0) {
        error_format(&channel->failure, "the other end has gone");
        end(channel, true);
    }
}

/* Is all of it sent? If not, errno says why. */
static bool send_parcel(struct channel *channel, struct parcel *parcel)
{
    int output = channel->setup.output;
    while (parcel->sent < parcel->bytes.size) {
        ssize_t count = write(output, parcel->bytes.data + parcel->sent,
                              parcel->bytes.size - parcel->sent);
        if (count < 0)
            return false;
        parcel->sent += (size_t)count;
        channel->backlog -= (size_t)count;
    }
    if (parcel->file_sent == parcel->file_size)
        return true;
    /* One piece of a file a turn, so that a quick reader cannot hold up the loop. */
    ssize_t count = sendfile(output, parcel->file, &parcel->file_sent,
                             (size_t)(parcel->file_size - parcel->file_sent));
    if (count >= 0)
        errno = count ? EAGAIN : EIO;
    return parcel->file_sent == parcel->file_size;
}

static void flush(struct channel *channel)
{
    while (!STAILQ_EMPTY(&channel->outgoing)) {
        if (send_parcel(channel, STAILQ_FIRST(&channel->outgoing))) {
            drop_parcel(channel);
        } else if (errno == EPIPE || errno == ECONNRESET) {
            lose_output(channel);
        } else {
            if (errno != EAGAIN && errno != EINTR)
                end(channel, !error_system(&channel->failure, "cannot send"));
            break;
        }
    }
    int wanted = STAILQ_EMPTY(&channel->outgoing) ? 0 : POLLOUT;
    if (channel->output_watch)
        watch_change(channel->output_watch, wanted);
    else if (channel->input_watch)
        watch_change(channel->input_watch, POLLIN | wanted);
    if (channel->finishing && !wanted)
        end(channel, false);
}

static bool begin_attachment(struct channel *channel, int64_t size, struct error *error)
{
    if (size < 0 || size > channel->setup.attachment_limit || channel->attachment >= 0)
        return error_set(error, "an attached file is over the limit of %s",
                         size_label(channel->setup.attachment_limit).text);
    channel->attachment = fd_from_bytes(NULL, 0, error);
    channel->attachment_left = size;
    return channel->attachment >= 0;
}

static bool deliver_line(struct channel *channel, const char *line, size_t size,
                         struct error *error)
{
    OWNED_JSON json_t *message = json_parse_object(line, size, error);
    if (!message)
        return false;
    const json_t *attachment_size = json_object_get(message, "attachment");
    if (json_is_integer(attachment_size) && json_object_size(message) == 1)
        return begin_attachment(channel, json_integer_value(attachment_size), error);
    OWNED_FD int attachment = take_fd(&channel->attachment);
    if (attachment >= 0)
        lseek(attachment, 0, SEEK_SET);
    channel->setup.on_message(channel->setup.context, message, attachment);
    return true;
}

static bool deliver(struct channel *channel, struct error *error)
{
    struct buffer *incoming = &channel->incoming;
    size_t at = 0;
    while (at < incoming->size && !channel->freed && !channel->ended) {
        const char *next = incoming->data + at;
        size_t size = incoming->size - at;
        if (channel->attachment_left > 0) {
            size = (int64_t)size < channel->attachment_left ? size
                                                            : (size_t)channel->attachment_left;
            if (!fd_write_all(channel->attachment, next, size, error))
                return false;
            channel->attachment_left -= (int64_t)size;
            at += size;
            continue;
        }
        const char *newline = memchr(next + channel->searched, '\n', size - channel->searched);
        size = newline ? (size_t)(newline - next) : size;
        bool is_too_long = size > channel->setup.line_limit;
        channel->searched = newline || is_too_long ? 0 : size;
        if (channel->searched > 0)
            break;
        if (channel->setup.on_line)
            channel->setup.on_line(channel->setup.context, next, size, newline != NULL);
        else if (is_too_long)
            return error_set(error, "a message is over the limit of %s",
                             size_label((int64_t)channel->setup.line_limit).text);
        else if (!deliver_line(channel, next, size, error))
            return false;
        at += size + (newline != NULL);
    }
    buffer_drop_front(incoming, at);
    if (incoming->size == 0)
        buffer_free(incoming);
    return true;
}

static void receive(struct channel *channel)
{
    char chunk[READ_SIZE];
    ssize_t count = read(channel->setup.input, chunk, sizeof(chunk));
    if (count > 0) {
        buffer_add(&channel->incoming, chunk, (size_t)count);
        if (!deliver(channel, &channel->failure))
            end(channel, true);
    } else if (count == 0 && channel->setup.on_line) {
        const struct buffer *last = &channel->incoming;
        channel->setup.on_line(channel->setup.context, buffer_text(last), last->size, true);
        end(channel, false);
    } else if (count == 0 || errno == ECONNRESET) {
        error_format(&channel->failure, "the other end stopped in the middle of a message");
        end(channel, channel->incoming.size > 0 || channel->attachment >= 0);
    } else if (errno != EAGAIN && errno != EINTR) {
        end(channel, !error_system(&channel->failure, "cannot receive"));
    }
}

static void on_input(void *context, int events)
{
    struct channel *channel = context;
    if (events & POLLOUT)
        flush(channel);
    if (!(events & ~POLLOUT) || channel->ended)
        return;
    channel->delivering = true;
    receive(channel);
    channel->delivering = false;
    if (channel->freed)
        channel_free(channel);
}

static void on_output(void *context, int events)
{
    struct channel *channel = context;
    if (events & (POLLERR | POLLHUP))
        lose_output(channel);
    flush(channel);
    if (!channel->ended && channel->backlog == 0 && channel->setup.on_drained)
        channel->setup.on_drained(channel->setup.context);
}

struct channel *channel_new(struct loop *loop, const struct channel_setup *setup)
{
    struct channel *channel = NEW(struct channel);
    channel->setup = *setup;
    channel->attachment = -1;
    channel->end_timer = timer_new(loop, on_end_timer, channel);
    STAILQ_INIT(&channel->outgoing);
    if (setup->input >= 0) {
        fd_set_nonblocking(setup->input);
        channel->input_watch = watch_new(loop, setup->input, POLLIN, on_input, channel);
    }
    if (setup->output >= 0 && setup->output != setup->input) {
        fd_set_nonblocking(setup->output);
        channel->output_watch = watch_new(loop, setup->output, 0, on_output, channel);
    }
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    channel->freed = true;
    if (channel->delivering)
        return;
    stop_watching(channel);
    timer_free(channel->end_timer);
    while (!STAILQ_EMPTY(&channel->outgoing))
        drop_parcel(channel);
    if (channel->setup.output != channel->setup.input)
        fd_close(&channel->setup.output);
    fd_close(&channel->setup.input);
    fd_close(&channel->attachment);
    buffer_free(&channel->incoming);
    free(channel);
}

/* Takes the message. */
static struct buffer line_of(json_t *message)
{
    struct buffer line = {0};
    json_write(&line, message);
    json_decref(message);
    buffer_add_byte(&line, '\n');
    return line;
}

static off_t size_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_size : 0;
}

static void post(struct channel *channel, struct parcel contents)
{
    struct parcel *parcel = NEW(struct parcel);
    *parcel = contents;
    channel->backlog += parcel->bytes.size;
    STAILQ_INSERT_TAIL(&channel->outgoing, parcel, link);
    if (channel->ended || channel->peer_stopped_reading) {
        while (!STAILQ_EMPTY(&channel->outgoing))
            drop_parcel(channel);
    }
}

static void send_line(struct channel *channel, struct buffer line, bool is_mapped, int attachment)
{
    bool was_idle = STAILQ_EMPTY(&channel->outgoing);
    if (attachment >= 0) {
        json_int_t size = size_of(attachment);
        post(channel, (struct parcel){.bytes = line_of(json_pack("{s:I}", "attachment", size)),
                                      .file = attachment,
                                      .file_size = size});
    }
    post(channel, (struct parcel){.bytes = line, .is_mapped = is_mapped, .file = -1});
    if (was_idle && !STAILQ_EMPTY(&channel->outgoing))
        flush(channel);
}

void channel_send(struct channel *channel, json_t *message, int attachment)
{
    send_line(channel, line_of(message), false, attachment);
}

int channel_encode(json_t *message, struct error *error)
{
    OWNED_BUFFER struct buffer line = line_of(message);
    return fd_from_bytes(line.data, line.size, error);
}

/* A mapping takes no descriptor, and all who are sent the file share its pages. */
void channel_send_encoded(struct channel *channel, int encoded, int attachment)
{
    size_t size = (size_t)size_of(encoded);
    char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, encoded, 0);
    send_line(channel, (struct buffer){must_exist(data == MAP_FAILED ? NULL : data), size}, true,
              attachment);
}

void channel_finish(struct channel *channel)
{
    channel->finishing = true;
    if (STAILQ_EMPTY(&channel->outgoing))
        end(channel, false);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->backlog;
}
