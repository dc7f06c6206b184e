// The settings and the boot number in flash. They survive power loss and reflashing.
#pragma once

#include <stdbool.h>

#include "settings.h"

// Loads the latest valid settings, or the defaults. Returns the last stored boot number, or 0 if there is none.
uint32_t ct_settings_store_open(void);

// Returns the current settings. The pointer is always the same, and its contents change with each save.
const ct_settings *ct_settings_store_get_current(void);

// Stores valid `settings` with the current boot number. Returns false on a flash error, keeping the previous ones.
bool ct_settings_store_save(const ct_settings *settings);
