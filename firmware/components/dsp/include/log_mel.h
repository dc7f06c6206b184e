// Computes one frame's log-mel values in 16-bit block floating point. docs/front-end.md describes the method.
#pragma once

#include <stdint.h>

#include "stage.h"

enum {
    CT_LOG_MEL_UNITS_PER_OCTAVE = 256,  // a log-mel value is 256 * log2(power), with full-scale audio from -1 to 1
    CT_LOG_MEL_FLOOR = -8504,           // -100 dB, just below the quantization noise of 16-bit audio
};

// Built by toolchain.features. Every table is 16-byte aligned, and complex values are (real, imaginary) pairs.
// The component's kernels.h gives the table layouts.
typedef struct {
    uint32_t window;  // samples per frame: a power of two, at least 64
    uint32_t hop;     // samples between frames, at most `window`
    uint32_t bands;
    uint32_t preemphasis;          // 1 to apply the filter y[n] = x[n] - x[n - 1]
    uint32_t first_bin;            // the first FFT bin that is computed; a multiple of 8
    uint32_t bin_count;            // a multiple of 8 that covers every band's bins
    const int16_t *hann;           // [window] periodic Hann window, Q15
    const int16_t *twiddles;       // Q14, for each FFT pass in order
    const uint16_t *fft_order;     // byte offsets of the final pass's inputs
    const int16_t *split_factors;  // Q15; convert the half-length complex FFT to real-input bins
    const int16_t *band_table;     // [bands][3]: each band's bins, and the log-mel offset that undoes its scaling
    const int16_t *band_weights;   // a table of 256 logarithms, then the mel weights
} ct_log_mel;

// Returns the number of int16 values of `scratch` that ct_log_mel_compute_frame needs.
uint32_t ct_log_mel_get_scratch_length(const ct_log_mel *settings);

// Converts `window` Q15 samples to `bands` values in `log_mel`, each at least CT_LOG_MEL_FLOOR. `samples` and `scratch`
// are 16-byte aligned and may be the same address. The ESP32-S3 may read up to 32 bytes past `samples`. `hook` is
// called after each stage, and may be NULL.
void ct_log_mel_compute_frame(const ct_log_mel *settings, const int16_t *samples, int16_t *scratch, int16_t *log_mel,
                              ct_stage_hook hook);
