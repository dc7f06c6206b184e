// The host as a board. With no arguments it only serves serial requests. It also runs the field application when
// started as `calltrap SAMPLE_RATE FLASH_FILE CARD_DIRECTORY`.
#define _DEFAULT_SOURCE

#include "board.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "app.h"
#include "environment.h"
#include "field.h"
#include "sd_writer.h"

enum { NANOSECONDS_PER_SECOND = 1000000000, STEP_US = 20000 };

static bool is_field_mode;
static uint64_t watchdog_fed_us;

const char *board_get_name(void) { return "host"; }

void board_serial_write(const uint8_t *bytes, uint32_t byte_count) {
    if (fwrite(bytes, 1, byte_count, stdout) != byte_count || fflush(stdout) != 0) exit(EXIT_FAILURE);
}

uint32_t board_get_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint32_t)now.tv_nsec;
}

uint32_t board_get_ticks_per_second(void) { return NANOSECONDS_PER_SECOND; }

void board_get_device_id(uint8_t id[CT_DEVICE_ID_BYTES]) { memset(id, 0, CT_DEVICE_ID_BYTES); }

uint32_t board_get_random_u32(void) {
    uint32_t number;
    if (getentropy(&number, sizeof number) != 0) exit(EXIT_FAILURE);
    return number;
}

uint32_t board_get_min_free_heap_bytes(void) { return 0; }

void board_feed_watchdog(void) { watchdog_fed_us = board_get_uptime_us(); }

void board_set_leds(uint32_t led_mask) { (void)led_mask; }

int16_t *board_allocate_clip_buffer(void) {
    static int16_t clip_buffer[BOARD_CLIP_BUFFER_SAMPLES];
    return clip_buffer;
}

static void advance_time(void) {
    environment_advance_time(STEP_US);
    if (board_get_uptime_us() - watchdog_fed_us > BOARD_WATCHDOG_TIMEOUT_S * UINT64_C(1000000))
        host_reset_board(CT_RESET_WATCHDOG);
}

void host_step_application(void) {
    advance_time();
    const uint64_t resume_us = board_get_uptime_us() + environment.freeze_ms * 1000;
    for (environment.freeze_ms = 0; board_get_uptime_us() < resume_us && !environment_has_serial_input();)
        advance_time();
    ct_app_step();
    if (is_field_mode) ct_field_step();
}

int main(int argc, char **argv) {
    ct_app_init();
    is_field_mode = argc == 4;
    if (is_field_mode) {
        environment_init((uint32_t)strtoul(argv[1], NULL, 10));
        flash_emulator_open_file(argv[2]);
        sd_emulator_set_directory(argv[3]);
        environment_advance_time(0);  // the first message can set the conditions at boot
        ct_field_init();
        ct_field_step();
    }
    for (;;) {
        host_step_application();
        while (is_field_mode && ct_sd_writer_step()) continue;
    }
}
