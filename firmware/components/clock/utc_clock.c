#include "utc_clock.h"

#include "board.h"
#include "time_units.h"

#define YEAR_2200_US (UINT64_C(7258118400) * CT_SECOND_US)

static bool is_dated;
static uint64_t offset_us;  // UTC minus uptime, modulo 2^64

void ct_clock_init(ct_reset_reason reset_reason) {
    // Only these two resets leave the chip powered. After a brownout, the RTC may have stopped for an unknown time.
    if (reset_reason == CT_RESET_WATCHDOG || reset_reason == CT_RESET_PANIC)
        ct_clock_set_utc(board_rtc_restore_time(), board_get_uptime_us());
    board_rtc_save_time(ct_clock_get_utc(board_get_uptime_us()));
}

bool ct_clock_set_utc(uint64_t utc_us, uint64_t uptime_us) {
    if (utc_us < CT_DAY_US || utc_us >= YEAR_2200_US) return false;
    offset_us = utc_us - uptime_us;
    is_dated = true;
    return true;
}

uint64_t ct_clock_get_utc(uint64_t uptime_us) { return is_dated ? uptime_us + offset_us : 0; }
