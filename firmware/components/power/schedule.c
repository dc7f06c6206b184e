#include "schedule.h"

#include "time_units.h"

#define GOLDEN_RATIO_Q32 0x9E3779B9u  // the fractional part

enum {
    SECONDS_PER_DAY = 60 * CT_MINUTES_PER_DAY,
    UNDATED_RUN_S = 600,  // maximum run length of an undated board that has windows and no duty cycle
};

// Window and duty-cycle boundaries are whole seconds, so summing a day needs no 64-bit division.
typedef struct {
    bool is_listening;
    uint32_t remaining_s;
} window_phase;

static uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }

static uint32_t get_window_length_s(ct_daily_window window) {
    return (SECONDS_PER_DAY + 60u * window.end_minute - 60u * window.start_minute) % SECONDS_PER_DAY;
}

static uint32_t get_window_offset_s(ct_daily_window window, uint32_t second_of_day) {
    return (SECONDS_PER_DAY + second_of_day - 60u * window.start_minute) % SECONDS_PER_DAY;
}

static bool has_windows(const ct_settings *settings) {
    for (uint32_t index = 0; index < CT_MAX_WINDOWS; index++) {
        if (settings->windows[index].start_minute != settings->windows[index].end_minute) return true;
    }
    return false;
}

static window_phase compute_window_phase(const ct_settings *settings, ct_daily_window window, uint32_t second_of_day) {
    const uint32_t length_s = get_window_length_s(window), offset_s = get_window_offset_s(window, second_of_day);
    if (offset_s >= length_s) return (window_phase){false, SECONDS_PER_DAY - offset_s};
    if (settings->sleep_s == 0) return (window_phase){true, length_s - offset_s};
    const uint32_t period_s = settings->listen_s + settings->sleep_s, cycle_offset_s = offset_s % period_s;
    const bool is_listening = cycle_offset_s < settings->listen_s;
    const uint32_t remaining_s = (is_listening ? settings->listen_s : period_s) - cycle_offset_s;
    return (window_phase){is_listening, min_u32(remaining_s, length_s - offset_s)};
}

// Windows may overlap: the board listens whenever any of them does.
static window_phase merge_window_phases(const ct_settings *settings, uint32_t second_of_day) {
    window_phase merged = {false, SECONDS_PER_DAY};
    for (uint32_t index = 0; index < CT_MAX_WINDOWS; index++) {
        if (settings->windows[index].start_minute == settings->windows[index].end_minute) continue;
        const window_phase phase = compute_window_phase(settings, settings->windows[index], second_of_day);
        merged =
            (window_phase){merged.is_listening || phase.is_listening, min_u32(merged.remaining_s, phase.remaining_s)};
    }
    return merged;
}

static uint32_t sum_daily_listening_s(const ct_settings *settings) {
    uint32_t total_s = 0;
    for (uint32_t second = 0; second < SECONDS_PER_DAY;) {
        const window_phase phase = merge_window_phases(settings, second);
        const uint32_t duration_s = min_u32(phase.remaining_s, SECONDS_PER_DAY - second);
        if (phase.is_listening) total_s += duration_s;
        second += duration_s;
    }
    return total_s;
}

static ct_schedule_phase compute_cycle_phase(uint64_t listen_us, uint64_t period_us, uint64_t elapsed_us) {
    if (listen_us == period_us) return (ct_schedule_phase){true, CT_DAY_US};
    const uint64_t offset_us = elapsed_us % period_us;
    return offset_us < listen_us ? (ct_schedule_phase){true, listen_us - offset_us}
                                 : (ct_schedule_phase){false, period_us - offset_us};
}

// Multiples of the golden ratio, modulo 1, are evenly distributed over any range of consecutive boot numbers.
static uint64_t compute_boot_offset_us(uint32_t boot_number, uint64_t period_us) {
    const uint32_t fraction_q16 = (boot_number - 1) * GOLDEN_RATIO_Q32 >> 16;
    return period_us * fraction_q16 >> 16;
}

ct_schedule_phase ct_schedule_compute_phase(const ct_settings *settings, uint64_t utc_us, uint64_t uptime_us,
                                            uint32_t boot_number) {
    uint64_t listen_us = settings->listen_s * CT_SECOND_US, period_us = listen_us + settings->sleep_s * CT_SECOND_US;
    if (has_windows(settings)) {
        if (utc_us) {
            const window_phase phase = merge_window_phases(settings, (uint32_t)(utc_us % CT_DAY_US / CT_SECOND_US));
            return (ct_schedule_phase){phase.is_listening, phase.remaining_s * CT_SECOND_US - utc_us % CT_SECOND_US};
        }
        const uint32_t daily_s = sum_daily_listening_s(settings);
        const uint32_t max_run_s = settings->listen_s ? settings->listen_s : UNDATED_RUN_S;
        const uint32_t run_count = (daily_s + max_run_s - 1) / max_run_s;
        listen_us = daily_s * CT_SECOND_US / run_count;
        period_us = CT_DAY_US / run_count;
    }
    const uint64_t elapsed_us = utc_us ? utc_us : uptime_us + compute_boot_offset_us(boot_number, period_us);
    return compute_cycle_phase(listen_us, period_us, elapsed_us);
}

bool ct_schedule_allows_clip(const ct_settings *settings, uint64_t utc_us) {
    const uint32_t second_of_day = (uint32_t)(utc_us % CT_DAY_US / CT_SECOND_US);
    for (uint32_t index = 0; utc_us && index < CT_MAX_WINDOWS; index++) {
        const ct_daily_window window = settings->windows[index];
        if (get_window_offset_s(window, second_of_day) < get_window_length_s(window)) return true;
    }
    return !has_windows(settings);
}
