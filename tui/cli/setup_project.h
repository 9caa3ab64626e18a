/* The part of `setup` that suggests the gate's own settings for the current folder. */
#pragma once

#include "engine/adapters/setup/config_edit.h"

/* Adds them to the user's settings, and to `lines` what each one does. A choice made there stays.
 */
void setup_project(struct config_files *configs, struct strings *lines);
