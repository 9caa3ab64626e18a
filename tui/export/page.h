/* The export's page: one file, with no script, that loads nothing. */
#pragma once

#include "engine/audit/verify.h"
#include "tui/export/timeline.h"

#define PAGE_FILE "index.html"

struct page {
    int log;
    struct blobs *blobs;
    const char *origin; /* the state folder */
    const struct verdict *verdict;
    const struct checkpoint *expected; /* or NULL */
    const struct story_index *stories; /* those to show, oldest first */
};

bool page_write(const struct page *page, int file, struct error *error);
