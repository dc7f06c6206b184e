// The header of a clip's WAV file, with its GUANO metadata.
#pragma once

#include <stdint.h>

#include "records.h"

typedef struct {
    ct_event_record event;
    const char *label;
    uint32_t sequence;  // of the event's record
    uint32_t gain_db;
    uint64_t start_sample;  // from the start of the run
    uint32_t sample_count;
} ct_clip;

// Writes all of the file that precedes the samples.
void ct_wav_write_header(uint8_t header[CT_WAV_HEADER_BYTES], const ct_clip *clip);
