// Splits a sample stream into frames and computes each frame's log-mel values once, for any chunk size.
// Frame n starts at sample n * hop. If samples remain at the end, a final frame ends at the last sample.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "log_mel.h"

typedef struct {
    const ct_log_mel *settings;
    ct_stage_hook hook;  // NULL after initialization
    int16_t *history;    // ring buffer of the last `window` samples
    int16_t *scratch;
    uint64_t samples_seen;
    uint32_t samples_until_frame;  // samples still needed to complete the next frame
    uint32_t unframed_samples;     // samples that no frame has covered yet
} ct_frames;

// Returns the number of int16 values of `memory` that ct_frames_init_state needs, a multiple of 8.
uint32_t ct_frames_get_memory_length(const ct_log_mel *settings);

// Starts a stream at sample 0. `memory` is 16-byte aligned. It and `settings` must outlive `frames`.
void ct_frames_init_state(ct_frames *frames, const ct_log_mel *settings, int16_t *memory);

// Consumes samples until none remain or `capacity` frames are written to `log_mel`, which is [capacity][bands].
// Advances `*samples`, reduces `*count`, and returns the number of frames written. Neither array needs vector
// alignment. The ESP32-S3 may read up to 32 bytes past the samples.
uint32_t ct_frames_push_samples(ct_frames *frames, const int16_t **samples, uint32_t *count, int16_t *log_mel,
                                uint32_t capacity);

// If any samples are unframed, writes the final frame's [bands] values and returns true. Audio shorter than one window
// is zero-padded at the start.
bool ct_frames_flush_samples(ct_frames *frames, int16_t *log_mel);
