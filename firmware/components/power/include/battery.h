// Low-battery detection, with debouncing and hysteresis.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Measures the voltage if a reading is due at uptime `now_us`. A `cutoff_mv` of 0 disables the cutoff.
void ct_battery_update(uint64_t now_us, uint32_t cutoff_mv);

// Returns the latest reading.
uint32_t ct_battery_get_mv(void);

bool ct_battery_is_low(void);
