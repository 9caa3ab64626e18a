/*
 * What is too large to copy. A session sees such a folder through an overlay: the workspace's
 * folder is the lower layer, and the draft's own folder at that path is the upper one. So all that
 * a script writes there lies where it would in a copy, and is collected in the same way. Only the
 * meaning of a name differs: a missing one is whatever the workspace has, and a whiteout is a
 * deletion.
 *
 * A large file is bound over an empty placeholder, from an overlay with an upper layer of its own.
 * Once it is written to, its copy takes the placeholder's place, and it is a file like any other.
 *
 * An overlay goes stale when a layer is changed from outside, so that changes `version`, and the
 * gate mounts them again after the next FOLLOW.
 */
#pragma once

#include "engine/model/overlay_mount.h"
#include "engine/workspace/draft/index.h"

struct draft_reply;
struct mirror;

/* A part of the workspace is large from one such share of the copy limit on. */
enum { OVERLAY_SHARE = 16 };

struct draft_overlays {
    struct overlay_mounts mounts; /* stored */
    int64_t version;
    bool will_mount;  /* after the passes at hand, so that overlays can begin and end */
    bool is_needless; /* as there is no copy limit, or they cannot work here */
    bool is_weighed;
    bool all_fits;          /* within the copy limit, when last counted */
    struct strings behind;  /* the paths that wait for such a pass */
    int64_t outside;        /* the workspace's bytes in no overlay, when last counted */
    int64_t growth;         /* of the workspace since then */
    int64_t copied_unasked; /* since the last FOLLOW */
};

/* overlay_choice.c. The first comes once the index is loaded. */
bool overlays_load(struct mirror *mirror, struct error *error);
/* For each file that the scan of the workspace comes upon. */
void overlays_weigh(struct mirror *mirror, struct draft_entry *entry, const struct stat *status);
/* Before a pass, and after it. */
bool overlays_begin(struct mirror *mirror, struct error *error);
bool overlays_end(struct mirror *mirror, struct error *error);
/* Tells the proposer why a folder that it has emptied is still there. */
void overlays_explain(struct mirror *mirror);

void overlays_list(const struct mirror *mirror, struct draft_reply *reply);

/* overlays.c. Marks what a script may have written without an event. */
void overlays_mark_upper(struct mirror *mirror);
/* In the draft's folder. */
struct label overlays_upper_of_file(const char *path);
bool overlays_white_out(struct mirror *mirror, struct draft_entry *entry, struct error *error);
/* Its overlay ends. What showed through becomes something that the draft has yet to be given. */
void overlays_forget(struct mirror *mirror, struct draft_entry *entry);

/* The steps of a visit, in order. This sets *is_bare if nothing covers the workspace's file. */
bool overlays_find(struct mirror *mirror, struct draft_entry *entry, bool *is_bare,
                   struct error *error);
/* The workspace's side has been looked at, and was as in `before`. */
void overlays_notice(struct mirror *mirror, const struct draft_entry *entry,
                     const struct sighting *before, bool was_hidden);
/* For a bare entry: makes the draft's side the workspace's, and returns is_lower. */
bool overlays_show_through(struct mirror *mirror, struct draft_entry *entry);
/* Should the entry not be copied now, as it may get an overlay at the next FOLLOW? */
bool overlays_defer(struct mirror *mirror, struct draft_entry *entry);
/* Can it be given the workspace's file by removing what covers that? */
bool overlays_can_uncover(struct draft_entry *entry, bool overwrites);
bool overlays_uncover(struct mirror *mirror, struct draft_entry *entry, bool *is_done,
                      struct error *error);
/* Around any other transfer. */
void overlays_open_place(struct mirror *mirror, struct draft_entry *entry);
bool overlays_cover_place(struct mirror *mirror, struct draft_entry *entry, bool was_folder,
                          struct error *error);
/* Before its children. Sets *is_news if they are to be read in another way than they were. */
bool overlays_enter(struct mirror *mirror, struct draft_entry *entry, bool *is_news,
                    struct error *error);
