#include "engine/workspace/changes/change_rules.h"

#include <string.h>

#include "engine/base/glob.h"
#include "engine/base/path.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/git/git_changes.h"
#include "engine/workspace/node.h"

/* The first rule that matches the end of a path decides, for that path and all below it. */
static const struct change_rule {
    const char *warning; /* NULL: no change at all, unless it goes with the folder that it is in */
    const char *const *globs;
} rules[] = {
    {NULL, WORDS("__pycache__", STAGED_PREFIX "*")},
    {"Git runs hooks by itself",
     WORDS(".git/hooks", ".githooks", ".git-hooks", "githooks", ".husky", ".pre-commit-config.y*ml",
           "lefthook*.y*ml", ".lefthook*", ".lintstagedrc*", ".hg")},
    {"Git's settings can name programs that it runs by itself",
     WORDS("*.git", "HEAD", ".gitconfig", ".config/git", ".gitmodules", ".gitattributes",
           ".lfsconfig")},
    {"a shell or a login runs this by itself",
     WORDS(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
           ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
           ".login", ".config/fish", "config.fish", ".xprofile", ".xinitrc", ".pam_environment",
           ".config/autostart", ".config/systemd", ".ssh", ".tmux.conf", ".envrc", ".direnv",
           ".autoenv*", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".mise")},
    {"tools load this by themselves, and it can make them run programs",
     WORDS(".env", ".env.local", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs",
           ".cargo/config", ".cargo/config.toml", ".ripgreprc", ".gdbinit", ".lldbinit", ".pdbrc",
           ".rprofile", ".irbrc", ".pryrc", "sitecustomize.py", "usercustomize.py",
           "site-packages/*.pth")},
    {"editors act on their settings by themselves",
     WORDS(".vscode", "*.code-workspace", ".devcontainer", ".devcontainer.json", ".idea", ".zed",
           ".helix", ".vim", ".vimrc", ".lvimrc", ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua",
           ".config/nvim", ".dir-locals.el", ".emacs", ".emacs.d", ".gitpod.yml")},
    {"agents act on their settings and instructions by themselves",
     WORDS(".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".windsurf", ".continue",
           ".roo", ".kiro", ".agents", ".opencode", "opencode.json*", ".mcp.json",
           ".aider.conf.yml", ".cursorrules", ".windsurfrules", ".clinerules", "CLAUDE.md",
           "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md",
           ".github/copilot-instructions.md", ".github/instructions", ".github/hooks",
           ".config/signoff")},
    {"CI runs this by itself",
     WORDS(".github/workflows", ".github/actions", ".gitlab-ci.y*ml", ".gitlab/ci", ".circleci",
           ".travis.yml", "jenkinsfile", "azure-pipelines.y*ml", "bitbucket-pipelines.yml",
           ".buildkite", ".drone.yml", ".woodpecker*", ".gitea/workflows", ".forgejo/workflows",
           ".cirrus.yml", "*appveyor.yml", "cloudbuild.y*ml", "buildspec.yml",
           ".readthedocs.y*ml")},
};

/* A link called .github stands in for .github/workflows. */
static bool any_starts_with(const char *const *globs, const char *name)
{
    size_t length = strlen(name);
    while (*globs && (strncasecmp(*globs, name, length) != 0 || (*globs)[length] != '/'))
        globs++;
    return *globs != NULL;
}

static const struct change_rule *find_rule(const char *path, bool is_link)
{
    for (const struct change_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (glob_table_matches(rule->globs, path) ||
            (is_link && any_starts_with(rule->globs, path_name(path))))
            return rule;
    }
    return NULL;
}

bool change_rules_is_ignored(const char *path)
{
    return glob_table_matches(rules->globs, path);
}

const char *change_rules_warning(const char *path)
{
    OWNED_MEMORY char *above = text_copy(path);
    const struct change_rule *rule = find_rule(path, true);
    for (char *slash; !rule && (slash = strrchr(above, '/')) && slash > above;) {
        *slash = '\0';
        rule = find_rule(above, false);
    }
    return rule ? rule->warning : NULL;
}

static uint64_t inode_at(int top, const char *path)
{
    struct error ignored;
    OWNED_NODE(node);
    return node_find(top, path, &node, &ignored) ? fingerprint_inode(&node.status) : 0;
}

/* Some file systems take .ENV for .env. */
static bool is_hidden_in_other_case(const struct baseline *baseline, const char *path)
{
    list_each (hidden, workspace_hidden(baseline->workspace)) {
        if (strcasecmp(*hidden, path) == 0 &&
            inode_at(baseline->top, *hidden) == inode_at(baseline->top, path))
            return true;
    }
    return false;
}

/* Whether or not they exist yet. With `or_above`, also the folders that lead to them. */
static bool is_concealed(const struct workspace_settings *settings, const char *path, bool or_above)
{
    list_each (concealed, &settings->concealed) {
        const char *below = path_below(settings->path, *concealed);
        if (below && (path_below(below, path) || (or_above && path_below(path, below))))
            return true;
    }
    return false;
}

bool change_rules_is_hidden(const struct baseline *baseline, const char *path)
{
    return (baseline->view && path_set_holds(&baseline->view->hidden, path)) ||
           path_set_holds(workspace_hidden(baseline->workspace), path) ||
           is_concealed(workspace_settings(baseline->workspace), path, false) ||
           is_hidden_in_other_case(baseline, path);
}

bool change_rules_is_elsewhere(const struct baseline *baseline, const char *path)
{
    if (baseline->prior && baseline->prior->is_scratch(baseline->prior->context, path))
        return true;
    return path_below(GIT_NAME, path) && baseline->git_changes;
}

/* What the workspace itself has below a scratch glob is never changed, not even with its folder. */
void change_rules_judge_path(const struct baseline *baseline, struct delta *delta)
{
    const struct delta *parent = delta->parent;
    bool goes_with_folder = parent && parent->after.state.type != FILE_FOLDER;
    const struct git_changes *git = baseline->git_changes;
    const struct delta *link = git ? deltas_find(&git->deltas, delta->path) : NULL;
    /* The link of a worktree or a submodule goes with its repository's changes. */
    delta->ignored = (parent && parent->ignored) || (goes_with_folder && link && link->repository &&
                                                     link->after.state.type == FILE_NONE);
    if (!delta->ignored && change_rules_is_elsewhere(baseline, delta->path)) {
        delta->ignored = delta->leads_to_scratch = true;
        change_rules_skip(delta, "it is scratch");
    }
    if (delta->ignored)
        return;
    const struct change_rule *rule = find_rule(delta->path,
                                               delta->after.state.type == FILE_SYMLINK);
    delta->ignored = rule && !rule->warning && !goes_with_folder;
    delta->hidden = (parent && parent->hidden) || change_rules_is_hidden(baseline, delta->path);
    delta->warning = rule && rule->warning ? rule->warning : parent ? parent->warning : NULL;
    if (git && path_set_holds(&git->run_by_git, delta->path))
        delta->warning = "Git runs this by itself, or reads its settings from it";
}

static const char *why_not(const struct baseline *baseline, const struct delta *delta)
{
    const struct delta *parent = delta->parent;
    enum file_type after = delta->after.state.type;
    if (delta->hidden)
        return "a hidden file is never changed";
    if (baseline->view && path_set_holds(&baseline->view->read_only, delta->path))
        return "it is read-only";
    if (delta->before.state.type == FILE_SPECIAL || after == FILE_SPECIAL)
        return "devices, pipes and sockets are never applied";
    if ((after != FILE_FOLDER || delta->before.state.type == FILE_SYMLINK) &&
        is_concealed(workspace_settings(baseline->workspace), delta->path, true))
        return "signoff's own files lie below it";
    if (parent && parent->skipped && parent->before.state.type != FILE_FOLDER)
        return "its folder is not made";
    return NULL;
}

/* The run's own links count, and those that are there, since only some changes may be kept. */
static char *link_target(const struct baseline *baseline, const struct deltas *deltas,
                         const char *path)
{
    struct error ignored;
    const struct delta *delta = deltas_find(deltas, path);
    if (delta && delta->after.state.type == FILE_SYMLINK)
        return text_copy(delta->after.state.target);
    OWNED_NODE(node);
    bool found = node_find(baseline->top, path, &node, &ignored);
    return found && tree_node_type(&node) == FILE_SYMLINK ? node_target(&node) : NULL;
}

/*
 * The walk has the workspace as its root. A ".." after a name counts as leaving it, since that name
 * could later become a link to anywhere. A loop of links leads nowhere.
 */
static bool link_leads_out(const struct baseline *baseline, const struct deltas *deltas,
                           const struct delta *link)
{
    const char *workspace = workspace_settings(baseline->workspace)->path;
    OWNED_MEMORY char *folder = text_format("/%s", link->parent ? link->parent->path : "");
    OWNED_PATH_WALK struct path_walk walk = path_walk_start(folder, path_name(link->path));
    bool may_go_up = false;
    for (enum path_step step; (step = path_walk_next(&walk)) != PATH_END;) {
        if (step == PATH_UP && !may_go_up)
            return true;
        OWNED_MEMORY char *target = step == PATH_DOWN
                                        ? link_target(baseline, deltas, walk.at.data + 1)
                                        : NULL;
        if (target && *target == '/') {
            const char *inside = workspace ? path_below(workspace, target) : NULL;
            if (!inside)
                return true;
            OWNED_MEMORY char *absolute = target;
            target = text_format("/%s", inside);
        }
        if (target && !path_walk_follow(&walk, target))
            return false;
        may_go_up = (target || step == PATH_UP) && walk.at.size > 0;
    }
    return false;
}

void change_rules_judge_change(const struct baseline *baseline, const struct deltas *deltas,
                               struct delta *delta)
{
    const char *why = delta->skipped ? NULL : why_not(baseline, delta);
    if (why)
        change_rules_skip(delta, why);
    if (delta->after.state.type == FILE_SYMLINK && link_leads_out(baseline, deltas, delta))
        delta->warning = "the link leads out of the workspace";
}

void change_rules_skip(struct delta *delta, const char *why)
{
    text_replace(&delta->skipped, why);
    why = delta->hidden    ? "it holds a hidden file"
          : delta->ignored ? "it holds scratch"
                           : "it holds a file that stays";
    for (struct delta *above = delta->parent;
         above && above->after.state.type != FILE_FOLDER && !above->skipped; above = above->parent)
        above->skipped = text_copy(why);
}
