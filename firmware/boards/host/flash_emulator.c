// Emulates the host board's NOR flash and RTC memory with a file.
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board.h"
#include "environment.h"

static struct {
    uint8_t flash[BOARD_FLASH_PAGE_COUNT * BOARD_FLASH_PAGE_BYTES];
    uint64_t saved_utc_us;  // also survives a power loss, since the firmware must not rely on its being cleared
    uint64_t reset_reason;
} *persistent_state;

static ct_reset_reason reset_reason;
static uint64_t saved_uptime_us;

void flash_emulator_open_file(const char *path) {
    const int file = open(path, O_RDWR | O_CREAT, 0666);
    const off_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
    if (size != sizeof *persistent_state && (size != 0 || ftruncate(file, sizeof *persistent_state) != 0)) {
        fprintf(stderr, "%s cannot be used as the host board's flash.\n", path);
        exit(EXIT_FAILURE);
    }
    persistent_state = mmap(NULL, sizeof *persistent_state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (persistent_state == MAP_FAILED) exit(EXIT_FAILURE);
    if (size == 0) memset(persistent_state->flash, 0xFF, sizeof persistent_state->flash);
    reset_reason = size == 0 ? CT_RESET_POWER_ON : (ct_reset_reason)persistent_state->reset_reason;
    persistent_state->reset_reason = CT_RESET_POWER_ON;
}

void host_reset_board(ct_reset_reason reason) {
    if (persistent_state) {
        persistent_state->reset_reason = reason;
        if (persistent_state->saved_utc_us) persistent_state->saved_utc_us += board_get_uptime_us() - saved_uptime_us;
    }
    _exit(EXIT_RESET);
}

ct_reset_reason board_get_reset_reason(void) { return reset_reason; }

void board_rtc_save_time(uint64_t utc_us) {
    persistent_state->saved_utc_us = utc_us;
    saved_uptime_us = board_get_uptime_us();
}

uint64_t board_rtc_restore_time(void) { return persistent_state->saved_utc_us; }

void board_flash_read(uint32_t address, void *data, uint32_t byte_count) {
    memcpy(data, persistent_state->flash + address, byte_count);
}

void board_flash_write(uint32_t address, const void *data, uint32_t byte_count) {
    const bool is_power_cut = environment_should_cut_power();
    const uint32_t written_bytes = is_power_cut ? environment_get_random_byte() * byte_count / 256 : byte_count;
    for (uint32_t index = 0; index < byte_count; index++) {
        persistent_state->flash[address + index] &=
            (uint8_t)(((const uint8_t *)data)[index] | (index < written_bytes ? 0 : environment_get_random_byte()));
    }
    if (is_power_cut) host_reset_board(CT_RESET_POWER_ON);
}

void board_flash_erase(uint32_t page_index) {
    const bool is_power_cut = environment_should_cut_power();
    const uint32_t progress = is_power_cut ? environment_get_random_byte() : 0;
    for (uint32_t index = 0; index < BOARD_FLASH_PAGE_BYTES; index++) {
        persistent_state->flash[page_index * BOARD_FLASH_PAGE_BYTES + index] |=
            !is_power_cut                              ? 0xFF
            : environment_get_random_byte() < progress ? environment_get_random_byte()
                                                       : 0;
    }
    if (is_power_cut) host_reset_board(CT_RESET_POWER_ON);
}
