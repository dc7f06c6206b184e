#include "kernels.h"

#include <stddef.h>
#include <string.h>

#include "log_mel.h"

enum { LANES = 8 };  // int16 values in a vector: four complex ones

static inline int32_t clamp_s32(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static inline int16_t min_s16(int16_t a, int16_t b) { return a < b ? a : b; }

static inline int16_t max_s16(int16_t a, int16_t b) { return a > b ? a : b; }

// Returns samples[n] - samples[n - 1], saturated. Clamping the subtrahend keeps every operation in 16 bits.
static inline int16_t preemphasize_sample(const int16_t *samples, size_t n) {
    const int16_t low = (int16_t)(max_s16(samples[n], -1) - INT16_MAX),
                  high = (int16_t)(min_s16(samples[n], -1) - INT16_MIN);
    return (int16_t)(samples[n] - min_s16(max_s16(samples[n - 1], low), high));
}

void ct_dsp_copy_samples(int16_t *destination, const int16_t *source, uint32_t count) {
    memcpy(destination, source, count * sizeof *destination);
}

CT_HOT uint32_t ct_dsp_compute_energy(const int16_t *samples, const int16_t *hann, uint32_t count) {
    uint64_t sum = 0;
    for (size_t n = 0; n < count; n++) {
        int16_t value = (int16_t)(samples[n] * hann[n] >> 16);
        sum += (uint32_t)(value * value);
    }
    return (uint32_t)(sum >> 8);
}

// hann[0] is 0, so the first difference needs no sample from before the frame.
CT_HOT uint32_t ct_dsp_compute_preemphasized_energy(const int16_t *samples, const int16_t *hann, uint32_t count) {
    uint64_t sum = 0;
    for (size_t n = 1; n < count; n++) {
        int16_t value = (int16_t)(preemphasize_sample(samples, n) * hann[n] >> 16);
        sum += (uint32_t)(value * value);
    }
    return (uint32_t)(sum >> 8);
}

CT_HOT void ct_dsp_apply_window(const int16_t *samples, const int16_t *hann, uint32_t count, uint32_t shift,
                                int16_t *restrict output) {
    for (size_t n = 0; n < count; n++) output[n] = (int16_t)(samples[n] * hann[n] >> shift);
}

CT_HOT void ct_dsp_apply_preemphasized_window(const int16_t *samples, const int16_t *hann, uint32_t count,
                                              uint32_t shift, int16_t *restrict output) {
    output[0] = 0;
    for (size_t n = 1; n < count; n++) output[n] = (int16_t)(preemphasize_sample(samples, n) * hann[n] >> shift);
}

CT_HOT void ct_dsp_apply_preemphasized_window_wide(const int16_t *samples, const int16_t *hann, uint32_t count,
                                                   uint32_t shift, int16_t *restrict output) {
    output[0] = 0;
    for (size_t n = 1; n < count; n++)
        output[n] = (int16_t)((samples[n] * hann[n] >> shift) - (samples[n - 1] * hann[n] >> shift));
}

CT_HOT void ct_dsp_compute_log_mel(const int16_t *spectrum, const int16_t *table, const int16_t *weights,
                                   uint32_t bands, int32_t full_scale, int16_t *log_mel) {
    const uint8_t *fractions = (const uint8_t *)weights;
    weights += 256 / sizeof *weights;
    for (size_t band = 0; band < bands; band++, table += 3) {
        const int16_t *values = spectrum + (size_t)table[0] / sizeof *spectrum;
        const size_t count = (size_t)table[1] * 2 * LANES;
        int32_t power = 1;
        for (size_t n = 0; n < count; n++) power += (int16_t)(values[n] * weights[n] >> 15) * values[n];
        weights += count;
        const int32_t leading_zeros = __builtin_clz((uint32_t)power);
        const int32_t level = full_scale - leading_zeros * CT_LOG_MEL_UNITS_PER_OCTAVE +
                              fractions[(uint32_t)power << leading_zeros >> 23 & 0xFF];
        log_mel[band] = (int16_t)clamp_s32(level + table[2], CT_LOG_MEL_FLOOR, INT16_MAX);
    }
}

CT_HOT void ct_dsp_compute_band_means(const int16_t *log_mel, uint32_t frames, uint32_t bands, int32_t factor,
                                      uint32_t shift, int16_t *means) {
    for (size_t first = 0; first < bands; first += 2 * LANES) {
        const size_t count = bands - first < 2 * LANES ? bands - first : 2 * LANES;
        int32_t sums[2 * LANES] = {0};
        for (size_t frame = 0; frame < frames; frame++) {
#pragma GCC unroll 1  // unrolling would prevent vectorization
            for (size_t n = 0; n < count; n++) sums[n] += log_mel[frame * bands + first + n];
        }
        for (size_t n = 0; n < count; n++) means[first + n] = (int16_t)((int64_t)sums[n] * factor >> shift);
    }
}

CT_HOT void ct_dsp_quantize_frames(const int16_t *log_mel, uint32_t frames, uint32_t bands, const int16_t *origins,
                                   int32_t gain, int8_t *restrict output) {
    for (size_t frame = 0; frame < frames; frame++, log_mel += bands, output += bands) {
        for (size_t band = 0; band < bands; band++) {
            int16_t quantized = (int16_t)((int16_t)(log_mel[band] - origins[band]) * (int16_t)gain >> 16);
            output[band] = (int8_t)clamp_s32(quantized, INT8_MIN, INT8_MAX);
        }
    }
}
