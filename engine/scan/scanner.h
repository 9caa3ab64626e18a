/*
 * The scanner as a confined process, which holds the rules and can open nothing. The engine calls
 * the client (scanner_client.c), which bounds and checks each answer's form; scanner_main.c is the
 * process itself.
 */
#pragma once

#include "engine/scan/scan.h"

#define SCANNER_PROCESS "signoff-scanner"

struct scan_report {
    enum language language; /* as given, or else a guess */
    struct flags flags;
    struct strings prefixes; /* as scan_prefixes gives them */
};

extern const struct schema scan_report_schema;

/* Starts the process. Fails on a bad pack or setting, or if one of `policy_names` fits no rule. */
struct scanner *scanner_open(const struct rule_settings *settings,
                             const struct strings *policy_names, struct error *error);
void scanner_close(struct scanner *scanner);
/* A SHA-256 that names the rules in force. */
const char *scanner_digest(const struct scanner *scanner);
/*
 * Fills a zeroed report, blocking up to a deadline. A process that dies, hangs or answers wrongly
 * fails this call alone, and leaves the report empty. In a forked task it uses a process of its
 * own.
 */
bool scanner_scan(struct scanner *scanner, const struct scan_input *input,
                  struct scan_report *report, struct error *error);

int scanner_main(void);

/* The rest is what the two processes say to each other. */
enum scanner_message {
    SCANNER_RULES,    /* to the scanner, first: struct rule_sources */
    SCANNER_READY,    /* struct scanner_text: the digest */
    SCANNER_SCAN,     /* to the scanner: struct scan_request, and the script in a file */
    SCANNER_QUESTION, /* struct scanner_text: a path for is_unseen */
    SCANNER_SEEN,     /* this or the next, to the scanner */
    SCANNER_UNSEEN,
    SCANNER_REPORT, /* struct scan_report */
};

/* Questions about one script, and bytes in one message from the scanner. */
enum { SCANNER_QUESTION_LIMIT = 4096, SCANNER_MESSAGE_LIMIT = 4 << 20 };

struct scanner_text {
    char *text;
};

struct scan_request {
    enum language language;
    char *workspace;
    char *start;
};

extern const struct schema scanner_text_schema;
extern const struct schema scan_request_schema;
