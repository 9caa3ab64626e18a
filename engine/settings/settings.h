/* The gate's settings: one table feeds the options, the settings file, --help and the log. */
#pragma once

#include "engine/model/policy.h"
#include "engine/scan/scan.h"

struct sandbox_plan;

struct settings {
    char *config;
    char *workspace;
    struct policy policy;
    struct limits limits;
    struct limits session_limits; /* the same where they are given, and else roomier */
    int64_t jobs;
    struct strings expose;
    struct strings hide;
    struct strings show;
    struct strings env;
    struct strings interpreter;
    struct rule_settings rules;
    bool git;
    struct strings scratch;
    bool scratch_ignored;
    int64_t scratch_size;
    int64_t copy_limit;
    bool sessions;
    struct strings forward;
    struct strings toolchain;
    char *rootfs;
    char *runner;
    char *notify;
    char *checkpoint_command;
    char *gate;
    char *group;
    char *operator_group;
};

/* As --config, this leaves the defaults alone. */
#define NO_SETTINGS_FILE "/dev/null"

extern const struct schema settings_schema;

#define OWNED_SETTINGS OWNED(settings_free)

/*
 * Fills zeroed settings from the defaults, the settings file, its section for the workspace (under
 * "workspaces", by path) and then `options`, an object with the same keys. Paths come out absolute.
 */
bool settings_load(const json_t *options, struct settings *settings, struct error *error);
void settings_free(struct settings *settings);
/* Where the settings file is unless --config says otherwise. The caller frees it. */
char *settings_default_path(void);
/* Adds where this user's settings and gates' records usually lie, with the links that lead there.
 */
void settings_conceal_usual(struct strings *concealed);
/* What --env sets, without the values: those may be secrets, and are never shown or logged. */
struct strings settings_variable_names(const struct settings *settings);
/* The sandbox that they describe. It borrows from them. */
struct sandbox_plan settings_plan(const struct settings *settings);
/* Fills a profile, which the caller frees. `key` is a secret that the fingerprints depend on. */
void settings_profile(const struct settings *settings, const char *key, struct profile *profile);

/* A session's port, and the host's that leads to it. */
struct port_pair {
    int64_t port;
    int64_t host_port; /* 0 for any */
    bool is_exact;     /* the host's was named, so no other will do */
};

/* PORT:HOST_PORT, or PORT for the same number on both sides. */
bool port_pair_parse(const char *text, struct port_pair *ports, struct error *error);

/* Makes an option's path (or NULL) absolute, from the folder `base` or from "~". */
bool settings_anchor(char **path, const char *option, const char *base, struct error *error);
