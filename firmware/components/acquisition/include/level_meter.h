// Measures the input level in one-second intervals, and detects microphone faults from it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "records.h"

// `sample_count` is at most 65,536.
void ct_level_meter_add_samples(const int16_t *samples, uint32_t sample_count, uint32_t sample_rate);

// Adds the incomplete interval to the totals. Call at the end of a run.
void ct_level_meter_flush_interval(void);

// Returns the levels of the last complete interval.
ct_levels ct_level_meter_get_latest(void);

// Returns whether the samples of the last complete interval were nearly constant.
bool ct_level_meter_is_flat(void);

// Returns CT_FAULT_MICROPHONE_* bits: clipping in the last complete interval, or dead or stuck after
// CT_MIN_FLAT_FAULT_S consecutive flat intervals, which may span runs.
uint32_t ct_level_meter_get_faults(void);

// Returns the seconds since boot in flat segments that were long enough to be a fault.
uint32_t ct_level_meter_get_fault_seconds(void);

// Returns the levels since the previous call, and resets them.
ct_levels ct_level_meter_collect_totals(void);
