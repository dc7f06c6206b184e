#include "settings.h"

#include <stdbool.h>
#include <stddef.h>

#define SCORE_OF_ONE 0x3FF0000000000000u  // the IEEE 754 bits of 1.0

// The stored layout, which docs/card.md repeats.
_Static_assert(offsetof(ct_settings, threshold_model) == 8 && offsetof(ct_settings, gain_db) == 16 &&
                   offsetof(ct_settings, listen_s) == 24 && offsetof(ct_settings, windows) == 32 &&
                   sizeof(ct_settings) == 48,
               "ct_settings must match format version 1");

static bool is_in_range(uint32_t value, uint32_t minimum, uint32_t maximum) {
    return minimum <= value && value <= maximum;
}

void ct_settings_set_defaults(ct_settings *settings) {
    *settings = (ct_settings){.gain_db = 30, .saves_clips = 1, .pre_roll_ms = 1000, .low_battery_mv = 3400};
}

ct_settings_status ct_settings_validate(const ct_settings *settings) {
    const uint32_t gain_db = settings->gain_db, battery_mv = settings->low_battery_mv;
    if (settings->threshold > SCORE_OF_ONE) return CT_SETTINGS_ERR_THRESHOLD;
    if (gain_db % CT_GAIN_STEP_DB || gain_db > CT_MAX_GAIN_DB || gain_db == CT_UNSUPPORTED_GAIN_DB)
        return CT_SETTINGS_ERR_GAIN;
    if (settings->saves_clips > 1) return CT_SETTINGS_ERR_CLIPS;
    if (settings->pre_roll_ms > CT_MAX_PRE_ROLL_MS) return CT_SETTINGS_ERR_PRE_ROLL;
    if (battery_mv && !is_in_range(battery_mv, CT_MIN_BATTERY_MV, CT_MAX_BATTERY_MV))
        return CT_SETTINGS_ERR_LOW_BATTERY;
    if (settings->listen_s || settings->sleep_s) {
        if (!is_in_range(settings->listen_s, CT_MIN_DUTY_S, CT_MAX_DUTY_S)) return CT_SETTINGS_ERR_DUTY;
        if (!is_in_range(settings->sleep_s, CT_MIN_DUTY_S, CT_MAX_DUTY_S)) return CT_SETTINGS_ERR_DUTY;
    }
    for (uint32_t index = 0; index < CT_MAX_WINDOWS; index++) {
        const ct_daily_window window = settings->windows[index];
        if (window.start_minute >= CT_MINUTES_PER_DAY || window.end_minute >= CT_MINUTES_PER_DAY)
            return CT_SETTINGS_ERR_WINDOW;
    }
    return CT_SETTINGS_OK;
}
