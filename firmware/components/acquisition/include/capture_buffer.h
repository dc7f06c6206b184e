// A single-producer, single-consumer ring buffer from the microphone's interrupt to the application task.
// The producer never blocks: it overwrites unread samples.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Empties the buffer. `memory` holds CT_CAPTURE_SAMPLES. Call only while the microphone is closed.
void ct_capture_init(int16_t *memory);

// Appends at most CT_CAPTURE_SAMPLES samples. A board may call it from an interrupt on the application task's core,
// even while the flash cache is disabled: main/internal_ram.lf places this module in internal RAM.
void ct_capture_write_samples(const int16_t *samples, uint32_t sample_count);

// Returns the number of unread samples, including overwritten ones.
uint32_t ct_capture_get_unread_count(void);

// Copies the oldest `sample_count` unread samples. Call only from the application task.
// Returns false on overrun: `samples` is then invalid and the read position is unchanged.
bool ct_capture_read_samples(int16_t *samples, uint32_t sample_count);

// Discards all unread samples, and returns their count.
uint32_t ct_capture_discard_unread(void);
