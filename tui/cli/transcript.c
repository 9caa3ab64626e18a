#include "tui/cli/transcript.h"

#include "tui/render.h"

/* A short delay is not worth a remark. */
enum { FIRST_REMARK_MS = 1000, NEXT_REMARK_MS = 5000 };

struct printed_stream {
    FILE *file;
    struct buffer bytes;
    struct render_mark mark;
};

struct transcript {
    struct printed_stream out;
    struct printed_stream err;
    bool is_mid_line; /* on stderr */
    bool is_complete;
    bool has_failed;
    struct error failure;

    char *delay;      /* what holds the run up now, or NULL */
    char *told_delay; /* the last that was remarked on */
    struct timer *timer;
};

void transcript_remark(struct transcript *transcript, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    if (take(transcript->is_mid_line))
        fputc('\n', stderr);
    print_line(stderr, "signoff: %s", text);
}

static void remark_on_delay(void *context)
{
    struct transcript *transcript = context;
    if (!text_equal(transcript->delay, transcript->told_delay))
        transcript_remark(transcript, "%s", transcript->delay);
    text_replace(&transcript->told_delay, transcript->delay);
    timer_start(transcript->timer, NEXT_REMARK_MS);
}

/* Takes the words. */
static void set_delay(struct transcript *transcript, char *delay)
{
    if (!delay)
        timer_stop(transcript->timer);
    else if (!transcript->delay)
        timer_start(transcript->timer, FIRST_REMARK_MS);
    free(transcript->delay);
    transcript->delay = delay;
}

struct transcript *transcript_new(struct loop *loop)
{
    struct transcript *transcript = NEW(struct transcript);
    *transcript = (struct transcript){
        .out = {stdout}, .err = {stderr}, .timer = timer_new(loop, remark_on_delay, transcript)};
    return transcript;
}

void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->out.bytes);
    buffer_free(&transcript->err.bytes);
    timer_free(transcript->timer);
    free(transcript->delay);
    free(transcript->told_delay);
    free(transcript);
}

static void print(struct transcript *transcript, struct printed_stream *stream, const char *data,
                  size_t size)
{
    if (size > 0)
        buffer_add(&stream->bytes, data, size);
    if (size > 0 && stream == &transcript->err)
        transcript->is_mid_line = data[size - 1] != '\n';
    transcript->has_failed = transcript->has_failed ||
                             !print_more(stream->file, &stream->bytes, transcript->is_complete,
                                         &stream->mark, &transcript->failure);
}

void transcript_follow(struct transcript *transcript, const struct progress *progress)
{
    if (transcript->is_complete)
        return;
    print(transcript, &transcript->out, progress->out.data, progress->out.size);
    print(transcript, &transcript->err, progress->err.data, progress->err.size);
    set_delay(transcript, progress->on_draft ? progress_explain(progress) : NULL);
}

/* What was printed is the start of the whole, unless the gate could not store all of that. */
static void print_rest(struct transcript *transcript, struct printed_stream *stream,
                       const struct buffer *whole)
{
    const struct buffer *printed = &stream->bytes;
    size_t same = 0;
    while (same < whole->size && same < printed->size && whole->data[same] == printed->data[same])
        same++;
    print(transcript, stream, buffer_text(whole) + same, whole->size - same);
}

void transcript_complete(struct transcript *transcript, const struct result *result)
{
    if (transcript->is_complete)
        return;
    transcript->is_complete = true;
    set_delay(transcript, NULL);
    print_rest(transcript, &transcript->out, &result->out);
    print_rest(transcript, &transcript->err, &result->err);
}

void transcript_break_off(struct transcript *transcript)
{
    transcript_complete(transcript, &(struct result){0});
    if (take(transcript->is_mid_line))
        fputc('\n', stderr);
}

bool transcript_check(const struct transcript *transcript, struct error *error)
{
    if (transcript->has_failed)
        *error = transcript->failure;
    return !transcript->has_failed;
}
