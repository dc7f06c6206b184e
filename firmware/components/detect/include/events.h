// Converts per-timestep network outputs to events, independently for each label.
#pragma once

#include <stdint.h>

enum {
    CT_PROBABILITY_ONE = 32768,     // a softmax probability of 1, in Q15
    CT_THRESHOLD_DISABLED = 65536,  // greater than any score
    CT_SUBSTEPS_PER_TIMESTEP = 16,  // the resolution of event times
};

// A label's quantized score is its int8 output or, with `softmax`, its probability from 0 to CT_PROBABILITY_ONE,
// rounded down. A timestep is active if the score is at least the label's threshold. The *_rows members count
// timesteps.
typedef struct {
    uint32_t labels;            // the number of labels
    uint32_t softmax;           // 1 to apply softmax across the labels
    uint32_t min_rows;          // the minimum number of active timesteps in an event
    uint32_t max_gap_rows;      // the maximum run of inactive timesteps inside an event
    uint32_t max_rows;          // an event is closed once it spans this many timesteps
    const int32_t *thresholds;  // [labels] minimum quantized scores
    const uint16_t *exp_table;  // with `softmax`: [256] values of 65535 * exp(-index * output scale)
    // NULL, or [labels][2]: length and spacing in timesteps. A nonzero length selects peak picking for that label: an
    // event is `length` timesteps around an active timestep that exceeds its predecessor and that none of the next
    // `spacing` timesteps exceeds. `spacing` is at least length / 2, and an event ends at most that far after its peak.
    const uint32_t *peaks;
} ct_event_rules;

// One label's open event. The caller zeroes it before the first timestep.
typedef struct {
    uint32_t timestep_count;  // from the first active timestep to the last; for a peak, the width of its plateau
    uint32_t gap;             // timesteps since the last of those
    uint32_t active_timesteps;
    int32_t peak;  // the maximum score
    int32_t previous_score;
    int32_t rise;         // the peak's score minus its predecessor's; 0 at the first timestep
    int32_t peak_offset;  // substeps from a one-timestep peak to the vertex of its interpolating parabola
} ct_event_state;

typedef struct {
    uint64_t start;  // in substeps from ct_events_*, and in samples from ct_stream_*
    uint64_t end;    // exclusive
    uint32_t label;
    int32_t peak;  // the maximum quantized score
} ct_event;

// Returns an upper bound on the events closed by `timestep_count` consecutive timesteps and a flush.
uint32_t ct_events_get_max_count(const ct_event_rules *rules, uint32_t timestep_count);

// Consumes the [labels] `outputs` of `timestep`, which counts up from 0, and updates the [labels] `states`. Writes the
// events that close, at most one per label, to `events` and returns their count.
uint32_t ct_events_push_timestep(const ct_event_rules *rules, ct_event_state *states, uint64_t timestep,
                                 const int8_t *outputs, ct_event *events);

// Closes the events that are open after `timestep_count` timesteps, at most one per label. Returns their count.
uint32_t ct_events_flush_pending(const ct_event_rules *rules, ct_event_state *states, uint64_t timestep_count,
                                 ct_event *events);
