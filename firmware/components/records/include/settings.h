// The settings that a user can change without rebuilding. This is a stored format, specified in docs/card.md.
#pragma once

#include <stdint.h>

enum {
    CT_MODEL_ID_BYTES = 8,  // length of the model hash prefix
    CT_MAX_WINDOWS = 4,
    CT_MINUTES_PER_DAY = 1440,
    CT_GAIN_STEP_DB = 3,
    CT_MAX_GAIN_DB = 36,
    CT_UNSUPPORTED_GAIN_DB = 33,  // the ES7210's driver applies 30 dB instead
    CT_MAX_PRE_ROLL_MS = 5000,
    CT_MIN_DUTY_S = 5,
    CT_MAX_DUTY_S = 86400,
    CT_MIN_BATTERY_MV = 3000,
    CT_MAX_BATTERY_MV = 3900,
};

// The IEEE 754 bits of a double from 0 to 1. They are monotonic in the value, so the firmware needs no floating point.
typedef uint64_t ct_score;

// Minutes after midnight UTC. A window may span midnight, and is unused if its start equals its end.
typedef struct {
    uint16_t start_minute;
    uint16_t end_minute;
} ct_daily_window;

typedef struct {
    ct_score threshold;
    uint8_t threshold_model[CT_MODEL_ID_BYTES];  // `threshold` applies only to this model
    uint16_t gain_db;
    uint16_t saves_clips;  // 0 or 1
    uint16_t pre_roll_ms;
    uint16_t low_battery_mv;  // 0 disables the cutoff
    uint32_t listen_s;        // duty cycle; `listen_s` and `sleep_s` are both 0 to disable it
    uint32_t sleep_s;
    ct_daily_window windows[CT_MAX_WINDOWS];  // if all are unused, the board listens all day
} ct_settings;

typedef enum {
    CT_SETTINGS_OK,
    CT_SETTINGS_ERR_THRESHOLD,
    CT_SETTINGS_ERR_GAIN,
    CT_SETTINGS_ERR_CLIPS,
    CT_SETTINGS_ERR_PRE_ROLL,
    CT_SETTINGS_ERR_LOW_BATTERY,
    CT_SETTINGS_ERR_DUTY,
    CT_SETTINGS_ERR_WINDOW,
} ct_settings_status;

void ct_settings_set_defaults(ct_settings *settings);

// Returns CT_SETTINGS_OK, or the error of the first invalid member.
ct_settings_status ct_settings_validate(const ct_settings *settings);
