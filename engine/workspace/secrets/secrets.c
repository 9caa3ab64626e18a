#include "engine/workspace/secrets/secrets.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

#define ENVIRONMENT_MARKER "pyvenv.cfg"

enum {
    READ_LIMIT = 1 << 20,
    /* Only files of a likely size are opened, so that a walk stays quick. */
    SMALLEST_KEY = 64,
    LARGEST_KEY = 16 << 10,
    SMALLEST_ACCOUNT = 1500,
    LARGEST_ACCOUNT = 4 << 10,
};

static bool read_content(const struct suspect *suspect, struct buffer *content)
{
    struct error ignored;
    if (suspect->type != FILE_REGULAR)
        return false;
    if (suspect->entry)
        return bundle_read(suspect->bundle, suspect->entry, READ_LIMIT, content, &ignored);
    OWNED_FD int file = suspect->node ? place_open(suspect->node) : -1;
    return file >= 0 && fd_read_all(file, READ_LIMIT, content, &ignored);
}

static bool holds(const struct buffer *content, const char *words)
{
    return memmem(buffer_text(content), content->size, words, strlen(words)) != NULL;
}

static bool never(UNUSED const struct suspect *suspect)
{
    return false;
}

static bool always(UNUSED const struct suspect *suspect)
{
    return true;
}

static bool unless_folder(const struct suspect *suspect)
{
    return suspect->type != FILE_FOLDER;
}

/* Python environments are often called .env. */
static bool unless_environment(const struct suspect *suspect)
{
    if (suspect->type != FILE_FOLDER || !suspect->node)
        return true;
    OWNED_MEMORY char *marker = path_join(suspect->node->name, ENVIRONMENT_MARKER);
    return faccessat(suspect->node->folder, marker, F_OK, 0) < 0;
}

/* A link is judged by what it leads to, and an empty file once it is written. */
static bool unless_public(const struct suspect *suspect)
{
    OWNED_BUFFER struct buffer content = {0};
    if (suspect->type != FILE_REGULAR || suspect->size == 0)
        return false;
    if (!read_content(suspect, &content) || holds(&content, "PRIVATE KEY"))
        return true;
    return !holds(&content, "-----BEGIN CERTIFICATE") && !holds(&content, "PUBLIC KEY") &&
           !holds(&content, "PARAMETERS-----") && !holds(&content, "-----BEGIN X509 CRL") &&
           !glob_table_matches(WORDS("ca.pem", "ca-*.pem", "*cacert*.pem", "*bundle.pem",
                                     "*chain.pem", "cert.pem", "certs.pem", "roots.pem"),
                               suspect->path);
}

static bool if_private_key(const struct suspect *suspect)
{
    OWNED_BUFFER struct buffer content = {0};
    if (suspect->size < SMALLEST_KEY || suspect->size > LARGEST_KEY ||
        !read_content(suspect, &content))
        return false;
    const char *start = content.data + strspn(content.data, "\xef\xbb\xbf \t\r\n");
    return (text_starts(start, "-----BEGIN ") && holds(&content, "PRIVATE KEY")) ||
           text_starts(start, "PuTTY-User-Key-File-") || text_starts(start, "AGE-SECRET-KEY-");
}

static bool if_bare_private_key(const struct suspect *suspect)
{
    return !strchr(path_name(suspect->path) + 1, '.') && if_private_key(suspect);
}

static bool if_service_account(const struct suspect *suspect)
{
    OWNED_BUFFER struct buffer content = {0};
    return suspect->size >= SMALLEST_ACCOUNT && suspect->size <= LARGEST_ACCOUNT &&
           read_content(suspect, &content) && holds(&content, "\"private_key\"") &&
           holds(&content, "PRIVATE KEY-----");
}

static const char *const templates[] = {
    "*.example",   "*.sample",      "*.template",    "*.tmpl",       "*.tpl",
    "*.dist",      "*.example.*",   "*.sample.*",    "*.template.*", ".env*example",
    ".env*sample", ".env*template", ".env.defaults", ".env.schema",  "example.env",
    "sample.env",  "template.env",  "go.env",        "*.pub",        "*truststore.*",
    NULL};

/* The first rule with a glob that matches decides. */
static const struct rule {
    bool (*is_secret)(const struct suspect *suspect);
    bool even_in_packages;
    const char *const *globs;
} rules[] = {
    {never, true, templates},
    {unless_environment, true,
     WORDS(".env", ".env.*", ".env-*", ".env_*", ".env~", "#.env*", ".envrc", ".envrc.*", ".envs",
           ".flaskenv", ".dev.vars")},
    {always, true,
     WORDS(".git", ".ssh", ".aws", ".azure", ".kube", ".gnupg", ".password-store", ".secrets",
           ".config/gcloud", ".config/gh", ".docker/config.json", ".dockercfg", ".netrc", "_netrc",
           ".npmrc", ".pypirc", ".git-credentials", ".pgpass", ".my.cnf", ".s3cfg", ".boto",
           ".htpasswd", ".vault-token", ".terraformrc", ".credentials", ".credentials.*",
           ".codex/auth.json", ".gemini/oauth_creds.json")},
    {unless_folder, true,
     WORDS("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key")},
    {unless_folder, false,
     WORDS("*.env", "*.env.local", "credentials", "*credentials.json", "credentials.y*ml",
           "credentials.toml", "credentials.ini", "credentials.xml", "credentials.txt",
           "credentials.csv", "credentials.tfrc.json", "secrets.json", "secrets.y*ml",
           "secrets.toml", "secrets.ini", "client_secret*.json", "service?account*.json",
           "serviceaccount*.json", "kubeconfig", "*.kubeconfig", "*.tfstate", "*.tfstate.backup",
           "*.p12", "*.pfx", "*.p8", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.keytab")},
    {unless_public, false, WORDS("*.pem", "*.key")},
    {if_service_account, false, WORDS("*.json")},
    {if_private_key, false,
     WORDS("*.crt", "*.asc", "*.priv", "*.rsa", "*.bak", "*.old", "*key*.txt")},
    {if_bare_private_key, false, WORDS("*")},
};

static bool is_built_in_secret(enum zone above, const struct suspect *suspect)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if ((above == ZONE_OPEN || rule->even_in_packages) &&
            glob_table_matches(rule->globs, suspect->path))
            return rule->is_secret(suspect);
    }
    return false;
}

static bool is_concealed(const struct workspace_settings *settings, const char *path)
{
    list_each (concealed, &settings->concealed) {
        if (settings->path && text_equal(path_below(settings->path, *concealed), path))
            return true;
    }
    return false;
}

struct suspect suspect_on_disk(const struct tree_node *node)
{
    return (struct suspect){node->path, tree_node_type(node), node->status.st_size, node};
}

enum zone secrets_judge(const struct workspace_settings *settings, enum zone above,
                        const struct suspect *suspect)
{
    const char *path = suspect->path;
    bool folder = suspect->type == FILE_FOLDER;
    if (above >= ZONE_HIDDEN)
        return ZONE_HIDDEN;
    if (is_concealed(settings, path))
        return ZONE_CONCEALED;
    if (globs_match_exactly(&settings->show, path))
        return ZONE_SHOWN;
    if (above == ZONE_SCREENED || globs_match_exactly(&settings->hide, path) ||
        (above != ZONE_SHOWN && is_built_in_secret(above, suspect)))
        return folder && globs_lead_into(&settings->show, path) ? ZONE_SCREENED : ZONE_HIDDEN;
    bool packages = folder && glob_table_matches(
                                  WORDS("node_modules", "site-packages", "dist-packages"), path);
    return packages && above == ZONE_OPEN ? ZONE_PACKAGES : above;
}

enum zone secrets_judge_alone(const struct workspace_settings *settings,
                              const struct suspect *suspect)
{
    OWNED_MEMORY char *path = text_copy(suspect->path);
    enum zone zone = ZONE_OPEN;
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        zone = secrets_judge(settings, zone, &(struct suspect){path, FILE_FOLDER});
        *slash = '/';
    }
    return secrets_judge(settings, zone, suspect);
}

bool secrets_read_only(const char *path)
{
    return glob_table_matches(WORDS(".git"), path);
}

bool secrets_is_template(const char *path)
{
    return glob_table_matches(templates, path);
}

bool secrets_rezones(const char *path)
{
    return glob_table_matches(WORDS(".env*/" ENVIRONMENT_MARKER), path);
}
