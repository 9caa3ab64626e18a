#include "tui/cli/log/filter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sys/mman.h>

#include "engine/base/clock.h"
#include "engine/base/u64_map.h"
#include "engine/model/flag.h"

enum { BLOB_LACKS = 1, BLOB_HAS };

/* Looks for text, in any letter case, in a record's values and in the blobs that it names. */
struct log_search {
    pcre2_code *plain;
    pcre2_code *escaped; /* the same text as JSON spells it, to pass over most records unparsed */
    pcre2_match_data *match;
    struct blobs *blobs;
    struct u64_map searched;
};

static pcre2_code *compile(struct span text)
{
    int cause = 0;
    PCRE2_SIZE at = 0;
    pcre2_code *code = must_exist(pcre2_compile(
        (PCRE2_SPTR)text.data, text.size,
        PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &cause, &at, NULL));
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

/* Borrows the blobs. */
static struct log_search *search_new(const char *text, struct blobs *blobs, struct error *error)
{
    enum { TEXT_LIMIT = 1000 };
    struct span plain = span_of(text);
    if (plain.size > TEXT_LIMIT || !text_is_utf8(plain.data, plain.size)) {
        error_format(error, "the text to look for must be UTF-8, and at most %d bytes", TEXT_LIMIT);
        return NULL;
    }
    OWNED_BUFFER struct buffer quoted = {0};
    OWNED_JSON json_t *string = json_text(text);
    json_write(&quoted, string);
    struct log_search *search = NEW(struct log_search);
    *search = (struct log_search){compile(plain),
                                  compile((struct span){quoted.data + 1, quoted.size - 2}),
                                  must_exist(pcre2_match_data_create(1, NULL)), blobs};
    return search;
}

static void search_free(struct log_search *search)
{
    if (!search)
        return;
    pcre2_code_free(search->plain);
    pcre2_code_free(search->escaped);
    pcre2_match_data_free(search->match);
    u64_map_free(&search->searched);
    free(search);
}

static bool matches(struct log_search *search, const pcre2_code *code, const char *data,
                    size_t size)
{
    return pcre2_match(code, (PCRE2_SPTR)data, size, 0, 0, search->match, NULL) >= 0;
}

static bool value_has(struct log_search *search, json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (value_has(search, json_array_get(value, i)))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!text_ends(json_object_iter_key(at), "base64") &&
            value_has(search, json_object_iter_value(at)))
            return true;
    return json_is_string(value) &&
           matches(search, search->plain, json_string_value(value), json_string_length(value));
}

static bool body_has(struct log_search *search, const struct record *record)
{
    if (!matches(search, search->escaped, record->body.data, record->body.size))
        return false;
    struct error ignored;
    OWNED_JSON json_t *object = record_json(record, &ignored);
    for (const char *const *key = record_envelope_keys; *key; key++)
        json_object_del(object, *key);
    return value_has(search, object);
}

/* Its hash is for `log verify` to check. */
static bool blob_has(struct log_search *search, struct blob_name *name)
{
    struct error ignored;
    struct content content = {name->hash.hex, name->size};
    OWNED_FD int file = blobs_open_verified(search->blobs, &content, &ignored);
    void *data = file < 0 ? MAP_FAILED : mmap(NULL, name->size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return false;
    bool found = matches(search, search->plain, data, name->size);
    munmap(data, name->size);
    return found;
}

static bool search_finds(struct log_search *search, const struct record *record)
{
    if (matches(search, search->plain, record->id.data, record->id.size) ||
        body_has(search, record))
        return true;
    struct blob_name name;
    for (struct span rest = record->body; record_next_blob(&rest, &name);) {
        int64_t *known = u64_map_place(&search->searched, text_key(name.hash.hex));
        if (!*known)
            *known = blob_has(search, &name) ? BLOB_HAS : BLOB_LACKS;
        if (*known == BLOB_HAS)
            return true;
    }
    return false;
}

/* For each story: the conditions that it meets, below the offset of its first record. */
enum { MEETS_AGENT = 1, MEETS_CATEGORY = 2, MEETS_TEXT = 4, MEETS_OUTCOME = 8, MEETS_BITS = 4 };

/* An outcome is the story's last status, unless it is one of the marks below. */
static const char *const outcome_names[] = {
    "",        "pending",   "running",  "held",   "done",      "rejected", "withdrawn",
    "expired", "error",     "approved", "edited", "succeeded", "failed",   "timeout",
    "kept",    "discarded", "conflict", "undone", NULL,
};

/* A record of this event, whose body has or lacks some text. */
static const struct outcome_mark {
    const char *outcome;
    const char *event;
    const char *has;
    const char *lacks;
} marks[] = {
    {"approved", "approved"},
    {"edited", "edited"},
    {"succeeded", "finished", .has = "\"exit_code\":0"},
    {"failed", "finished", .lacks = "\"exit_code\":0"},
    {"timeout", "finished", .has = "\"stop_reason\":\"timeout\""},
    {"kept", "kept"},
    {"discarded", "discarded"},
    {"conflict", "conflict"},
    {"undone", "undone"},
};

const struct schema filter_options_schema = SCHEMA(filter_options,
    FIELD(filter_options, since, FIELD_STRING, .value_name = "TIME",
          .help = "from this time on: 2030-01-31, \"2030-01-31 09:05\", today, 2h"),
    FIELD(filter_options, until, FIELD_STRING, .value_name = "TIME", .help = "before this time"),
    FIELD(filter_options, agent, FIELD_STRING, .value_name = "NAME",
          .help = "proposals from this agent"),
    FIELD(filter_options, outcome, FIELD_CHOICE, .choices = outcome_names, .value_name = "WORD",
          .help = "a status, or approved, edited, succeeded, failed, timeout, kept, ..."),
    FIELD(filter_options, category, FIELD_STRING, .value_name = "NAME",
          .help = "proposals with a flag of this category"),
    FIELD(filter_options, grep, FIELD_STRING, .letter = 'g', .value_name = "TEXT",
          .help = "proposals with this text anywhere, scripts and output included"));

struct filter {
    struct label since; /* each empty if there is no bound */
    struct label until;
    char *id;
    char *agent; /* these two as they are spelled in a record */
    char *category;
    const char *outcome;
    const struct outcome_mark *mark;
    struct log_search *search;
    int64_t wanted;
    struct u64_map stories;
    int64_t learned; /* up to this offset */
};

static bool read_bound(const char *text, struct label *bound, struct error *error)
{
    int64_t time = 0;
    if (text && !log_parse_time(text, &time, error))
        return false;
    *bound = text ? clock_label(time) : (struct label){0};
    return true;
}

static char *spell_member(const char *key, const char *value)
{
    OWNED_BUFFER struct buffer member = {0};
    OWNED_JSON json_t *string = json_text(value);
    buffer_format(&member, "\"%s\":", key);
    json_write(&member, string);
    return value ? buffer_take(&member) : NULL;
}

static bool check_category(const char *name, struct error *error)
{
    struct strings all = {(char **)category_names, CATEGORY_COUNT};
    OWNED_MEMORY char *names = strings_join(&all, ", ");
    return !name || text_index(category_names, name) >= 0 ||
           error_set(error, "--category: expected one of %s", names);
}

struct filter *filter_new(const struct filter_options *options, const char *id, struct blobs *blobs,
                          struct error *error)
{
    OWNED_FILTER struct filter *filter = NEW(struct filter);
    filter->id = text_copy(id);
    filter->agent = spell_member("agent", options->agent);
    filter->category = spell_member("category", options->category);
    filter->outcome = outcome_names[options->outcome];
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (text_equal(marks[i].outcome, filter->outcome))
            filter->mark = &marks[i];
    filter->wanted = (options->agent ? MEETS_AGENT : 0) | (options->category ? MEETS_CATEGORY : 0) |
                     (options->grep ? MEETS_TEXT : 0) | (options->outcome ? MEETS_OUTCOME : 0);
    if (!read_bound(options->since, &filter->since, error) ||
        !read_bound(options->until, &filter->until, error) ||
        !check_category(options->category, error))
        return NULL;
    if (options->grep && !(filter->search = search_new(options->grep, blobs, error)))
        return NULL;
    return take(filter);
}

void filter_release(struct filter **filter)
{
    if (!*filter)
        return;
    search_free((*filter)->search);
    u64_map_free(&(*filter)->stories);
    free((*filter)->id);
    free((*filter)->agent);
    free((*filter)->category);
    free(*filter);
}

bool filter_is_empty(const struct filter *filter)
{
    return !filter->wanted && !filter->id && !*filter->since.text && !*filter->until.text;
}

static bool has_mark(const struct record *record, const struct outcome_mark *mark)
{
    return span_is(record->event, mark->event) && (!mark->has || record_has(record, mark->has)) &&
           (!mark->lacks || !record_has(record, mark->lacks));
}

static int64_t meet_conditions(struct filter *filter, const struct record *record, int64_t met)
{
    if (!filter->mark)
        met &= ~(int64_t)MEETS_OUTCOME;
    int64_t unmet = filter->wanted & ~met;
    bool has_script = span_is(record->event, "proposed") || span_is(record->event, "edited");
    if ((unmet & MEETS_AGENT) && record_has(record, filter->agent))
        met |= MEETS_AGENT;
    if ((unmet & MEETS_CATEGORY) && has_script && record_has(record, filter->category))
        met |= MEETS_CATEGORY;
    if ((unmet & MEETS_TEXT) && search_finds(filter->search, record))
        met |= MEETS_TEXT;
    if ((unmet & MEETS_OUTCOME) &&
        (filter->mark ? has_mark(record, filter->mark) : span_is(record->status, filter->outcome)))
        met |= MEETS_OUTCOME;
    return met;
}

static bool meets_all(const struct filter *filter, int64_t met)
{
    return (met & filter->wanted) == filter->wanted;
}

int64_t filter_learn(struct filter *filter, const struct record *record)
{
    if (!filter->wanted || record->id.size == 0 || record->offset < filter->learned)
        return -1;
    filter->learned = record_end(record);
    int64_t *met = u64_map_place(&filter->stories, span_key(record->id));
    int64_t before = *met ? *met : (record->offset + 1) << MEETS_BITS;
    *met = meet_conditions(filter, record, before);
    return meets_all(filter, *met) && !meets_all(filter, before) ? (*met >> MEETS_BITS) - 1 : -1;
}

static bool learn_record(void *filter, const struct record *record, struct error *error UNUSED)
{
    filter_learn(filter, record);
    return true;
}

bool filter_learn_log(struct filter *filter, int log, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log, .lenient = true};
    return !filter->wanted || reader_each(&reader, learn_record, filter, error);
}

bool filter_passes(struct filter *filter, const struct record *record)
{
    if (record_is_before(record, &filter->since) ||
        (*filter->until.text && !record_is_before(record, &filter->until)) ||
        (filter->id && !span_is(record->id, filter->id)))
        return false;
    if (!filter->wanted)
        return true;
    return meets_all(filter, record->id.size > 0
                                 ? u64_map_get(&filter->stories, span_key(record->id))
                                 : meet_conditions(filter, record, 0));
}
