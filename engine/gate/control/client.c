#include "engine/gate/control/client.h"

#include <fcntl.h>

#include "engine/base/channel.h"

struct question {
    int64_t tag;
    answer_handler *handler;
    void *context;
};

struct link {
    struct loop *loop;
    struct channel *channel;
    struct link_events events;
    struct {
        struct question *items;
        size_t count;
    } questions;
    int64_t last_tag;
    bool lost;
    struct timer *refusal_timer;
};

#define LOST "the engine has stopped"

static void refuse_questions(void *context)
{
    struct link *link = context;
    __auto_type questions = take(link->questions);
    list_each (question, &questions) {
        OWNED_ANSWER struct answer answer = {.error = text_copy(LOST)};
        if (question->handler)
            question->handler(question->context, &answer, -1);
    }
    free(questions.items);
}

static void pass_answer(struct link *link, const json_t *message, int file)
{
    int64_t tag = json_integer_value(json_object_get(message, "tag"));
    size_t at = 0;
    while (at < link->questions.count && link->questions.items[at].tag != tag)
        at++;
    if (at == link->questions.count)
        return;
    struct question question = link->questions.items[at];
    list_remove(&link->questions, at);
    OWNED_ANSWER struct answer answer = {0};
    struct error error;
    if (!schema_from_json(&answer_schema, message, &answer, &error) ||
        (answer.detail.story.id && !detail_unpack(&answer.detail, file, &error))) {
        error_prefix(&error, "the engine's answer is unreadable (is it another version?)");
        text_replace(&answer.error, error.text);
    }
    if (question.handler)
        question.handler(question.context, &answer, file);
}

static void on_message(void *context, const json_t *message, int file)
{
    struct link *link = context;
    if (json_object_get(message, "tag")) {
        pass_answer(link, message, file);
        return;
    }
    struct news news = {0};
    struct error error;
    if (link->events.on_news && schema_from_json(&news_schema, message, &news, &error))
        link->events.on_news(link->events.context, &news);
    schema_free(&news_schema, &news);
}

static void on_close(void *context, const struct error *failure)
{
    struct link *link = context;
    struct link_events events = link->events;
    struct error error = {.text = LOST};
    link->lost = true;
    refuse_questions(link);
    if (events.on_lost)
        events.on_lost(events.context, failure ? failure : &error);
}

struct link *link_new(struct loop *loop, int socket, const struct link_events *events)
{
    struct link *link = NEW(struct link);
    link->loop = loop;
    link->events = events ? *events : (struct link_events){0};
    link->refusal_timer = timer_new(loop, refuse_questions, link);
    link->channel = channel_new(loop, &(struct channel_setup){
                                          .input = socket,
                                          .output = socket,
                                          .line_limit = SIZE_MAX,
                                          .attachment_limit = INT64_MAX,
                                          .on_message = on_message,
                                          .on_close = on_close,
                                          .context = link,
                                      });
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link->lost = true;
    while (link->questions.count > 0)
        refuse_questions(link);
    channel_free(link->channel);
    timer_free(link->refusal_timer);
    free(link->questions.items);
    free(link);
}

void link_send(struct link *link, const struct order *order, answer_handler *handler, void *context)
{
    *list_add(&link->questions) = (struct question){++link->last_tag, handler, context};
    json_t *message = schema_to_json(&operator_order_schema, order);
    json_object_set_new(message, "tag", json_integer(link->last_tag));
    channel_send(link->channel, message, -1);
    if (link->lost)
        timer_start(link->refusal_timer, 0);
}

struct wait {
    struct loop *loop;
    struct answer *answer;
    int *file;
    bool answered;
};

static void on_awaited_answer(void *context, struct answer *answer, int file)
{
    struct wait *wait = context;
    *wait->answer = take(*answer);
    if (wait->file)
        *wait->file = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, 0);
    wait->answered = true;
    loop_stop(wait->loop);
}

bool link_ask(struct link *link, const struct order *order, struct answer *answer, int *file,
              struct error *error)
{
    struct wait wait = {link->loop, answer, file};
    link_send(link, order, on_awaited_answer, &wait);
    while (!wait.answered)
        loop_run(link->loop);
    return !answer->error || error_set(error, "%s", answer->error);
}
