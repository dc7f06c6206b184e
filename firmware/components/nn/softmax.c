#include "fixed_point.h"
#include "kernels.h"

enum { SUM_INTEGER_BITS = 12 };

// Returns 1 / (1 + x) for x from 0 to 1, both Q0.31. Three Newton-Raphson iterations in Q2.29 start from
// 48/17 - 32/17 * half_denominator.
static int32_t compute_reciprocal(int32_t x) {
    const int32_t half_denominator = (int32_t)(((uint32_t)x >> 1) + (1u << 30));
    int32_t estimate = 1515870810 + multiply_q31(half_denominator, -1010580540);
    for (int step = 0; step < 3; step++) {
        const int32_t error = (1 << 29) - multiply_q31(half_denominator, estimate);
        estimate += 4 * multiply_q31(estimate, error);
    }
    return estimate >= (1 << 30) ? INT32_MAX : 2 * estimate;
}

static void compute_softmax_row(const int32_t *exponentials, uint32_t depth, const int8_t *input, int8_t *output) {
    int32_t max_input = INT8_MIN;
    for (uint32_t index = 0; index < depth; index++) {
        max_input = max_s32(max_input, input[index]);
    }
    uint32_t sum = 0;
    for (uint32_t index = 0; index < depth; index++) {
        sum += (uint32_t)shift_right_rounded(exponentials[max_input - input[index]], SUM_INTEGER_BITS);
    }
    const int32_t headroom = __builtin_clz(sum);
    const int32_t scale = compute_reciprocal((int32_t)((sum << headroom) - (1u << 31)));
    const int32_t bits = SUM_INTEGER_BITS - headroom + 31 - 8;
    for (uint32_t index = 0; index < depth; index++) {
        const int32_t probability =
            shift_right_rounded(multiply_q31(scale, exponentials[max_input - input[index]]), bits);
        output[index] = clamp_to_s8(probability, INT8_MIN, INT8_MIN, INT8_MAX);
    }
}

void ct_nn_apply_softmax_s8(const ct_softmax_settings *settings, const int8_t *input, int8_t *output) {
    for (uint32_t row = 0; row < settings->rows; row++) {
        compute_softmax_row(settings->exponentials, settings->depth, input + row * settings->depth,
                            output + row * settings->depth);
    }
}
