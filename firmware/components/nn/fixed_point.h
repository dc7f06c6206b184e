// TFLM's fixed-point arithmetic.
#pragma once

#include <stdint.h>

// Returns a * b / 2^31, rounded half up. At least one operand must be greater than INT32_MIN.
static inline int32_t multiply_q31(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31); }

// Returns value / 2^bits, rounded half away from zero. `bits` is 0 to 31.
static inline int32_t shift_right_rounded(int32_t value, int32_t bits) {
    const int32_t mask = (int32_t)((1u << bits) - 1);
    return (value >> bits) + ((value & mask) > (mask >> 1) + (value < 0));
}

static inline int32_t min_s32(int32_t a, int32_t b) { return a < b ? a : b; }

static inline int32_t max_s32(int32_t a, int32_t b) { return a > b ? a : b; }

// Returns value * multiplier / 2^31 * 2^shift, with TFLM's two roundings.
static inline int32_t apply_multiplier(int32_t value, int32_t multiplier, int32_t shift) {
    return shift_right_rounded(multiply_q31((int32_t)((uint32_t)value << max_s32(shift, 0)), multiplier),
                               max_s32(-shift, 0));
}

// Returns value + zero_point, clamped to [low, high].
static inline int8_t clamp_to_s8(int32_t value, int32_t zero_point, int32_t low, int32_t high) {
    return (int8_t)(min_s32(max_s32(value, low - zero_point), high - zero_point) + zero_point);
}
