#include "engine/workspace/inputs.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/node.h"
#include "engine/workspace/secrets/secret_scan.h"

/* One file or folder that the proposer named. */
struct input_path {
    struct workspace_settings settings; /* with its real path */
    char *name;                         /* in the run's folder; "" where its contents go there */
    struct stat status;
    bool secret;
    struct strings hidden; /* below it */
};

struct input_packer {
    struct input_path *items;
    size_t count;
    struct u64_map secret_inodes;
    struct strings top_names;
    struct strings *withheld;
    const struct input_path *current;
    char *clash;
};

static void packer_free(struct input_packer *packer)
{
    list_each (input, packer) {
        free(input->settings.path);
        free(input->name);
        strings_free(&input->hidden);
    }
    free(packer->items);
    u64_map_free(&packer->secret_inodes);
    strings_free(&packer->top_names);
    free(packer->clash);
}

/* By where it really is, and by the name that it was given. */
static bool is_named_secret(const struct input_path *input)
{
    struct tree_node node = {AT_FDCWD, input->settings.path, input->settings.path + 1,
                             input->status};
    struct secret_candidate candidate = secrets_candidate(&node);
    if (secrets_judge_alone(&input->settings, &candidate) >= ZONE_HIDDEN)
        return true;
    candidate.path = input->name;
    return *input->name && secrets_judge_alone(&input->settings, &candidate) >= ZONE_HIDDEN;
}

static bool scan_input(struct input_packer *packer, struct input_path *input, struct error *error)
{
    OWNED_FD int top = open(input->settings.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_SECRET_SCAN struct secret_scan scan = {&input->settings, top};
    if (top < 0)
        return error_system(error, "cannot open it");
    if (!secret_scan_all(&scan, error))
        return false;
    input->hidden = take(scan.hidden);
    list_each (slot, &scan.inodes) {
        if (slot->value)
            u64_map_set(&packer->secret_inodes, slot->key, slot->value);
    }
    return true;
}

static bool examine_input(struct input_packer *packer, const char *path, struct error *error)
{
    struct input_path *input = list_add(packer);
    OWNED_MEMORY char *trimmed = text_copy(path);
    for (size_t end = strlen(trimmed); end > 0 && trimmed[end - 1] == '/';)
        trimmed[--end] = '\0';
    input->name = text_copy(tree_path_is_plain(path_name(trimmed)) ? path_name(trimmed) : "");
    input->settings.path = realpath(path, NULL);
    if (!input->settings.path || stat(path, &input->status) < 0)
        return error_system(error, "cannot find it");
    if (text_equal(input->settings.path, "/"))
        return error_set(error, "name a file or a folder, not the whole machine");
    if (!S_ISREG(input->status.st_mode) && !S_ISDIR(input->status.st_mode))
        return error_set(error, "it is neither a file nor a folder");
    input->secret = is_named_secret(input);
    if (input->secret)
        u64_map_set(&packer->secret_inodes, fingerprint_inode(&input->status), 1);
    return input->secret || !S_ISDIR(input->status.st_mode) || scan_input(packer, input, error);
}

static bool is_wanted(void *context, const char *path, const struct stat *status)
{
    struct input_packer *packer = context;
    const struct input_path *input = packer->current;
    const char *below = *input->name ? path_below(input->name, path) : path;
    if (path_set_holds(&input->hidden, below) ||
        u64_map_get(&packer->secret_inodes, fingerprint_inode(status))) {
        strings_add(packer->withheld, path);
        return false;
    }
    if (!strchr(path, '/') && packer->count > 1) {
        if (strings_contain(&packer->top_names, path))
            text_replace(&packer->clash, path);
        strings_add(&packer->top_names, path);
    }
    return true;
}

static bool pack_input(struct input_packer *packer, struct bundle_writer *writer,
                       struct error *error)
{
    const struct input_path *input = packer->current;
    if (*input->name ? !is_wanted(packer, input->name, &input->status) : input->secret)
        return *input->name || error_set(error, "it is a secret folder");
    if (*input->name &&
        !bundle_add_file(writer, AT_FDCWD, input->settings.path, input->name, error))
        return false;
    OWNED_FD int folder = open(input->settings.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && !bundle_add_tree(writer, folder, input->name, is_wanted, packer, error))
        return false;
    return !packer->clash || error_set(error, "another input is also called %s", packer->clash);
}

int inputs_pack(const struct strings *paths, int64_t limit, struct strings *withheld,
                struct error *error)
{
    OWNED(packer_free) struct input_packer packer = {.withheld = withheld};
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {bundle, limit};
    bool packed = bundle >= 0;
    for (size_t i = 0; packed && i < paths->count; i++)
        packed = examine_input(&packer, paths->items[i], error) ||
                 error_wrap(error, "the input %s", paths->items[i]);
    for (size_t i = 0; packed && i < packer.count; i++) {
        packer.current = &packer.items[i];
        packed = pack_input(&packer, &writer, error) ||
                 error_wrap(error, "the input %s", paths->items[i]);
    }
    return packed && lseek(bundle, 0, SEEK_SET) == 0 ? take_fd(&bundle) : -1;
}

static bool admit_delta(const struct workspace_settings *settings, int bundle, struct delta *delta,
                        struct bundle_writer *writer, struct strings *withheld, struct error *error)
{
    struct bundle_entry entry = {delta->path, FILE_FOLDER, 0755};
    if (delta->written)
        entry = *delta->written;
    struct secret_candidate candidate = {entry.path, entry.type, entry.size, NULL, &entry, bundle};
    delta->hidden = delta->parent && delta->parent->hidden;
    if (delta->hidden || entry.type == FILE_NONE || entry.type == FILE_SPECIAL)
        return true;
    delta->hidden = secrets_judge_alone(settings, &candidate) >= ZONE_HIDDEN;
    if (delta->hidden)
        strings_add(withheld, delta->path);
    entry.mode = mode_without_set_id(entry.mode);
    return delta->hidden || bundle_add_from(writer, bundle, &entry, error);
}

/* From the copy, which nobody else can change. */
static bool list_files(int bundle, struct changes *files, struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    bool listed = bundle_list(bundle, &entries, error);
    list_each (entry, &entries) {
        struct file_state state = {0};
        listed = listed && content_describe_entry(bundle, entry, &state, error);
        struct change *file = list_add(files);
        file->path = text_copy(entry->path);
        file_state_publish(&file->after, &state);
        schema_free(&file_state_schema, &state);
    }
    return listed;
}

int inputs_admit(const struct workspace *workspace, int bundle, int64_t limit,
                 struct changes *files, struct strings *withheld, struct error *error)
{
    struct workspace_settings settings = *workspace_settings(workspace);
    settings.concealed = (struct strings){0};
    OWNED_CHANGESET(set);
    OWNED_FD int copy = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {copy, limit};
    bool admitted = copy >= 0 && changeset_from_bundle(bundle, &set, error);
    struct list_size size = {0};
    list_each (delta, &set.deltas)
        admitted = admitted && list_size_add(&size, delta, error);
    list_each (delta, &set.deltas)
        admitted = admitted && admit_delta(&settings, bundle, delta, &writer, withheld, error);
    admitted = admitted && list_files(copy, files, error);
    return admitted && lseek(copy, 0, SEEK_SET) == 0 ? take_fd(&copy) : -1;
}

struct delivery {
    int folder;
    int64_t since;
    bool was_moved; /* the folder itself */
    struct changeset set;
    char **targets; /* for each delta that has been looked at, where it goes; "" for nowhere */
    struct strings *notes;
};

static void delivery_free(struct delivery *delivery)
{
    for (size_t i = 0; delivery->targets && i < delivery->set.deltas.count; i++)
        free(delivery->targets[i]);
    free(delivery->targets);
    changeset_free(&delivery->set);
}

/* No program can set this time back. A file system with whole seconds may round it down by two. */
static bool changed_since(const struct stat *status, int64_t since)
{
    enum { ROUNDING = 2000 };
    return clock_milliseconds(status->st_ctim) + (status->st_ctim.tv_nsec ? 0 : ROUNDING) >= since;
}

/* A move leaves the times of a folder's files alone. A new name inside sets both of its own. */
static bool moved_since(const struct stat *folder, int64_t since)
{
    return changed_since(folder, since) &&
           clock_milliseconds(folder->st_ctim) != clock_milliseconds(folder->st_mtim);
}

static bool holds_the_same(const struct delivery *delivery, const struct delta *delta,
                           const struct tree_node *node)
{
    struct error ignored;
    struct file_state there = {0};
    struct file_state kept = {0};
    enum file_type type = delta->after.state.type;
    bool is_same = type != FILE_FOLDER && type == tree_node_type(node) &&
                   content_describe_node(node, &there, &ignored) &&
                   content_describe_entry(delivery->set.bundle, delta->written, &kept, &ignored) &&
                   content_equal(&there, &kept);
    schema_free(&file_state_schema, &there);
    schema_free(&file_state_schema, &kept);
    return is_same;
}

/* The first of NAME.signoff, NAME.signoff-2 and so on that is free, or has this content already. */
static char *name_beside(const struct delivery *delivery, const struct delta *delta,
                         struct error *error)
{
    enum { STEM_LIMIT = NAME_MAX - 20 };
    const char *name = path_name(delta->path);
    int stem = (int)((size_t)(name - delta->path) + strnlen(name, STEM_LIMIT));
    for (int number = 1;; number++) {
        OWNED_MEMORY char *path = number == 1
                                      ? text_format("%.*s.signoff", stem, delta->path)
                                      : text_format("%.*s.signoff-%d", stem, delta->path, number);
        OWNED_NODE(node);
        if (!node_find(delivery->folder, path, &node, error))
            return NULL;
        if (!deltas_find(&delivery->set.deltas, path) &&
            (tree_node_type(&node) == FILE_NONE || holds_the_same(delivery, delta, &node)))
            return take(path);
    }
}

/* For a delta whose folder is where it should be. */
static char *choose_target(const struct delivery *delivery, struct delta *delta,
                           struct error *error)
{
    OWNED_NODE(node);
    if (!node_find(delivery->folder, delta->path, &node, error))
        return NULL;
    struct secret_candidate candidate = secrets_candidate(&node);
    if (candidate.type == FILE_NONE)
        return text_copy(delta->path);
    if (secrets_judge_alone(&(struct workspace_settings){0}, &candidate) >= ZONE_HIDDEN) {
        strings_add_owned(
            delivery->notes,
            text_format("Not written, as a secret of yours is there: %s", delta->path));
        return text_copy("");
    }
    bool is_in_moved = delta->parent ? delta->parent->disturbed : delivery->was_moved;
    if (candidate.type == FILE_FOLDER && delta->after.state.type == FILE_FOLDER) {
        delta->disturbed = is_in_moved || moved_since(&node.status, delivery->since);
        return text_copy(delta->path);
    }
    if (!is_in_moved && !changed_since(&node.status, delivery->since))
        return text_copy(delta->path);
    if (holds_the_same(delivery, delta, &node))
        return text_copy("");
    char *beside = name_beside(delivery, delta, error);
    if (beside)
        strings_add_owned(delivery->notes,
                          text_format("%s changed after the proposal was sent, so it stays. The "
                                      "script's version is %s",
                                      delta->path, beside));
    return beside;
}

static const char *target_of(struct delivery *delivery, struct delta *delta, struct error *error)
{
    char **target = &delivery->targets[delta - delivery->set.deltas.items];
    if (*target)
        return *target;
    const char *above = delta->parent ? target_of(delivery, delta->parent, error) : NULL;
    if (!delta->parent || text_equal(above, delta->parent->path))
        *target = choose_target(delivery, delta, error);
    else if (above)
        *target = *above ? text_format("%s/%s", above, path_name(delta->path)) : text_copy("");
    return *target;
}

/* Each path is judged at the last moment, since writing the others may take long. */
static bool redirect_entry(void *context, struct bundle_entry *entry, struct error *error)
{
    struct delivery *delivery = context;
    struct delta *delta = deltas_find(&delivery->set.deltas, entry->path);
    bool counts = entry->type != FILE_NONE && delta && delta->written &&
                  delta->written->data_offset == entry->data_offset;
    const char *target = counts ? target_of(delivery, delta, error) : "";
    if (!target)
        return false;
    if (*target && !delta->disturbed)
        text_replace(&entry->path, target);
    else
        entry->type = FILE_SPECIAL;
    return true;
}

bool inputs_deliver(int bundle, int folder, int64_t since, struct strings *notes,
                    struct error *error)
{
    struct stat status;
    if (fstat(folder, &status) < 0)
        return error_system(error, "cannot examine the folder");
    OWNED(delivery_free)
    struct delivery delivery = {.folder = folder,
                                .since = since,
                                .was_moved = moved_since(&status, since),
                                .set.bundle = -1,
                                .notes = notes};
    if (!changeset_from_bundle(bundle, &delivery.set, error))
        return false;
    delivery.targets = must_allocate(delivery.set.deltas.count, sizeof(*delivery.targets));
    return bundle_unpack_adjusted(bundle, folder, redirect_entry, &delivery, error);
}
