/*
 * A draft's index: a tree with an entry for each path on either side. An entry's `base` is what
 * both sides last had in common, and only that is stored. A side that differs from it has been
 * changed.
 */
#pragma once

#include "engine/model/change.h"

enum draft_side { IN_DRAFT, IN_WORKSPACE, DRAFT_SIDES };

/* What stands at a path. Its content is hashed only where nothing cheaper tells two apart. */
struct draft_version {
    int64_t size; /* of a regular file */
    uint16_t mode;
    uint8_t type; /* enum file_type */
    bool has_digest;
    uint8_t digest[32];
};

/*
 * A stamp is a fingerprint of a file's status, and stands for its content as in Git's index. It
 * lacks this bit if it was taken so soon after a write that a second one might not change it.
 */
enum { STAMP_SURE = 1 };

/* One side, as last looked at. */
struct sighting {
    struct draft_version version;
    uint64_t stamp;
    uint64_t inode;  /* the last that was here */
    int64_t changed; /* when, as by clock_now */
};

enum path_class {
    CLASS_UNKNOWN,
    CLASS_ORDINARY,
    CLASS_SCRATCH,
    CLASS_TRANSIENT, /* as scratch, but never listed, and it does not outlast a CLEAN */
    CLASS_FOREIGN,   /* another module's, with all below it: never entered, copied or removed */
};

enum overlay_kind { OVERLAY_NONE, OVERLAY_OF_FOLDER, OVERLAY_OF_FILE };

/* What the next pass is to do at an entry. */
enum entry_mark {
    MARK_VISIT = 1 << 0, /* set on all that leads to a marked entry */
    MARK_LOOK_AT_WORKSPACE = 1 << 1,
    MARK_WRITTEN = 1 << 2,  /* in the draft, whatever its stamp says */
    MARK_TAKE_OUT = 1 << 3, /* unless it has been written again */

    /* These hold for all below it too. */
    MARK_LIST = 1 << 4, /* the folder in the draft, and watch it */
    MARK_LIST_UNLESS_SCRATCH = 1 << 5,
    MARK_SEARCH_WORKSPACE = 1 << 6,
    MARK_OVERWRITE = 1 << 7,
    MARKS_INHERITED = MARK_LIST | MARK_LIST_UNLESS_SCRATCH | MARK_SEARCH_WORKSPACE | MARK_OVERWRITE,
};

/* Of an entry with all below it, so that a search need not enter a folder in vain. */
struct draft_totals {
    int32_t unkept;
    int32_t unheld;
    int32_t written;
    int32_t transient; /* no differences, but not from the workspace either */
    int32_t own;
    int64_t scratch_bytes;
};

struct draft_entry {
    struct draft_entry *parent;
    struct {
        struct draft_entry **items;
        size_t count;
    } children; /* sorted by name */
    struct draft_totals totals;
    uint32_t surveyed; /* its place in the survey, from 1 */
    uint16_t marks;
    uint16_t depth;
    uint8_t class; /* enum path_class */

    /* Stored. */
    bool is_own;      /* the base is the script's own file, at a path that may be hidden */
    bool is_unlocked; /* the draft's file has more permissions for now than `locked_mode` */
    uint16_t locked_mode;
    struct draft_version base;
    uint64_t base_stamps[DRAFT_SIDES]; /* with which each side was last known to be the base */
    struct strings authors;            /* of what no waiting set has; "" for an unknown one */

    struct sighting now[DRAFT_SIDES];
    struct draft_step *steps; /* of waiting sets, the latest first */
    int64_t disk_size;        /* in the draft */

    /* From the scan for secrets, which has found this inode to be visible in that walk. */
    uint64_t vouched_inode;
    uint32_t walk;
    uint8_t zone; /* enum secret_zone */

    bool is_hidden;  /* in the workspace, which therefore counts as having nothing here */
    bool is_changed; /* in the draft */
    bool is_unkept;
    bool is_unheld;
    bool is_written; /* since the last COLLECT */
    bool is_conflict;
    bool is_leftover; /* a folder that is to go once the scratch or the like in it has */
    bool is_too_deep; /* a folder with more below it than is looked at */
    bool is_chosen;   /* scratch that goes into the set at hand, or leads to some that does */
    bool is_packed;   /* into that set */

    /* See overlays.h. */
    int64_t scanned_size; /* on the workspace's disk */
    uint8_t overlay;      /* enum overlay_kind, of the one that is mounted here */
    bool is_merged;       /* the workspace's names show through this folder */
    bool is_lower;        /* it shows through, and the draft has no file of its own here */
    bool is_whiteout;
    bool is_behind; /* it is listed for the next FOLLOW */

    char name[];
};

/* What one waiting set makes of a path. */
struct draft_step {
    struct draft_step *earlier;
    struct waiting_set *set;
    struct draft_version after;
};

enum { DRAFT_DEPTH_LIMIT = 2048 };

struct draft_index {
    struct draft_entry *top;
    int folder;            /* borrowed */
    int file;              /* -1 until it has first been written whole */
    int64_t size;          /* of the file */
    int64_t whole_size;    /* when it was last written whole */
    struct buffer pending; /* records to be appended */

    /* After loading: a change to the draft that was announced, and may not have been made. */
    struct draft_entry *unconfirmed;
    struct draft_version unconfirmed_version;
    uint64_t unconfirmed_inode;
};

/* A missing file is an empty index. Free it either way. */
bool index_load(struct draft_index *index, int folder, struct error *error);
void index_free(struct draft_index *index);
bool index_remove(int folder, struct error *error);
/* Writes it whole, and from then on keeps the file up to date. */
bool index_write(struct draft_index *index, struct error *error);
/* Notes an entry's stored members, for the next flush. */
void index_save(struct draft_index *index, const struct draft_entry *entry);
/* After a failure, all is still pending. */
bool index_flush(struct draft_index *index, struct error *error);
/*
 * Stores that the draft is about to get this base, as the file `inode`. Save the entry next,
 * whether or not it did.
 */
bool index_announce(struct draft_index *index, const struct draft_entry *entry,
                    const struct draft_version *version, uint64_t inode, struct error *error);

/* NULL if there is none. One that is to be made may lie too deep. "" is the top. */
struct draft_entry *index_find(const struct draft_index *index, const char *path, bool make);
struct draft_entry *entry_child(struct draft_entry *folder, const char *name, size_t length,
                                bool make);
/* With all below it. Its parent must forget it. */
void entry_free(struct draft_entry *entry);
/* The caller frees it. */
char *entry_path(const struct draft_entry *entry);
void entry_mark(struct draft_entry *entry, unsigned marks);

static inline enum file_type entry_type(const struct draft_entry *entry, enum draft_side side)
{
    return entry->now[side].version.type;
}

/* Visits in tree order. `visit` says whether to go below the entry. */
typedef bool entry_visitor(void *context, struct draft_entry *entry);
void entry_each(struct draft_entry *top, entry_visitor *visit, void *context);

struct draft_version version_of_state(const struct file_state *state);
/* Are they alike but for their content? */
bool versions_resemble(const struct draft_version *left, const struct draft_version *right);
bool version_has_content(const struct draft_version *version);
/* False also where a digest that would tell is missing. */
bool versions_equal(const struct draft_version *left, const struct draft_version *right);
