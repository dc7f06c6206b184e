// The wall clock, which only a host can set. UTC values are microseconds since the Unix epoch; 0 means undated.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "records.h"

// Restores the time from the RTC if `reset_reason` left the chip powered. Call once, at boot.
void ct_clock_init(ct_reset_reason reset_reason);

// Sets the clock to `utc_us` at `uptime_us`. Returns false, changing nothing, outside 1970-01-02 to 2199.
bool ct_clock_set_utc(uint64_t utc_us, uint64_t uptime_us);

// Returns the UTC at `uptime_us`, or 0 if the clock is not set.
uint64_t ct_clock_get_utc(uint64_t uptime_us);
