#include "tui/console/view.h"

const struct view *const views[VIEW_COUNT] = {
    [VIEW_SCRIPT] = &view_script,     [VIEW_DIFF] = &view_diff,
    [VIEW_FLAGS] = &view_flags,       [VIEW_OUTPUT] = &view_output,
    [VIEW_OBSERVED] = &view_observed, [VIEW_CHANGES] = &view_changes,
    [VIEW_INFO] = &view_info,         [VIEW_WELCOME] = &view_welcome,
    [VIEW_HELP] = &view_help,         [VIEW_STANDING] = &view_standing,
    [VIEW_HIDDEN] = &view_hidden,     [VIEW_NOTICES] = &view_notices,
};

bool view_applies(enum view_id view, const struct detail *detail)
{
    return !views[view]->applies || views[view]->applies(detail);
}

enum view_id view_for(const struct detail *detail)
{
    /* A diff folds what is unchanged, which is only fair if someone has read that. */
    bool base_was_seen = detail->previous_seen || detail->story.edited.version.digest;
    if (detail->story.status == STATUS_PENDING)
        return base_was_seen && view_applies(VIEW_DIFF, detail) ? VIEW_DIFF : VIEW_SCRIPT;
    if (view_applies(VIEW_CHANGES, detail))
        return VIEW_CHANGES;
    return view_applies(VIEW_OUTPUT, detail) ? VIEW_OUTPUT : VIEW_SCRIPT;
}
