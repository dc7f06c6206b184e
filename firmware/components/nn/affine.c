// ct_nn_apply_affine_s8, and the portable reference for s3/affine.S.
#include <string.h>

#include "fixed_point.h"
#include "inner_loops.h"

#ifndef CT_VECTOR

enum { HALF_LANES = CT_LANES / 2 };

CT_HOT void ct_nn_apply_affine_column(const ct_affine_settings *settings, const int16_t *factors, const int8_t *first,
                                      const int8_t *second, int8_t *restrict output, uint32_t rows) {
    const ct_affine_settings affine = *settings;
    int16_t by_lane[CT_AFFINE_FACTOR_COUNT][CT_LANES];
    for (int lane = 0; lane < CT_LANES; lane += HALF_LANES) {
        for (int factor = 0; factor < CT_AFFINE_FACTOR_COUNT; factor++, factors += HALF_LANES) {
            memcpy(&by_lane[factor][lane], factors, HALF_LANES * sizeof *factors);
        }
    }
    for (; rows > 0; rows--, first += affine.lanes, second += affine.lanes, output += affine.lanes) {
#pragma GCC unroll 1  // unrolling would prevent vectorization
        for (int lane = 0; lane < CT_LANES; lane++) {
            const int16_t a = first[lane], b = second[lane];
            const int32_t lower = a * by_lane[0][lane] + b * by_lane[1][lane] + INT8_MIN * by_lane[2][lane];
            const int32_t upper = a * by_lane[3][lane] + b * by_lane[4][lane] + INT8_MIN * by_lane[5][lane];
            output[lane] = clamp_to_s8(((lower >> 16) + upper) >> (affine.shift - 16), 0, affine.low, affine.high);
        }
    }
}

#endif

void ct_nn_apply_affine_s8(const ct_affine_settings *settings, const int8_t *first, const int8_t *second,
                           int8_t *output) {
    for (uint32_t lane = 0; lane < settings->lanes; lane += CT_LANES) {
        const uint32_t rows = (settings->count - lane + settings->lanes - 1) / settings->lanes;
        ct_nn_apply_affine_column(settings, settings->factors + lane * CT_AFFINE_FACTOR_COUNT, first + lane,
                                  second + lane, output + lane, rows);
    }
}
