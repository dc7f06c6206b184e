// The simulator as a board. Each SIMULATOR_HOOK defines an empty function, which Python replaces with a hook.
#include <stdint.h>

#define SIMULATOR_HOOK(function) \
    void function(void) { __asm__ volatile("nop"); }

const char *board_get_name(void) { return "sim"; }

uint32_t board_get_ticks(void) {
    uint32_t cycles;
    __asm__ volatile("rsr.ccount %0" : "=r"(cycles));
    return cycles;
}

uint32_t board_get_ticks_per_second(void) { return 240000000; }

SIMULATOR_HOOK(board_serial_read)
SIMULATOR_HOOK(board_serial_write)
SIMULATOR_HOOK(board_get_device_id)
SIMULATOR_HOOK(board_get_random_u32)
SIMULATOR_HOOK(board_get_reset_reason)
SIMULATOR_HOOK(board_get_min_free_heap_bytes)
SIMULATOR_HOOK(board_get_uptime_us)
SIMULATOR_HOOK(board_rtc_save_time)
SIMULATOR_HOOK(board_rtc_restore_time)
SIMULATOR_HOOK(board_feed_watchdog)
SIMULATOR_HOOK(board_enter_sleep)
SIMULATOR_HOOK(board_read_battery_mv)
SIMULATOR_HOOK(board_set_leds)
SIMULATOR_HOOK(board_microphone_supports_rate)
SIMULATOR_HOOK(board_microphone_open)
SIMULATOR_HOOK(board_microphone_reset)
SIMULATOR_HOOK(board_microphone_close)
SIMULATOR_HOOK(board_allocate_clip_buffer)
SIMULATOR_HOOK(board_flash_read)
SIMULATOR_HOOK(board_flash_write)
SIMULATOR_HOOK(board_flash_erase)
SIMULATOR_HOOK(board_sd_mount)
SIMULATOR_HOOK(board_sd_unmount)
SIMULATOR_HOOK(board_sd_get_free_bytes)
SIMULATOR_HOOK(board_sd_create_file)
SIMULATOR_HOOK(board_sd_write_file)
SIMULATOR_HOOK(board_sd_rewind_file)
SIMULATOR_HOOK(board_sd_close_file)
