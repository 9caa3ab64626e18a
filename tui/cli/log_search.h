/* Looks for text, in any letter case, in a record's values and in the blobs that it names. */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/audit/record.h"

struct search;

/* Borrows the blobs. */
struct search *search_new(const char *text, struct blobs *blobs, struct error *error);
void search_free(struct search *search);

bool search_finds(struct search *search, const struct record *record);
