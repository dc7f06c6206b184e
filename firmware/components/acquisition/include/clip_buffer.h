// Holds the most recent audio and a queue of clips to extract from it. Under load it drops clips, and never blocks.
#pragma once

#include <stdint.h>

#include "records.h"
#include "sd_writer.h"

// The consumer's side, for ct_sd_writer_init.
extern const ct_clip_source ct_clip_buffer_source;

// Call once, at boot.
void ct_clip_buffer_init(void);

void ct_clip_buffer_append_samples(const int16_t *samples, uint32_t sample_count);

// Queues a clip for an event of the current run, unless the settings or the schedule forbid it.
// `label` must stay valid. `sequence` is that of the event's record.
void ct_clip_buffer_queue_clip(const ct_event_record *event, const char *label, uint32_t sequence);

// Truncates the queued clips at the last appended sample.
void ct_clip_buffer_end_run(void);

// Returns the number of clips dropped or truncated by an overrun or SD card error since boot, modulo 2^32.
uint32_t ct_clip_buffer_get_missed_count(void);
