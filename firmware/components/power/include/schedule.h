// Decides when to listen, and when audio may be saved. All functions are pure.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "settings.h"

typedef struct {
    bool is_listening;
    uint64_t remaining_us;  // time until the phase must be computed again; at most a day
} ct_schedule_phase;

// The duty cycle starts with each daily window or, with no window, at the Unix epoch.
// An undated board (`utc_us` is 0) cannot locate its windows. It listens for the same time per day, spread evenly over
// 24 hours. `boot_number` selects its offset in that cycle, so that repeated restarts do not bias the total.
ct_schedule_phase ct_schedule_compute_phase(const ct_settings *settings, uint64_t utc_us, uint64_t uptime_us,
                                            uint32_t boot_number);

// True if no daily window is set, or if `utc_us` lies in one. 0 (undated) lies in no window.
bool ct_schedule_allows_clip(const ct_settings *settings, uint64_t utc_us);
