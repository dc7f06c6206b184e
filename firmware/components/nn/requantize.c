// Converts int32 sums to int8: the portable reference for s3/requantize.S, and the scalar path for outlier lanes.
#include <stddef.h>

#include "fixed_point.h"
#include "inner_loops.h"

static inline int32_t requantize_sum(const ct_requantization *requantization, size_t lane, int32_t shift, int32_t sum) {
    return apply_multiplier((int32_t)((uint32_t)sum + (uint32_t)requantization->bias[lane]),
                            requantization->multiplier[lane], shift);
}

#ifdef CT_VECTOR

void ct_nn_requantize_packed(const ct_requantization *requantization, const int32_t *sums, int8_t *output,
                             uint32_t rows);

void ct_nn_requantize(const ct_requantization *requantization, const int32_t *sums, int8_t *output, uint32_t rows) {
    ct_nn_requantize_packed(requantization, sums, output, rows);
    for (uint32_t index = 0; index < requantization->outlier_count; index++) {
        const size_t lane = (size_t)requantization->outliers[index];
        for (size_t index = lane; index < rows * requantization->lanes; index += requantization->lanes) {
            const int32_t value = requantize_sum(requantization, lane, requantization->shift[lane], sums[index]);
            output[index] = clamp_to_s8(value, requantization->zero_point, requantization->low, requantization->high);
        }
    }
}

#else

CT_HOT void ct_nn_requantize(const ct_requantization *requantization, const int32_t *sums, int8_t *restrict output,
                             uint32_t rows) {
    for (size_t first_lane = 0; first_lane < requantization->lanes; first_lane += CT_LANES) {
        // With no int8 operand in the main loop, the compiler uses its widest vectors.
        int32_t shifts[CT_LANES], values[CT_LANES];
        for (size_t lane = 0; lane < CT_LANES; lane++) {
            shifts[lane] = requantization->shift[first_lane + lane];
        }
        for (size_t index = first_lane; index < rows * requantization->lanes; index += requantization->lanes) {
#pragma GCC unroll 1  // unrolling would prevent vectorization
            for (size_t lane = 0; lane < CT_LANES; lane++) {
                values[lane] = requantize_sum(requantization, first_lane + lane, shifts[lane], sums[index + lane]);
            }
#pragma GCC unroll 1
            for (size_t lane = 0; lane < CT_LANES; lane++) {
                output[index + lane] =
                    clamp_to_s8(values[lane], requantization->zero_point, requantization->low, requantization->high);
            }
        }
    }
}

CT_HOT void ct_nn_max_pool_s32(int32_t *sums, uint32_t plane_sums, uint32_t planes) {
    for (const int32_t *plane = sums + plane_sums; planes > 1; planes--, plane += plane_sums) {
        for (uint32_t index = 0; index < plane_sums; index++) {
            sums[index] = max_s32(sums[index], plane[index]);
        }
    }
}

void ct_nn_narrow_sums(int32_t *sums, uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
        sums[index] = sums[2 * index];
    }
}

#endif
