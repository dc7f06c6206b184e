// Periodic health records, which distinguish a period with no calls from a failure of the board.
#pragma once

#include <stdint.h>

#include "records.h"

// Returns all current ct_fault bits.
uint32_t ct_health_get_faults(void);

// Returns the counters since the last record, with the current faults and the last second's levels.
ct_health_record ct_health_get_snapshot(void);

// Latches the current faults, and logs a record if one is due at uptime `now_us`. Returns when the next is due.
uint64_t ct_health_step(uint64_t now_us);

// Logs a record immediately, and resets the counters.
void ct_health_log_record(void);

void ct_health_add_sleep_time(uint64_t duration_us);
