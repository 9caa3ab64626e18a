#include "engine/workspace/changes/change_rules.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/changes/links.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

enum treatment {
    IGNORE, /* not a change, unless it goes with the folder that it is in */
    WARN,   /* a person must look */
};

/* The first rule that matches the end of a path decides, for that path and all below it. */
static const struct rule {
    enum treatment treatment;
    const char *why;
    const char *const *globs;
} rules[] = {
    {IGNORE, NULL, WORDS("__pycache__", STAGED_PREFIX "*")},
    {WARN, "Git runs hooks by itself",
     WORDS(".git/hooks", ".githooks", ".git-hooks", "githooks", ".husky", ".pre-commit-config.y*ml",
           "lefthook*.y*ml", ".lefthook*", ".lintstagedrc*", ".hg")},
    {WARN, "Git's settings can name programs that it runs by itself",
     WORDS("*.git", "HEAD", ".gitconfig", ".config/git", ".gitmodules", ".gitattributes",
           ".lfsconfig")},
    {WARN, "a shell or a login runs this by itself",
     WORDS(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
           ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
           ".login", ".config/fish", "config.fish", ".xprofile", ".xinitrc", ".pam_environment",
           ".config/autostart", ".config/systemd", ".ssh", ".tmux.conf", ".envrc", ".direnv",
           ".autoenv*", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".mise")},
    {WARN, "tools load this by themselves, and it can make them run programs",
     WORDS(".env", ".env.local", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs",
           ".cargo/config", ".cargo/config.toml", ".ripgreprc", ".gdbinit", ".lldbinit", ".pdbrc",
           ".rprofile", ".irbrc", ".pryrc", "sitecustomize.py", "usercustomize.py",
           "site-packages/*.pth")},
    {WARN, "editors act on their settings by themselves",
     WORDS(".vscode", "*.code-workspace", ".devcontainer", ".devcontainer.json", ".idea", ".zed",
           ".helix", ".vim", ".vimrc", ".lvimrc", ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua",
           ".config/nvim", ".dir-locals.el", ".emacs", ".emacs.d", ".gitpod.yml")},
    {WARN, "agents act on their settings and instructions by themselves",
     WORDS(".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".windsurf", ".continue",
           ".roo", ".kiro", ".agents", ".opencode", "opencode.json*", ".mcp.json",
           ".aider.conf.yml", ".cursorrules", ".windsurfrules", ".clinerules", "CLAUDE.md",
           "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md",
           ".github/copilot-instructions.md", ".github/instructions", ".github/hooks",
           ".config/signoff")},
    {WARN, "CI runs this by itself",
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

static const struct rule *find_rule(const char *path, bool is_link)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (glob_table_matches(rule->globs, path) ||
            (is_link && any_starts_with(rule->globs, path_name(path))))
            return rule;
    }
    return NULL;
}

const char *keepable_warning(const char *path)
{
    OWNED_MEMORY char *above = text_copy(path);
    const struct rule *rule = find_rule(path, true);
    for (char *slash; !rule && (slash = strrchr(above, '/')) && slash > above;) {
        *slash = '\0';
        rule = find_rule(above, false);
    }
    return rule ? rule->why : NULL;
}

static uint64_t inode_at(int top, const char *path)
{
    struct error ignored;
    OWNED_PLACE(place);
    return place_find(top, path, &place, &ignored) ? fingerprint_inode(&place.status) : 0;
}

/* Some file systems take .ENV for .env. */
static bool is_hidden_in_other_case(const struct ground *ground, const char *path)
{
    list_each (hidden, workspace_hidden(ground->workspace)) {
        if (strcasecmp(*hidden, path) == 0 &&
            inode_at(ground->top, *hidden) == inode_at(ground->top, path))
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

bool keepable_is_hidden(const struct ground *ground, const char *path)
{
    return (ground->visit && cover_holds(&ground->visit->hidden, path)) ||
           cover_holds(workspace_hidden(ground->workspace), path) ||
           is_concealed(workspace_settings(ground->workspace), path, false) ||
           is_hidden_in_other_case(ground, path);
}

bool keepable_is_layered(const struct ground *ground, const char *path)
{
    return path_below(GIT_NAME, path) ? ground->graft != NULL
                                      : ground->scratch && globs_match(ground->scratch, path);
}

/* What the workspace itself has below a scratch glob is never changed, not even with its folder. */
void keepable_judge_path(const struct ground *ground, struct step *step)
{
    const struct step *parent = step->parent;
    bool goes_with_folder = parent && parent->after.state.type != FILE_FOLDER;
    step->ignored = parent && parent->ignored;
    if (!step->ignored && keepable_is_layered(ground, step->path)) {
        step->ignored = step->leads_to_scratch = true;
        keepable_skip(step, "it is scratch");
    }
    if (step->ignored)
        return;
    const struct rule *rule = find_rule(step->path, step->after.state.type == FILE_SYMLINK);
    step->ignored = rule && rule->treatment == IGNORE && !goes_with_folder;
    step->hidden = (parent && parent->hidden) || keepable_is_hidden(ground, step->path);
    step->warning = rule && rule->treatment == WARN ? rule->why : parent ? parent->warning : NULL;
}

static const char *why_not(const struct ground *ground, const struct step *step)
{
    const struct step *parent = step->parent;
    enum file_type after = step->after.state.type;
    if (step->hidden)
        return "a hidden file is never changed";
    if (ground->visit && cover_holds(&ground->visit->read_only, step->path))
        return "it is read-only";
    if (step->before.state.type == FILE_SPECIAL || after == FILE_SPECIAL)
        return "devices, pipes and sockets are never applied";
    if ((after != FILE_FOLDER || step->before.state.type == FILE_SYMLINK) &&
        is_concealed(workspace_settings(ground->workspace), step->path, true))
        return "signoff's own files lie below it";
    if (parent && parent->skipped && parent->before.state.type != FILE_FOLDER)
        return "its folder is not made";
    return NULL;
}

void keepable_judge_change(const struct ground *ground, const struct steps *steps,
                           struct step *step)
{
    const char *why = step->skipped ? NULL : why_not(ground, step);
    if (why)
        keepable_skip(step, why);
    if (step->after.state.type == FILE_SYMLINK && link_leads_out(ground, steps, step))
        step->warning = "the link leads out of the workspace";
}

void keepable_skip(struct step *step, const char *why)
{
    text_replace(&step->skipped, why);
    why = step->hidden    ? "it holds a hidden file"
          : step->ignored ? "it holds scratch"
                          : "it holds a file that stays";
    for (struct step *above = step->parent;
         above && above->after.state.type != FILE_FOLDER && !above->skipped; above = above->parent)
        above->skipped = text_copy(why);
}
