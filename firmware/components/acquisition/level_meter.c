#include "level_meter.h"

#include <string.h>

enum {
    MIN_CLIPPED_AMPLITUDE = 32700,
    CLIPPING_RATIO = 100,  // an interval is clipping if one sample in this many is clipped
    MAX_FLAT_RANGE = 2,    // a working microphone's noise spans more steps than this
};

static struct {
    uint32_t sample_count, clipped_count;
    int32_t minimum, maximum;
    int64_t sum;
    uint64_t sum_of_squares;
} interval;

static ct_levels latest_levels, totals;
static uint64_t total_energy;
static bool has_complete_interval;
static uint32_t interval_faults;  // of the last complete interval alone
static uint32_t consecutive_flat_seconds, fault_seconds;

static uint32_t classify_interval(void) {
    if (interval.maximum - interval.minimum <= MAX_FLAT_RANGE) {
        const bool is_near_zero = interval.minimum >= -MAX_FLAT_RANGE && interval.maximum <= MAX_FLAT_RANGE;
        return is_near_zero ? CT_FAULT_MICROPHONE_DEAD : CT_FAULT_MICROPHONE_STUCK;
    }
    return interval.clipped_count * CLIPPING_RATIO >= interval.sample_count ? CT_FAULT_MICROPHONE_CLIPPING : 0;
}

// Returns the sum of squares about the mean. Squaring `sum` could overflow, so it is divided in two parts.
static uint64_t compute_energy(void) {
    const uint64_t sum = (uint64_t)(interval.sum < 0 ? -interval.sum : interval.sum),
                   sample_count = interval.sample_count;
    return interval.sum_of_squares - (sum / sample_count * sum + sum % sample_count * sum / sample_count);
}

void ct_level_meter_flush_interval(void) {
    if (interval.sample_count == 0) return;
    total_energy += compute_energy();
    totals.sample_count += interval.sample_count;
    totals.clipped_count += interval.clipped_count;
    memset(&interval, 0, sizeof interval);
}

static void finish_interval(void) {
    const uint32_t mean_square = (uint32_t)(compute_energy() / interval.sample_count);
    latest_levels = (ct_levels){interval.sample_count, interval.clipped_count, mean_square, mean_square};
    interval_faults = classify_interval();
    consecutive_flat_seconds = ct_level_meter_is_flat() ? consecutive_flat_seconds + 1 : 0;
    if (consecutive_flat_seconds == CT_MIN_FLAT_FAULT_S) fault_seconds += CT_MIN_FLAT_FAULT_S;
    if (consecutive_flat_seconds > CT_MIN_FLAT_FAULT_S) fault_seconds++;
    if (!has_complete_interval || mean_square < totals.min_mean_square) totals.min_mean_square = mean_square;
    has_complete_interval = true;
    ct_level_meter_flush_interval();
}

static void accumulate_samples(const int16_t *samples, uint32_t sample_count) {
    int32_t minimum = interval.sample_count ? interval.minimum : samples[0],
            maximum = interval.sample_count ? interval.maximum : minimum;
    int32_t sum = 0;
    uint32_t clipped_count = 0;
    uint64_t sum_of_squares = 0;
    for (uint32_t index = 0; index < sample_count; index++) {
        const int32_t sample = samples[index];
        sum += sample;
        sum_of_squares += (uint32_t)(sample * sample);
        clipped_count += sample * sample >= MIN_CLIPPED_AMPLITUDE * MIN_CLIPPED_AMPLITUDE;
        minimum = sample < minimum ? sample : minimum;
        maximum = sample > maximum ? sample : maximum;
    }
    interval.sample_count += sample_count;
    interval.clipped_count += clipped_count;
    interval.minimum = minimum;
    interval.maximum = maximum;
    interval.sum += sum;
    interval.sum_of_squares += sum_of_squares;
}

void ct_level_meter_add_samples(const int16_t *samples, uint32_t sample_count, uint32_t sample_rate) {
    while (sample_count > 0) {
        const uint32_t remaining_count = sample_rate - interval.sample_count,
                       chunk_count = sample_count < remaining_count ? sample_count : remaining_count;
        accumulate_samples(samples, chunk_count);
        if (chunk_count == remaining_count) finish_interval();
        samples += chunk_count;
        sample_count -= chunk_count;
    }
}

ct_levels ct_level_meter_get_latest(void) { return latest_levels; }

bool ct_level_meter_is_flat(void) { return interval_faults & (CT_FAULT_MICROPHONE_DEAD | CT_FAULT_MICROPHONE_STUCK); }

uint32_t ct_level_meter_get_faults(void) {
    return ct_level_meter_is_flat() && consecutive_flat_seconds < CT_MIN_FLAT_FAULT_S ? 0 : interval_faults;
}

uint32_t ct_level_meter_get_fault_seconds(void) { return fault_seconds; }

ct_levels ct_level_meter_collect_totals(void) {
    ct_levels levels = totals;
    if (levels.sample_count) levels.mean_square = (uint32_t)(total_energy / levels.sample_count);
    if (!has_complete_interval) levels.min_mean_square = levels.mean_square;
    totals = (ct_levels){0};
    total_energy = 0;
    has_complete_interval = false;
    return levels;
}
