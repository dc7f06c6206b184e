// Normalizes a block of log-mel frames and quantizes it to the network's int8 input.
#pragma once

#include <stdint.h>

typedef struct {
    uint32_t band_means;  // 1 to subtract each band's mean over the block, which removes gain and stationary noise
    int32_t origin;       // the lowest log-mel value that maps to 0; relative to the mean with `band_means`
    int32_t gain;         // int8 steps per log-mel unit, Q16; must fit int16
} ct_normalization;

// A ring buffer of frames. Frames outside the recording must hold zeros.
typedef struct {
    int16_t *log_mel;  // [frames][bands], 16-byte aligned
    uint32_t frames;
    uint32_t bands;
    uint32_t oldest_frame;      // the ring index of the block's first frame
    uint32_t leading_padding;   // frames before the start of the recording
    uint32_t trailing_padding;  // frames after its end; at least one frame is not padding
} ct_block;

// Writes (log_mel - origin) * gain >> 16, rounded down and saturated, to the [frames][bands] `output`, oldest frame
// first. Padding frames become 0. `origins` is scratch for `bands` values, rounded up to a multiple of 8. Both are
// 16-byte aligned. The ESP32-S3 may read up to 32 bytes past `block->log_mel` and `origins`.
void ct_dsp_normalize_block(const ct_normalization *settings, const ct_block *block, int16_t *origins, int8_t *output);
