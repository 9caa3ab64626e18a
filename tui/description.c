#include "tui/description.h"

#include <inttypes.h>
#include <string.h>

#include "engine/base/file.h"
#include "tui/phrase.h"
#include "tui/render.h"

enum { INPUTS_NAMED = 6 }; /* in a brief heading */

static void free_title(void *title, UNUSED void *context)
{
    free(title);
}

void titles_free(struct titles *titles)
{
    map_each(&titles->by_id, free_title, NULL);
    map_free(&titles->by_id);
}

void titles_add(struct titles *titles, const char *id, const char *title)
{
    if (!map_get(&titles->by_id, id))
        map_set(&titles->by_id, id, text_copy(title));
}

const char *titles_find(const struct titles *titles, const char *id)
{
    return titles ? map_get(&titles->by_id, id) : NULL;
}

struct strings change_authors(const struct story *story, const struct change *change)
{
    const struct strings *ids = &change->made_by;
    return ids->count == 1 && text_equal(ids->items[0], story->id) ? (struct strings){0} : *ids;
}

void description_free(struct description *description)
{
    list_each (fact, description) {
        free(fact->label);
        buffer_free(&fact->text);
        buffer_free(&fact->body);
        flags_free(&fact->flags);
    }
    free(take(*description).items);
}

struct fact *description_add(struct description *description, enum fact_weight weight,
                             const char *label, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    struct fact *fact = list_add(description);
    *fact = (struct fact){text_copy(label), weight, .is_brief = weight == FACT_GRANT};
    buffer_add_text(&fact->text, text);
    return fact;
}

#define say(description, ...) description_add(description, FACT_PLAIN, __VA_ARGS__)
#define grant(description, ...) description_add(description, FACT_GRANT, __VA_ARGS__)
#define warn(description, ...) description_add(description, FACT_WARNING, __VA_ARGS__)

PRINTF_LIKE(2) static struct fact *add_aside(struct fact *fact, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    fact->aside = fact->text.size;
    buffer_format(&fact->text, " (%s)", text);
    return fact;
}

static void say_each(struct description *description, const char *label,
                     const struct strings *texts)
{
    list_each (text, texts)
        say(description, label, "%s", *text);
}

/* On one line, quoted as for a shell. With no words there is no fact. */
static void say_words(struct description *description, const char *label,
                      const struct strings *words, const char *tail)
{
    OWNED_BUFFER struct buffer text = {0};
    list_each (word, words) {
        buffer_add_text(&text, text.size > 0 ? " " : "");
        text_add_quoted(&text, *word);
    }
    if (words->count > 0)
        say(description, label, "%s%s", text.data, tail);
}

static void say_limits(struct description *description, const char *label,
                       const struct limits *limits)
{
    struct label disk = limits->disk ? size_label(limits->disk) : phrase("until nearly full");
    say(description, label,
        "time %s, memory %s, disk %s, output %s, processes %" PRId64 ", CPUs %" PRId64,
        duration_label(limits->timeout).text, size_label(limits->memory).text, disk.text,
        size_label(limits->output).text, limits->processes, limits->cpus);
}

static void say_content(struct description *description, const char *label, enum fact_body kind,
                        const struct content *content)
{
    if (!content->sha256 || content->size == 0)
        return;
    struct fact *fact = say(description, label, "%s", phrase_size(content->size).text);
    add_aside(fact, "sha256 %s", content->sha256);
    struct error error;
    if (!description->blobs || kind == BODY_NONE)
        return;
    if (blobs_read(description->blobs, content, &fact->body, &error))
        fact->kind = kind;
    else
        warn(description, label, "not shown: %s", error.text);
}

static struct label uid_label(int64_t uid)
{
    return uid < 0 ? phrase("unknown") : phrase("%" PRId64, uid);
}

/* As in "operator:alice (uid 1000, login uid 1000)". */
static struct fact *describe_actor(struct description *description, const char *label,
                                   const struct actor *actor)
{
    return say(description, label, "%s (%suid %s, login uid %s)", actor_label(actor).text,
               actor->kind == ACTOR_POLICY ? "set by " : "", uid_label(actor->uid).text,
               uid_label(actor->login_uid).text);
}

/* A list that overflowed, and could not be loaded. */
static void warn_if_missing(struct description *description, const char *noun,
                            const struct overflow *overflow, size_t loaded)
{
    if (overflow->count > 0 && loaded == 0)
        warn(description, "Missing", "the list of %s (sha256 %s)",
             phrase_count(overflow->count, noun).text, overflow->list.sha256 ?: "unknown");
}

static void add_file_state(struct buffer *out, const struct file_state *state)
{
    buffer_format(out, "%s%s", state->binary ? "binary " : "", file_type_names[state->type]);
    if (state->target)
        buffer_format(out, " to %s", state->target);
    if (state->size > 0)
        buffer_format(out, ", %s", phrase_size(state->size).text);
    buffer_format(out, ", mode %" PRIo64, state->mode);
    if (state->sha256)
        buffer_format(out, ", sha256 %.12s", state->sha256);
}

static void describe_change(struct description *description, const struct story *story,
                            const char *label, const struct change *change)
{
    OWNED_BUFFER struct buffer states = {0};
    if (change->before.type)
        add_file_state(&states, &change->before);
    if (change->before.type && change->after.type)
        buffer_add_text(&states, " -> ");
    if (change->after.type)
        add_file_state(&states, &change->after);
    add_aside(say(description, label, "%s%s%s", change->from ?: "", change->from ? " -> " : "",
                  change->path),
              "%s", buffer_text(&states));
    struct strings authors = change_authors(story, change);
    list_each (id, &authors) {
        const char *title = titles_find(description->titles, *id);
        say(description, "  by", "%s%s%s", *id, title ? "  " : "", title ?: "");
    }
    if (change->warning)
        warn(description, "Warning", "%s: %s", change->path, change->warning);
    if (change->routine)
        say(description, "Routine", "%s needs no look by itself", change->path);
    if (change->skipped)
        warn(description, "Skipped", "%s is never applied: %s", change->path, change->skipped);
    if (change->group) {
        size_t title = strcspn(change->group, "\n");
        struct fact *fact = say(description, "Git", "%.*s", (int)title, change->group);
        buffer_add_text(&fact->body, change->group + title + strspn(change->group + title, "\n"));
        fact->kind = BODY_DIFF;
    }
}

void describe_sandbox(struct description *description, const struct profile *sandbox)
{
    if (sandbox->runner)
        say(description, "Runs", "elsewhere, through: %s", sandbox->runner);
    if (sandbox->workspace)
        say(description, "Sees", "%s, less its secrets; writes go to a copy", sandbox->workspace);
    else
        say(description, "Sees", "an empty folder that holds only its inputs");
    say_words(description, "Sees", &sandbox->show, ", though they look like secrets");
    say_words(description, "Hidden", &sandbox->hide, "");
    if (sandbox->rootfs)
        say(description, "Reads", "its programs from the image %s", sandbox->rootfs);
    else if (sandbox->sessions)
        say(description, "Reads",
            "the system's programs, and in a session those on your PATH; nothing else of your "
            "home");
    else
        say(description, "Reads", "the system's programs, and nothing of your home");
    say_words(description, "Reads", &sandbox->expose, "");
    say_words(description, "Tools", &sandbox->toolchain, "");
    say_words(description, "Tools", &sandbox->interpreter, "");
    say_words(description, "Is given", &sandbox->env, " (a fingerprint stands for each value)");
    say_words(description, "Scratch", &sandbox->scratch,
              ", kept from run to run outside the workspace");
    if (sandbox->scratch_ignored)
        say(description, "Scratch", "whatever git ignores");
    if (sandbox->git)
        say(description, "Git", "a copy of the repository, without its credentials");
    if (sandbox->sessions)
        say(description, "Sessions",
            "stay up: their commands share processes, ports, variables, HOME, /tmp and a draft");
    say(description, "Network", "none, but for hosts that are granted");
    say_limits(description, "Limits", &sandbox->limits);
}

/* A version of format 1 has no sandbox on record, and so no limits either. */
static void describe_own_sandbox(struct description *description, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const struct profile *sandbox = &story_version(story)->sandbox;
    if (sandbox->limits.timeout)
        describe_sandbox(description, sandbox);
    if (memcmp(&proposed->limits, &sandbox->limits, sizeof proposed->limits) != 0)
        say_limits(description, "This run", &proposed->limits);
    if (!text_equal(proposed->workspace, sandbox->workspace))
        say(description, "Sent for", "%s", proposed->workspace ?: "no workspace");
    if (story_version(story)->digest)
        say(description, "Digest", "%s", story_version(story)->digest);
}

static void describe_version(struct description *description, const struct story *story)
{
    const struct version *version = story_version(story);
    describe_own_sandbox(description, story);
    if (version->rules)
        say(description, "Rule set", "%s", version->rules);
    list_each (flag, &version->flags)
        add_aside(warn(description, "Flag", "line %" PRId64 ": %s %s: %s", flag->line,
                       severity_names[flag->severity], category_names[flag->category],
                       flag->message),
                  "%s, column %" PRId64 ", bytes %" PRId64 "+%" PRId64, flag->rule, flag->column,
                  flag->offset, flag->length);
    size_t index = description->count;
    say_content(description, "Script", BODY_SCRIPT, &version->script);
    if (index < description->count)
        schema_copy_list(&flag_schema, &description->items[index].flags, &version->flags);
}

static void grant_limit(struct description *description, const char *what, int64_t asked,
                        int64_t usual, struct label (*label)(int64_t))
{
    if (asked > usual)
        grant(description, "Grant", "a %s limit of %s%s%s", what, label(asked).text,
              usual ? ", up from " : "", usual ? label(usual).text : "");
}

static void describe_grants(struct description *description, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const struct limits *usual = &story_version(story)->sandbox.limits;
    const struct vote *vote = story_vote(story, QUESTION_RUN);
    list_each (host, &proposed->hosts) {
        bool is_refused = vote->in_favour && !strings_contain(&vote->hosts, *host);
        grant(description, is_refused ? "Refused" : "Grant", "network access to %s", *host);
    }
    if (proposed->takes_input)
        grant(description, vote->refuses_input ? "Refused" : "Grant",
              "input from its proposer as it runs, which is logged but not reviewed");
    /* The gate may have come back with lower limits since it noted whether they are raised. */
    if (proposed->raises_limits || usual->timeout) {
        grant_limit(description, "time", proposed->limits.timeout, usual->timeout, duration_label);
        grant_limit(description, "memory", proposed->limits.memory, usual->memory, size_label);
    }
}

static void describe_inputs(struct description *description, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    OWNED_BUFFER struct buffer names = {0};
    size_t count = 0;
    list_each (input, &proposed->inputs) {
        const struct file_state *state = &input->after;
        if (state->type != FILE_FOLDER && ++count <= INPUTS_NAMED)
            buffer_format(&names, "%s%s (%s%s)", count > 1 ? ", " : "", input->path,
                          state->target ? "a link to " : "",
                          state->target ?: phrase_size(state->size).text);
    }
    if (count > INPUTS_NAMED)
        buffer_format(&names, " and %zu more", count - INPUTS_NAMED);
    if (count > 0)
        say(description, "Inputs", "%s", names.data)->is_brief = true;
    list_each (input, &proposed->inputs)
        describe_change(description, story,
                        input->kind == CHANGE_ADDED ? "Input" : change_kind_names[input->kind],
                        input);
    warn_if_missing(description, "input", &proposed->overflow, proposed->inputs.count);
    say_content(description, "Bundle", BODY_NONE, &proposed->inputs_bundle);
    say_words(description, "Withheld", &proposed->withheld, "");
}

static void describe_session(struct description *description, const struct proposed *proposed)
{
    bool is_usual = !proposed->workspace || text_equal(proposed->start, proposed->workspace);
    if (proposed->session) {
        struct fact *fact = say(description, "Session", "%s", proposed->session);
        fact->is_brief = true;
        if (proposed->tmp.size > 0)
            add_aside(fact, "its /tmp holds %s", phrase_size(proposed->tmp.size).text);
    }
    say_content(description, "Its /tmp", BODY_NONE, &proposed->tmp);
    if (proposed->start) {
        struct fact *fact = say(description, "Folder", "%s", proposed->start);
        fact->is_brief = proposed->session || !is_usual;
        fact->is_path = true;
    }
    list_each (variable, &proposed->variables)
        say(description, "Exported", "%s", *variable)->is_brief = true;
}

static void describe_origin(struct description *description, const struct story *story)
{
    static const char *const routes[] = {
        [ROUTE_CLIENT] = "through signoff's own client",
        [ROUTE_JSON] = "as JSON on the pipe",
        [ROUTE_RAW] = "as a raw script on the pipe",
    };
    const struct proposed *proposed = &story->proposed;
    say(description, "Name", "%s%s", proposed->name ?: "", proposed->named ? "" : " (made up)");
    say(description, "Language", "%s%s, run by %s", language_names[proposed->language],
        proposed->guessed ? " (a guess)" : "", proposed->interpreter ?: "nothing here");
    struct fact *sent = say(description, "Sent", "%s by uid %s", routes[proposed->route],
                            uid_label(proposed->uid).text);
    if (!description->blobs && proposed->uid >= 0)
        buffer_format(&sent->text, " (%s)", user_label((uid_t)proposed->uid).text);
    if (!description->blobs)
        buffer_format(&sent->text, ", %s", phrase_date(story->proposed_at).text);
    if (story->edited.actor.kind)
        describe_actor(description, "Editor", &story->edited.actor);
}

/* An entry that is a draft's changes has no script, and never runs. */
static void describe_gathering(struct description *description, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    say(description, "Holds", "%s, in a draft of uid %s",
        proposed->session ? "what a session has changed" : "scratch that an operator asked for",
        uid_label(proposed->uid).text);
    if (proposed->session)
        say(description, "Session", "%s", proposed->session);
    describe_sandbox(description, &proposed->version.sandbox);
    if (!text_equal(proposed->workspace, proposed->version.sandbox.workspace))
        say(description, "Sent for", "%s", proposed->workspace ?: "no workspace");
}

void describe_proposal(struct description *description, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    if (story->is_gathered) {
        describe_gathering(description, story);
        return;
    }
    describe_origin(description, story);
    describe_grants(description, story);
    if (proposed->agent)
        add_aside(say(description, "Agent", "%s", proposed->agent), "its own claim")->is_brief =
            true;
    if (proposed->reason) {
        struct fact *reason = say(description, "Reason", "%s", proposed->reason);
        reason->is_brief = reason->is_prose = true;
    }
    say_words(description, "Args", &proposed->args, "");
    if (proposed->args.count > 0)
        description->items[description->count - 1].is_brief = true;
    describe_inputs(description, story);
    describe_session(description, proposed);
    say_content(description, "Context", BODY_TEXT, &proposed->context);
    describe_version(description, story);
}

static void describe_vote(struct description *description, const struct vote *vote)
{
    static const char *const answers[][2] = {
        [QUESTION_NONE] = {"Against", "For"},
        [QUESTION_RUN] = {"Rejected", "Approved"},
        [QUESTION_KEEP] = {"Discard", "Keep"},
    };
    struct fact *fact = describe_actor(description, answers[vote->question][vote->in_favour],
                                       &vote->actor);
    if (!description->blobs)
        buffer_format(&fact->text, ", %s", phrase_date(vote->cast_at).text);
    if (vote->message)
        say(description, "Note", "%s", vote->message);
    if (vote->digest)
        say(description, "Answers", "%s", vote->digest);
    list_each (host, &vote->hosts)
        grant(description, "Granted", "network access to %s", *host);
    if (vote->keep)
        grant(description, "Granted", "its changes are kept without a second look");
    if (vote->refuses_input)
        say(description, "Refused", "any input");
    if (vote->limits.timeout)
        say_limits(description, "Limits", &vote->limits);
    say_each(description, "Only", &vote->paths);
    warn_if_missing(description, "path", &vote->overflow, vote->paths.count);
}

static void describe_input(struct description *description, const struct input_piece *piece)
{
    const struct buffer *text = &piece->data.text;
    if (piece->kind != INPUT_DATA)
        say(description, "Stdin", "(%s)", piece->kind == INPUT_END ? "its end" : "Ctrl-C");
    if (description->blobs || text->size == 0) {
        say_content(description, "Stdin", BODY_TEXT, &piece->data);
        return;
    }
    OWNED_BUFFER struct buffer line = {0};
    render_line(&line, text->data, text->size);
    add_aside(say(description, "Stdin", "%s", line.data), "sha256 %.12s", piece->data.sha256);
}

static void describe_observed(struct description *description, const struct run_report *report)
{
    list_each (seen, &report->observed) {
        struct fact *fact = say(description, "Observed", "%s %s, %s",
                                observed_kind_names[seen->kind], seen->target,
                                phrase_count(seen->count, "time").text);
        if (seen->allowed)
            buffer_format(&fact->text, ", allowed: sent %s, received %s",
                          phrase_size(seen->bytes_sent).text,
                          phrase_size(seen->bytes_received).text);
    }
    if (report->unobserved)
        say(description, "Observed", "its system calls were not watched");
    if (report->observed_dropped > 0)
        say(description, "Observed", "and %" PRId64 " more", report->observed_dropped);
}

static void describe_run(struct description *description, const struct story *story,
                         const struct strings *notes)
{
    const struct finished *finished = &story->finished;
    const struct run_report *report = &finished->report;
    if (report->stop_reason != STOP_NONE)
        say(description, "Ended", "%s, status %" PRId64 ", after %s (%s of CPU, %s of memory)",
            stop_reason_names[report->stop_reason], report->exit_code,
            phrase_duration(report->wall_ms).text, phrase_duration(report->cpu_ms).text,
            phrase_size(report->peak_memory).text);
    list_each (alert, &finished->alerts)
        warn(description, "Alert", "%s", *alert);
    describe_observed(description, report);
    say_each(description, "Told", notes);
    say_content(description, "Output", BODY_TEXT, &finished->out);
    say_content(description, "Errors", BODY_TEXT, &finished->err);
    if (report->dropped_bytes > 0)
        warn(description, "Dropped", "%s of output", phrase_size(report->dropped_bytes).text);
    if (story->changes_digest)
        add_aside(say(description, "Changes", "%s", changes_status_names[story->changes_status]),
                  "digest %s", story->changes_digest);
    if (finished->changes_refused)
        warn(description, "Changes", "refused: %s", finished->changes_refused);
    list_each (change, &finished->changes)
        describe_change(description, story, change_kind_names[change->kind], change);
    warn_if_missing(description, "change", &finished->overflow, finished->changes.count);
    say_words(description, "Scratch", &finished->scratch,
              ", written to; kept only if named, as in `signoff keep ID PATH`");
    say_content(description, "Diff", BODY_DIFF, &finished->patch);
}

static void describe_remark(struct description *description, const char *label,
                            const struct remark *remark)
{
    if (remark->actor.kind)
        describe_actor(description, label, &remark->actor);
    if (remark->message)
        say(description, remark->actor.kind ? "Note" : label, "%s", remark->message);
    say_each(description, "Path", &remark->paths);
    warn_if_missing(description, "path", &remark->overflow, remark->paths.count);
}

void describe_outcome(struct description *description, const struct story *story)
{
    OWNED_RESULT struct result result = {0};
    story_result(story, &result);
    list_each (vote, &story->votes)
        describe_vote(description, vote);
    list_each (piece, &story->input)
        describe_input(description, piece);
    if (!story->is_gathered)
        describe_remark(description, "Ended by", &story->dropped);
    else if (story->last_event == EVENT_EMPTIED)
        say(description, "Emptied", "the draft no longer differs from the workspace");
    describe_remark(description, "Stopped", &story->cancelled);
    describe_remark(description, "Failed", &story->failed);
    describe_run(description, story, &result.notes);
    if (story_has_conflict(story))
        describe_remark(description, "Conflict", &story->conflict);
    say_each(description, "Not kept", &result.not_kept);
    if (story->last_event == EVENT_NOT_APPLIED && story->not_applied.message)
        warn(description, "Failed", "%s", story->not_applied.message);
}

void describe_last_event(struct description *description, const struct story *story)
{
    if (story->last_event == EVENT_PROPOSED || story->last_event == EVENT_GATHERED) {
        describe_proposal(description, story);
    } else if (story->last_event == EVENT_EDITED) {
        describe_actor(description, "Editor", &story->edited.actor);
        say_content(description, "Edit", BODY_DIFF, &story->edited.diff);
        describe_version(description, story);
    } else if (story->last_event == EVENT_INPUT) {
        describe_input(description, &story->input.items[story->input.count - 1]);
    } else if (story->last_event == EVENT_RESTATED) {
        say(description, "Sandbox", "the gate now has this one, so the digest is new");
        describe_own_sandbox(description, story);
    } else if (story->last_event == EVENT_FINISHED || story->last_event == EVENT_REVISED) {
        describe_run(description, story, &story->finished.notes);
    } else if (story_last_remark(story)) {
        describe_remark(description, "By", story_last_remark(story));
    } else {
        describe_vote(description, &story->votes.items[story->votes.count - 1]);
    }
}

static void print_flags(const struct flags *flags, int64_t line, size_t *next)
{
    for (; flags && *next < flags->count && flags->items[*next].line <= line; ++*next) {
        const struct flag *flag = &flags->items[*next];
        print_line(stdout, "%10s ^ %s %s: %s (%s)", "", severity_names[flag->severity],
                   category_names[flag->category], flag->message, flag->rule);
    }
}

void description_print_body(const struct buffer *body, const struct flags *flags)
{
    const char *text = buffer_text(body);
    const char *end = text + body->size;
    size_t next_flag = 0;
    for (int64_t number = 1; text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        size_t size = (size_t)((newline ?: end) - text);
        printf("%10s | ", flags ? phrase("%" PRId64, number).text : "");
        print_block(stdout, text, size);
        putchar('\n');
        print_flags(flags, number, &next_flag);
        text += size + 1;
    }
    print_flags(flags, INT64_MAX, &next_flag);
}

void description_print(const struct description *description)
{
    list_each (fact, description) {
        print_line(stdout, "%c %-8s %s", fact->weight ? '!' : ' ', fact->label,
                   buffer_text(&fact->text));
        if (fact->kind)
            description_print_body(&fact->body, fact->kind == BODY_SCRIPT ? &fact->flags : NULL);
    }
}
