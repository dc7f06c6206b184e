// The host board's simulated environment, controlled by messages on standard input. docs/boards.md lists them.
// Simulated time advances only as audio is played, so every run is deterministic and as fast as the host allows.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "records.h"

enum { EXIT_RESET = 3 };

typedef enum { MICROPHONE_STOPPED, MICROPHONE_WORKING, MICROPHONE_MUTED } microphone_state;
typedef enum { CARD_REMOVED, CARD_INSERTED, CARD_UNFORMATTED } card_state;

typedef struct {
    uint64_t battery_mv;
    uint64_t microphone;  // a microphone_state
    uint64_t card;        // a card_state
    bool is_card_stale;   // removed or replaced since mounting, so it no longer responds
    uint64_t card_space_bytes;
    uint64_t stall_ms;          // delay of the card's next write or mount
    uint64_t freeze_ms;         // immediate delay of the application task
    uint64_t writes_until_cut;  // writes until a power loss; 0 disables it
} environment_state;

extern environment_state environment;

void environment_init(uint32_t sample_rate);

// Plays one chunk of audio to an open microphone, or skips up to `max_duration_us` of it while the microphone is
// closed. With no audio left, blocks for the next message. Does nothing while serial input is pending.
void environment_advance_time(uint64_t max_duration_us);

bool environment_has_serial_input(void);

// Counts a flash or SD card write. If it returns true, the caller corrupts that write and calls host_reset_board.
bool environment_should_cut_power(void);

// Returns a pseudorandom byte, seeded by the position of the power loss.
uint8_t environment_get_random_byte(void);

// Advances time, and runs one step of the application task.
void host_step_application(void);

// Exits with EXIT_RESET, and stores `reason` for the next boot.
_Noreturn void host_reset_board(ct_reset_reason reason);

// Maps the file that persists the flash and the RTC between processes, creating it if necessary. Exits on failure.
void flash_emulator_open_file(const char *path);

// Sets the directory that serves as the card's root. `path` must stay valid.
void sd_emulator_set_directory(const char *path);
