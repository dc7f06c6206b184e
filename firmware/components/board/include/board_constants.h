// The constants of board.h. Python reads them through cffi.
#pragma once

#include "records.h"

enum {
    BOARD_WATCHDOG_TIMEOUT_S = 30,
    BOARD_CLIP_BUFFER_SAMPLES = 524288,  // a power of two
    BOARD_FLASH_PAGE_BYTES = 4096,
    BOARD_FLASH_PAGE_COUNT = 256,
    BOARD_MAX_PATH_BYTES = 80,  // including the NUL terminator
};

// Bits of board_set_leds.
enum { BOARD_LED_RED = 1, BOARD_LED_BLUE = 2 };

// The range of sample rates of a Korvo-2's microphone, in Hz.
enum { BOARD_KORVO2_MIN_SAMPLE_RATE = 8000, BOARD_KORVO2_MAX_SAMPLE_RATE = 48000 };

// The result of an SD card operation. Each error equals the fault bit that it sets in a health record.
typedef enum {
    BOARD_SD_OK = 0,
    BOARD_SD_ERR_MISSING = CT_FAULT_CARD_MISSING,    // no card responds, or it was replaced after mounting
    BOARD_SD_ERR_FULL = CT_FAULT_CARD_FULL,          // no space for the data or the directory entry
    BOARD_SD_ERR_UNUSABLE = CT_FAULT_CARD_UNUSABLE,  // unsupported file system, or any other I/O error
} board_sd_status;
