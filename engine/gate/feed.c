#include "engine/gate/feed.h"

#include <errno.h>
#include <sys/param.h>

/* A run does not tell when it has room again, but it holds enough to last between tries. */
enum { LONGEST_RETRY_MS = 250 };

struct feed {
    struct entry *entry;
    struct run *run;
    feed_failure_handler *on_failure;
    bool is_open;
    int64_t size;
    struct buffer untaken;
    struct timer *retry;
    int64_t retry_ms; /* 0 unless it is full */
};

static void fail(struct feed *feed, const struct error *failure)
{
    feed->is_open = false;
    feed->on_failure(feed->entry, failure);
}

/* A command that closes its input, as head(1) does, is no failure. */
static void pass_on(void *context)
{
    struct feed *feed = context;
    struct error error;
    bool is_taken = run_input(feed->run, buffer_text(&feed->untaken), feed->untaken.size, &error);
    if (!is_taken && error.number == EAGAIN) {
        feed->retry_ms = MIN(2 * feed->retry_ms + 1, LONGEST_RETRY_MS);
        timer_start(feed->retry, feed->retry_ms);
        return;
    }
    feed->retry_ms = 0;
    feed->is_open &= is_taken;
    buffer_free(&feed->untaken);
    entry_unsettle(feed->entry);
    if (!is_taken && error.number != EPIPE)
        fail(feed, &error);
}

struct feed *feed_new(struct entry *entry, struct run *run, feed_failure_handler *on_failure)
{
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){entry, run, on_failure, entry->story->proposed.takes_input,
                          .retry = timer_new(entry->queue->parts->loop, pass_on, feed)};
    return feed;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    timer_free(feed->retry);
    buffer_free(&feed->untaken);
    free(feed);
}

bool feed_is_open(const struct feed *feed)
{
    return feed && feed->is_open;
}

bool feed_is_full(const struct feed *feed)
{
    return feed && feed->retry_ms > 0;
}

/* The end comes only once, so it is always admitted. */
static bool check_piece(const struct feed *feed, enum input_kind kind, size_t size,
                        struct error *error)
{
    const struct story *story = feed->entry->story;
    if (kind == INPUT_DATA && story_vote(story, QUESTION_RUN)->refuses_input)
        return error_set(error,
                         "it was sent input, which only a person can allow. Ask for that "
                         "by running it on a terminal (tty), or with `signoff submit --stdin`");
    if (kind != INPUT_END &&
        (story->input.count >= INPUT_PIECES_LIMIT || feed->size + (int64_t)size > INPUT_LIMIT))
        return error_set(error,
                         "its input passed the limit of %s or %d pieces; send a file with --input",
                         size_label(INPUT_LIMIT).text, INPUT_PIECES_LIMIT);
    return true;
}

static bool record(struct feed *feed, enum input_kind kind, const struct buffer *data,
                   struct error *error)
{
    const struct parts *parts = feed->entry->queue->parts;
    struct input_piece piece = {kind};
    if (!check_piece(feed, kind, data->size, error))
        return false;
    if (data->size > 0 && !blobs_put(parts->blobs, data->data, data->size, &piece.data, error))
        return error_wrap(error, "cannot store its input");
    feed->size += (int64_t)data->size;
    return (entry_record(feed->entry, EVENT_INPUT, &piece) && commit_promises(parts->committer)) ||
           error_set(error, "cannot log its input");
}

bool feed_add(struct feed *feed, const struct buffer *data, struct error *error)
{
    struct error failure;
    if (!feed_is_open(feed))
        return true;
    if (data->size > INPUT_PIECE_SIZE)
        return error_set(error, "a piece of input is larger than the limit of %s",
                         size_label(INPUT_PIECE_SIZE).text);
    if (feed_is_full(feed))
        return error_set(error, "the command has yet to read what another sender gave it");
    if (!record(feed, data->size > 0 ? INPUT_DATA : INPUT_END, data, &failure)) {
        fail(feed, &failure);
        return true;
    }
    feed->is_open = data->size > 0;
    buffer_add(&feed->untaken, buffer_text(data), data->size);
    pass_on(feed);
    return true;
}

bool feed_interrupt(struct feed *feed, struct error *error)
{
    if (!record(feed, INPUT_INTERRUPT, &(struct buffer){0}, error))
        return false;
    run_interrupt(feed->run);
    return true;
}
