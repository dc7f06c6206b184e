// The portable reference for s3/accumulate.S and s3/dot.S, written so that host compilers vectorize the inner loops.
#include <string.h>

#include "inner_loops.h"

#ifndef CT_VECTOR

#define INLINE \
    static inline __attribute__((always_inline))  // compiles the body for each of the caller's CT_HOT targets

// Accumulates one tap of one pixel. To stay in 16-bit lanes, each sum is held both modulo 2^16 (`low`) and divided
// by 16 (`coarse`); together they determine its exact value.
INLINE void accumulate_mix_tap(const int8_t *tap, const int16_t *weights, int32_t *restrict sums) {
    int16_t values[CT_LANES], coarse[CT_LANES] = {0};
    uint16_t low[CT_LANES] = {0};
#pragma GCC unroll 1  // unrolling would prevent vectorization
    for (int byte = 0; byte < CT_LANES; byte++) {
        values[byte] = tap[byte];
    }
#pragma GCC unroll 16
    for (int byte = 0; byte < CT_LANES; byte++, weights += CT_LANES) {
#pragma GCC unroll 1
        for (int lane = 0; lane < CT_LANES; lane++) {
            const int16_t product = (int16_t)(values[byte] * weights[lane]);
            low[lane] = (uint16_t)(low[lane] + product);
            coarse[lane] = (int16_t)(coarse[lane] + (product >> 4));
        }
    }
#pragma GCC unroll 1
    for (int lane = 0; lane < CT_LANES; lane++) {
        sums[lane] += 16 * coarse[lane] + (uint16_t)(low[lane] - 16 * coarse[lane]);
    }
}

CT_HOT void ct_nn_accumulate_mix(const ct_tile_windows *windows, const int8_t *input, int32_t *restrict sums) {
    const int32_t *pass = windows->passes;
    for (uint32_t index = 0; index < windows->pass_count; index++, pass += CT_PASS_FIELD_COUNT) {
        const int8_t *tap = input + pass[CT_PASS_OFFSET], *weights = windows->weights + pass[CT_PASS_WEIGHTS];
        const int32_t *steps = windows->steps + pass[CT_PASS_STEPS];
        for (int32_t step = 0; step < pass[CT_PASS_TAPS]; tap += steps[step++], weights += CT_LANES * CT_LANES) {
            int16_t widened_weights[CT_LANES * CT_LANES];
            for (int index = 0; index < CT_LANES * CT_LANES; index++) {
                widened_weights[index] = weights[index];
            }
            int32_t *result = sums + pass[CT_PASS_LANE];
            for (const int32_t *pixel = windows->pixels; *pixel >= 0; pixel++, result += windows->lanes) {
                if (step == 0 && !pass[CT_PASS_ACCUMULATES]) {
                    memset(result, 0, CT_LANES * sizeof *result);
                }
                accumulate_mix_tap(tap + *pixel, widened_weights, result);
            }
        }
    }
}

CT_HOT void ct_nn_accumulate_dot(const ct_tile_windows *windows, const int8_t *input, int32_t *sums) {
    const int32_t *pass = windows->passes;
    for (uint32_t index = 0; index < windows->pass_count; index++, pass += CT_PASS_FIELD_COUNT) {
        const int32_t *steps = windows->steps + pass[CT_PASS_STEPS];
        const int32_t count = pass[CT_PASS_TAPS] * CT_LANES;
        for (uint32_t pixel = 0; windows->pixels[pixel] >= 0; pixel++) {
            const int8_t *tap = input + windows->pixels[pixel] + pass[CT_PASS_OFFSET];
            int16_t cached_inputs[CT_MAX_DOT_TAPS * CT_LANES];
            for (int32_t step = 0; step < pass[CT_PASS_TAPS]; tap += steps[step++]) {
                for (int byte = 0; byte < CT_LANES; byte++) {
                    cached_inputs[step * CT_LANES + byte] = tap[byte];
                }
            }
            const int8_t *weights = windows->weights + pass[CT_PASS_WEIGHTS];
            int32_t *result = sums + 2 * pixel * windows->lanes;
            for (uint32_t lane = 0; lane < windows->width; lane++, weights += count, result += 2) {
                int32_t sum = pass[CT_PASS_ACCUMULATES] ? *result : 0;
                for (int32_t index = 0; index < count; index++) {
                    sum += cached_inputs[index] * weights[index];
                }
                *result = sum;
            }
        }
    }
}

CT_HOT void ct_nn_accumulate_depthwise(const ct_tile_windows *windows, const int8_t *input, int32_t *sums) {
    const int32_t *pass = windows->passes;
    for (uint32_t index = 0; index < windows->pass_count; index++, pass += CT_PASS_FIELD_COUNT) {
        const int32_t *steps = windows->steps + pass[CT_PASS_STEPS];
        for (uint32_t pixel = 0; windows->pixels[pixel] >= 0; pixel++) {
            const int8_t *tap = input + windows->pixels[pixel] + pass[CT_PASS_OFFSET];
            const int8_t *weights = windows->weights + pass[CT_PASS_WEIGHTS];
            int32_t *result = sums + pixel * windows->lanes + pass[CT_PASS_LANE];
            int32_t accumulators[CT_LANES] = {0};
            if (pass[CT_PASS_ACCUMULATES]) {
                memcpy(accumulators, result, sizeof accumulators);
            }
            for (int32_t step = 0; step < pass[CT_PASS_TAPS]; tap += steps[step++], weights += CT_LANES) {
#pragma GCC unroll 1
                for (int lane = 0; lane < CT_LANES; lane++) {
                    accumulators[lane] += (int16_t)(tap[lane] * weights[lane]);
                }
            }
            memcpy(result, accumulators, sizeof accumulators);
        }
    }
}

CT_HOT void ct_nn_max_pool_s8(const ct_tile_windows *windows, const int8_t *input, int8_t *output) {
    const int32_t *pass = windows->passes;
    for (uint32_t index = 0; index < windows->pass_count; index++, pass += CT_PASS_FIELD_COUNT) {
        const int32_t *steps = windows->steps + pass[CT_PASS_STEPS];
        const int8_t *low = windows->weights + pass[CT_PASS_WEIGHTS];
        const int8_t *high = low + CT_LANES;
        for (uint32_t pixel = 0; windows->pixels[pixel] >= 0; pixel++) {
            const int8_t *tap = input + windows->pixels[pixel] + pass[CT_PASS_OFFSET];
            int8_t maxima[CT_LANES];
            memcpy(maxima, low, sizeof maxima);
            for (int32_t step = 0; step < pass[CT_PASS_TAPS]; tap += steps[step++]) {
                for (int lane = 0; lane < CT_LANES; lane++) {
                    maxima[lane] = tap[lane] > maxima[lane] ? tap[lane] : maxima[lane];
                }
            }
            for (int lane = 0; lane < CT_LANES; lane++) {
                maxima[lane] = high[lane] < maxima[lane] ? high[lane] : maxima[lane];
            }
            memcpy(output + pixel * windows->lanes + pass[CT_PASS_LANE], maxima, sizeof maxima);
        }
    }
}

#endif
