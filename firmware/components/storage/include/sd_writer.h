// Copies the flash log and clips to the SD card. The SD task calls ct_sd_writer_step; the application task, the rest.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A queue of clip files, which the SD task reads one at a time: begin, read until 0, then finish.
typedef struct {
    // Returns whether a complete clip is queued.
    bool (*has_ready_clip)(void);
    // Dequeues that clip and gives its event's sequence number. Returns false if its samples were overwritten.
    bool (*begin_clip)(uint32_t *sequence);
    // Reads the next bytes of the file, and returns their count: 0 at its end, or if the rest was overwritten.
    // `capacity` is at least CT_WAV_HEADER_BYTES.
    uint32_t (*read_clip)(uint8_t *bytes, uint32_t capacity);
    // Called once for each begin_clip, whatever that returned.
    void (*finish_clip)(bool is_saved);
} ct_clip_source;

// Call once, before any other function here. `source` must stay valid.
void ct_sd_writer_init(const ct_clip_source *source);

// Mounts the card, or writes one sector of records or one chunk of a clip. Returns false if there was no work.
bool ct_sd_writer_step(void);

// While `is_low`, the writer completes its pending work, unmounts the card, and does not mount it again.
void ct_sd_writer_set_low_battery(bool is_low);

// Returns whether a step is in progress, or work is pending and the card is mounted or due for a mount attempt.
bool ct_sd_writer_is_busy(void);

// Returns whether the current step has exceeded its timeout, so that the board must restart.
bool ct_sd_writer_is_hung(void);

// Returns the current CT_FAULT_CARD_* bits.
uint32_t ct_sd_writer_get_faults(void);

uint64_t ct_sd_writer_get_free_bytes(void);

// Returns the longest write since ct_sd_writer_reset_write_time, including one in progress.
uint32_t ct_sd_writer_get_slowest_write_ms(void);
void ct_sd_writer_reset_write_time(void);

// Cancels the delay before the next mount attempt.
void ct_sd_writer_retry_mount(void);
