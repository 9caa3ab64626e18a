#include "tui/console/approve.h"

#include <inttypes.h>

#include "tui/console/decide.h"
#include "tui/console/facts.h"
#include "tui/console/listing.h"
#include "tui/console/phrase.h"
#include "tui/console/subject.h"

enum { FLAGS_LISTED = 4 };

static void approve(struct console *console, int approval)
{
    const struct detail *detail = &console->subject.detail;
    struct control_request order = {
        .operation = OPERATION_APPROVE,
        .digest = story_version(&detail->story)->digest,
        .hosts = approval & APPROVE_HOSTS ? detail->story.proposed.hosts : (struct strings){0},
        .keep = approval & APPROVE_KEEPING,
        .always = approval & APPROVE_EXACTLY,
        .prefixes = approval & APPROVE_PREFIXES ? detail->prefixes : (struct strings){0},
        .save = approval & APPROVE_SAVED,
    };
    bool stands = approval & (APPROVE_EXACTLY | APPROVE_PREFIXES);
    decide_send(console, order,
                text_format("Approved %s%s.", subject_name(console),
                            stands ? ", from now on; P lists and revokes" : ""));
}

static void add_flag_concerns(const struct console *console, struct document *text)
{
    const struct flags *flags = subject_flags(console);
    size_t grave = 0;
    size_t unseen = 0;
    list_each (flag, flags) {
        unseen += console->subject.flags_seen[flag - flags->items] != SEEN_WHOLE;
        if (flag->severity != SEVERITY_HIGH || ++grave > FLAGS_LISTED)
            continue;
        OWNED_MEMORY char *label = text_format("Line %" PRId64, flag->line);
        document_field(text, STYLE_FAINT, label);
        listing_add_flag(text, flag, false);
    }
    if (grave > FLAGS_LISTED)
        document_say(text, STYLE_DANGER, "and %s",
                     phrase_count(grave - FLAGS_LISTED, "more HIGH flag").text);
    if (unseen > 0)
        document_say(text, STYLE_CAUTION, "You have not yet scrolled to %s.",
                     phrase_count(unseen, "flag").text);
    else if (!console->subject.text_seen)
        document_say(text, STYLE_CAUTION, "The script has not been on screen yet.");
}

static void add_prefixes(const struct detail *detail, struct document *text)
{
    list_each (prefix, &detail->prefixes)
        document_write(text, STYLE_ACCENT, "%s%s %s", prefix == detail->prefixes.items ? "" : ", ",
                       *prefix, theme_sign(SIGN_MORE));
}

static void add_scope(const struct detail *detail, int approval, struct document *text)
{
    if (approval & APPROVE_EXACTLY) {
        document_field(text, STYLE_CAUTION, "Scope");
        document_write(text, STYLE_PLAIN,
                       "These same bytes, with the same interpreter, arguments, inputs and grants, "
                       "will run without asking until you revoke this.");
    } else if (approval & APPROVE_PREFIXES) {
        document_field(text, STYLE_CAUTION, "Scope");
        add_prefixes(detail, text);
        document_write(text, STYLE_PLAIN,
                       " will run without asking, with any further arguments, %s. Substitution, "
                       "redirection, an assignment, another command or another kind of flag asks "
                       "again. It grants nothing, and changes still get their second look.",
                       approval & APPROVE_SAVED ? "until you revoke this" : "until the gate stops");
    }
}

void approve_ask(struct console *console, int approval)
{
    const struct detail *detail = &console->subject.detail;
    bool wants_hosts = detail->story.proposed.hosts.count > 0;
    OWNED_DOCUMENT struct document text = {0};
    add_scope(detail, approval, &text);
    add_flag_concerns(console, &text);
    if (text.lines.count == 0 && !wants_hosts) {
        approve(console, approval);
        return;
    }
    facts_add_grants(&text, &detail->story, &console->summary);
    const struct choice choices[] = {
        {'y', wants_hosts ? "with the hosts" : "approve", approve, approval | APPROVE_HOSTS},
        {wants_hosts ? 'w' : 0, "without", approve, approval},
        {0},
    };
    const char *more = approval & APPROVE_KEEPING ? " and keep its changes"
                       : approval                 ? " from now on"
                                                  : "";
    dialog_open(console, text_format("Approve %s%s?", subject_name(console), more), &text, choices);
}

void approve_offer(struct console *console, UNUSED int unused)
{
    static const struct choice choices[] = {
        {'1', "exactly this", approve_ask, APPROVE_EXACTLY},
        {'2', "the prefix, for now", approve_ask, APPROVE_PREFIXES},
        {'3', "the prefix, saved", approve_ask, APPROVE_PREFIXES | APPROVE_SAVED},
    };
    const struct detail *detail = &console->subject.detail;
    if (detail->prefixes.count == 0) {
        approve_ask(console, APPROVE_EXACTLY);
        return;
    }
    struct document text = {0};
    document_item(&text, STYLE_PLAIN, "1 ", "Exactly this script, until you revoke it");
    document_item(&text, STYLE_PLAIN, "2 ", "Any command like ");
    add_prefixes(detail, &text);
    document_write(&text, STYLE_PLAIN, " until the gate stops");
    document_item(&text, STYLE_PLAIN, "3 ", "The same, saved until you revoke it");
    dialog_open(console, text_copy("What may run without asking?"), &text, choices);
}
