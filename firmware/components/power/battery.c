#include "battery.h"

#include "board.h"
#include "time_units.h"

#define READING_PERIOD_US (10 * CT_SECOND_US)

enum {
    MIN_LOW_READINGS = 3,  // consecutive, since an SD card write can cause one low reading
    HYSTERESIS_MV = 200,   // an unloaded battery recovers some voltage without gaining charge
    NO_BATTERY_MV = 2000,  // brownout is near 2,440 mV, so a lower reading means external power
};

static uint64_t next_reading_us;
static uint32_t battery_mv;
// At boot one low reading suffices; otherwise a depleted battery would cause a reset loop.
static uint32_t low_reading_count = MIN_LOW_READINGS - 1;

void ct_battery_update(uint64_t now_us, uint32_t cutoff_mv) {
    if (now_us < next_reading_us) return;
    next_reading_us = now_us + READING_PERIOD_US;
    battery_mv = board_read_battery_mv();
    const uint32_t threshold_mv = cutoff_mv + (ct_battery_is_low() ? HYSTERESIS_MV : 0u);
    if (battery_mv < NO_BATTERY_MV || battery_mv >= threshold_mv) {
        low_reading_count = 0;
    } else if (low_reading_count < MIN_LOW_READINGS) {
        low_reading_count++;
    }
}

uint32_t ct_battery_get_mv(void) { return battery_mv; }

bool ct_battery_is_low(void) { return low_reading_count == MIN_LOW_READINGS; }
