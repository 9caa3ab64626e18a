/* The settings that suit everyday development in a project. None of them decides for a person. */
#pragma once

#include "engine/base/json.h"

/*
 * An object for the workspace's section of the settings: switches that are true, and lists.
 * `omissions` gets a line for each thing that one would expect there and is left out.
 */
json_t *suggest_settings(const char *workspace, struct strings *omissions);
