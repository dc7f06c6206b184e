#include "events.h"

#include <stdbool.h>

enum { NO_SCORE = INT32_MIN };  // the score before the first timestep

static inline uint32_t get_peak_length(const ct_event_rules *rules, uint32_t label) {
    return rules->peaks ? rules->peaks[2 * label] : 0;
}

static inline uint32_t get_peak_spacing(const ct_event_rules *rules, uint32_t label) {
    return get_peak_length(rules, label) ? rules->peaks[2 * label + 1] : 0;
}

// Returns the end of a peak event. The result and `plateau_end`, the end of the maximal timesteps, are in substeps.
static uint64_t compute_peak_end(const ct_event_state *state, uint32_t length, uint32_t spacing, uint64_t plateau_end) {
    const int32_t centered_offset = (int32_t)(length - state->timestep_count) * CT_SUBSTEPS_PER_TIMESTEP / 2 +
                                    (state->timestep_count == 1 ? state->peak_offset : 0);
    const int32_t max_offset = (int32_t)spacing * CT_SUBSTEPS_PER_TIMESTEP;
    return plateau_end + (uint64_t)(int64_t)(centered_offset < max_offset ? centered_offset : max_offset);
}

// Resets `state`. If it held a valid event, writes that to `event` and returns true.
static bool close_event(const ct_event_rules *rules, ct_event_state *state, uint32_t label, uint64_t timestep_count,
                        ct_event *event) {
    const uint32_t length = get_peak_length(rules, label),
                   duration = (length ? length : state->timestep_count) * CT_SUBSTEPS_PER_TIMESTEP;
    const bool is_valid = length ? state->timestep_count > 0 : state->active_timesteps >= rules->min_rows;
    if (is_valid) {
        const uint64_t active_end = (timestep_count - state->gap) * CT_SUBSTEPS_PER_TIMESTEP;
        const uint64_t end =
            length ? compute_peak_end(state, length, get_peak_spacing(rules, label), active_end) : active_end;
        *event =
            (ct_event){.start = end > duration ? end - duration : 0, .end = end, .label = label, .peak = state->peak};
    }
    *state = (ct_event_state){.previous_score = state->previous_score};
    return is_valid;
}

// update_run and update_peak each consume a label's next score, and return true if its event has ended.
static bool update_run(const ct_event_rules *rules, ct_event_state *state, int32_t score, bool is_above_threshold) {
    if (is_above_threshold) {
        if (state->timestep_count == 0 || score > state->peak) state->peak = score;
        state->timestep_count += state->gap + 1;
        state->gap = 0;
        state->active_timesteps++;
    } else if (state->timestep_count > 0) {
        state->gap++;
    }
    return state->gap > rules->max_gap_rows || state->timestep_count + state->gap >= rules->max_rows;
}

static bool update_peak(uint32_t length, uint32_t spacing, ct_event_state *state, int32_t score,
                        bool is_above_threshold) {
    if (is_above_threshold && score > (state->timestep_count > 0 ? state->peak : state->previous_score)) {
        *state = (ct_event_state){.timestep_count = 1,
                                  .peak = score,
                                  .rise = state->previous_score == NO_SCORE ? 0 : score - state->previous_score};
    } else if (state->timestep_count > 0 && score == state->peak && state->timestep_count + state->gap < length) {
        state->timestep_count += state->gap + 1;
        state->gap = 0;
    } else if (state->timestep_count > 0 && state->gap++ == 0 && state->rise > 0) {
        const int32_t fall = state->peak - score;
        state->peak_offset = CT_SUBSTEPS_PER_TIMESTEP / 2 * (state->rise - fall) / (state->rise + fall);
    }
    state->previous_score = score;
    return state->gap >= spacing;
}

uint32_t ct_events_get_max_count(const ct_event_rules *rules, uint32_t timestep_count) {
    uint32_t max_count = 0;
    for (uint32_t label = 0; label < rules->labels; label++) {
        const uint32_t spacing = get_peak_spacing(rules, label);
        max_count += (timestep_count + spacing) / (spacing + 1) + 1;
    }
    return max_count;
}

uint32_t ct_events_push_timestep(const ct_event_rules *rules, ct_event_state *states, uint64_t timestep,
                                 const int8_t *outputs, ct_event *events) {
    int32_t max_output = INT8_MIN;
    uint32_t exp_sum = 0, count = 0;
    if (rules->softmax) {
        for (uint32_t label = 0; label < rules->labels; label++)
            max_output = outputs[label] > max_output ? outputs[label] : max_output;
        for (uint32_t label = 0; label < rules->labels; label++)
            exp_sum += rules->exp_table[max_output - outputs[label]];
    }
    for (uint32_t label = 0; label < rules->labels; label++) {
        ct_event_state *state = &states[label];
        int32_t score = outputs[label];
        if (rules->softmax)
            score = (int32_t)((uint32_t)rules->exp_table[max_output - score] * CT_PROBABILITY_ONE / exp_sum);
        const bool is_above_threshold = score >= rules->thresholds[label];
        const uint32_t length = get_peak_length(rules, label);
        if (timestep == 0) state->previous_score = NO_SCORE;
        if (length ? update_peak(length, get_peak_spacing(rules, label), state, score, is_above_threshold)
                   : update_run(rules, state, score, is_above_threshold)) {
            count += close_event(rules, state, label, timestep + 1, &events[count]);
        }
    }
    return count;
}

uint32_t ct_events_flush_pending(const ct_event_rules *rules, ct_event_state *states, uint64_t timestep_count,
                                 ct_event *events) {
    uint32_t count = 0;
    for (uint32_t label = 0; label < rules->labels; label++) {
        count += close_event(rules, &states[label], label, timestep_count, &events[count]);
    }
    return count;
}
