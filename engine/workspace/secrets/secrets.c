#include "engine/workspace/secrets/secrets.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/node.h"

#define ENVIRONMENT_MARKER "pyvenv.cfg"

enum {
    /* Only files of a likely size are opened, so that a walk stays quick. */
    SMALLEST_KEY = 64,
    LARGEST_KEY = 16 << 10,
    SMALLEST_ACCOUNT = 1500,
    LARGEST_ACCOUNT = 4 << 10,
};

static bool read_content(const struct secret_candidate *candidate, struct buffer *content)
{
    struct error ignored;
    if (candidate->type != FILE_REGULAR)
        return false;
    if (candidate->bytes) {
        buffer_add(content, candidate->bytes->data, candidate->bytes->size);
        return true;
    }
    if (candidate->entry)
        return bundle_read(candidate->bundle, candidate->entry, SECRETS_READ_LIMIT, content,
                           &ignored);
    OWNED_FD int file = candidate->node ? node_open(candidate->node) : -1;
    return file >= 0 && fd_read_all(file, SECRETS_READ_LIMIT, content, &ignored);
}

static bool holds(const struct buffer *content, const char *words)
{
    return memmem(buffer_text(content), content->size, words, strlen(words)) != NULL;
}

static bool never(UNUSED const struct secret_candidate *candidate)
{
    return false;
}

static bool always(UNUSED const struct secret_candidate *candidate)
{
    return true;
}

static bool unless_folder(const struct secret_candidate *candidate)
{
    return candidate->type != FILE_FOLDER;
}

/* Python environments are often called .env. */
static bool unless_environment(const struct secret_candidate *candidate)
{
    if (candidate->type != FILE_FOLDER || !candidate->node)
        return true;
    OWNED_MEMORY char *marker = path_join(candidate->node->name, ENVIRONMENT_MARKER);
    return faccessat(candidate->node->folder, marker, F_OK, 0) < 0;
}

/* A link is judged by what it leads to, and an empty file once it is written. */
static bool unless_public(const struct secret_candidate *candidate)
{
    OWNED_BUFFER struct buffer content = {0};
    if (candidate->type != FILE_REGULAR || candidate->size == 0)
        return false;
    if (!read_content(candidate, &content) || holds(&content, "PRIVATE KEY"))
        return true;
    return !holds(&content, "-----BEGIN CERTIFICATE") && !holds(&content, "PUBLIC KEY") &&
           !holds(&content, "PARAMETERS-----") && !holds(&content, "-----BEGIN X509 CRL") &&
           !glob_table_matches(WORDS("ca.pem", "ca-*.pem", "*cacert*.pem", "*bundle.pem",
                                     "*chain.pem", "cert.pem", "certs.pem", "roots.pem"),
                               candidate->path);
}

static bool if_private_key(const struct secret_candidate *candidate)
{
    OWNED_BUFFER struct buffer content = {0};
    if (candidate->size < (candidate->bytes ? 1 : SMALLEST_KEY) || candidate->size > LARGEST_KEY ||
        !read_content(candidate, &content))
        return false;
    const char *start = content.data + strspn(content.data, "\xef\xbb\xbf \t\r\n");
    return (text_starts(start, "-----BEGIN ") && holds(&content, "PRIVATE KEY")) ||
           text_starts(start, "PuTTY-User-Key-File-") || text_starts(start, "AGE-SECRET-KEY-");
}

static bool if_bare_private_key(const struct secret_candidate *candidate)
{
    return !strchr(path_name(candidate->path) + 1, '.') && if_private_key(candidate);
}

static bool if_service_account(const struct secret_candidate *candidate)
{
    OWNED_BUFFER struct buffer content = {0};
    bool unfinished = candidate->bytes && !holds(candidate->bytes, "-----END ");
    return (candidate->size >= SMALLEST_ACCOUNT || unfinished) &&
           candidate->size <= LARGEST_ACCOUNT && read_content(candidate, &content) &&
           holds(&content, "\"private_key\"") && holds(&content, "PRIVATE KEY-----");
}

static const char *const templates[] = {
    "*.example",   "*.sample",      "*.template",    "*.tmpl",       "*.tpl",
    "*.dist",      "*.example.*",   "*.sample.*",    "*.template.*", ".env*example",
    ".env*sample", ".env*template", ".env.defaults", ".env.schema",  "example.env",
    "sample.env",  "template.env",  "go.env",        "*.pub",        "*truststore.*",
    NULL};

/* The first rule with a glob that matches decides. */
static const struct secret_rule {
    bool (*is_secret)(const struct secret_candidate *candidate);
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

static bool is_built_in_secret(enum secret_zone above, const struct secret_candidate *candidate)
{
    for (const struct secret_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if ((above == ZONE_OPEN || rule->even_in_packages) &&
            glob_table_matches(rule->globs, candidate->path))
            return rule->is_secret(candidate);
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

struct secret_candidate secrets_candidate(const struct tree_node *node)
{
    return (struct secret_candidate){node->path, tree_node_type(node), node->status.st_size, node};
}

enum secret_zone secrets_judge(const struct workspace_settings *settings, enum secret_zone above,
                               const struct secret_candidate *candidate)
{
    const char *path = candidate->path;
    bool folder = candidate->type == FILE_FOLDER;
    if (above >= ZONE_HIDDEN)
        return ZONE_HIDDEN;
    if (is_concealed(settings, path))
        return ZONE_CONCEALED;
    if (globs_match_exactly(&settings->show, path))
        return ZONE_SHOWN;
    if (above == ZONE_SCREENED || globs_match_exactly(&settings->hide, path) ||
        (above != ZONE_SHOWN && is_built_in_secret(above, candidate)))
        return folder && globs_lead_into(&settings->show, path) ? ZONE_SCREENED : ZONE_HIDDEN;
    bool packages = folder && glob_table_matches(
                                  WORDS("node_modules", "site-packages", "dist-packages"), path);
    return packages && above == ZONE_OPEN ? ZONE_PACKAGES : above;
}

enum secret_zone secrets_judge_alone(const struct workspace_settings *settings,
                                     const struct secret_candidate *candidate)
{
    OWNED_MEMORY char *path = text_copy(candidate->path);
    enum secret_zone zone = ZONE_OPEN;
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        zone = secrets_judge(settings, zone, &(struct secret_candidate){path, FILE_FOLDER});
        *slash = '/';
    }
    return secrets_judge(settings, zone, candidate);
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
