// The portable reference for s3/fft.S, written with the vector extensions of GCC and Clang.
#include <stddef.h>
#include <string.h>

#include "kernels.h"

#if !CT_VECTOR

#define INLINE static inline __attribute__((always_inline))

enum { LANES = 8 };  // int16 values in a vector

// Four complex int16 values, with the real part in the low half of each word, and other views of the same bytes.
typedef uint32_t vector __attribute__((vector_size(16)));
typedef int32_t vector_s32 __attribute__((vector_size(16)));
typedef uint16_t vector_u16 __attribute__((vector_size(16)));
typedef int16_t vector_s16 __attribute__((vector_size(16)));

typedef struct {
    vector y0, y1, y2, y3;
} butterfly;

INLINE vector load_vector(const int16_t *address) {
    vector value;
    memcpy(&value, address, sizeof value);
    return value;
}

INLINE void store_vector(int16_t *address, vector value) { memcpy(address, &value, sizeof value); }

INLINE vector add_complex(vector a, vector b) { return (vector)((vector_u16)a + (vector_u16)b); }

INLINE vector subtract_complex(vector a, vector b) { return (vector)((vector_u16)a - (vector_u16)b); }

INLINE vector halve_complex(vector a) { return (vector)((vector_s16)a >> 1); }

INLINE vector conjugate_complex(vector a) { return (a ^ 0xFFFF0000) + 0x10000; }

INLINE vector get_real_part(vector a) { return (vector)((vector_s32)(a << 16) >> 16); }

INLINE vector get_imaginary_part(vector a) { return (vector)((vector_s32)a >> 16); }

// Returns the complex product, with each component shifted right by 15.
INLINE vector multiply_complex(vector a, vector b) {
    const vector re = get_real_part(a) * get_real_part(b) - get_imaginary_part(a) * get_imaginary_part(b);
    const vector im = get_real_part(a) * get_imaginary_part(b) + get_imaginary_part(a) * get_real_part(b);
    return (re << 1 >> 16) | (im << 1 & 0xFFFF0000);
}

INLINE butterfly compute_radix4_butterfly(vector a, vector b, vector c, vector d) {
    const vector even_sum = add_complex(a, c), even_difference = subtract_complex(a, c), odd_sum = add_complex(b, d),
                 odd_difference = subtract_complex(b, d);
    const vector rotated = odd_difference >> 16 | -odd_difference << 16;
    return (butterfly){add_complex(even_sum, odd_sum), add_complex(even_difference, rotated),
                       subtract_complex(even_sum, odd_sum), subtract_complex(even_difference, rotated)};
}

INLINE vector interleave_low(vector a, vector b) { return (vector){a[0], b[0], a[1], b[1]}; }

INLINE vector interleave_high(vector a, vector b) { return (vector){a[2], b[2], a[3], b[3]}; }

INLINE void run_radix2_pass(const int16_t *input, const int16_t *twiddles, size_t points, int16_t *output) {
    for (size_t n = 0; n < points / 8; n++, input += LANES, twiddles += LANES, output += 2 * LANES) {
        const vector a = load_vector(input), b = load_vector(input + points);
        store_vector(output, halve_complex(add_complex(a, b)));
        store_vector(output + LANES, multiply_complex(subtract_complex(a, b), load_vector(twiddles)));
    }
}

INLINE void run_radix4_pass(const int16_t *input, const int16_t *twiddles, size_t points, int16_t *output) {
    const size_t quarter = points / 2;
    for (size_t n = 0; n < points / 16; n++, input += LANES, twiddles += 3 * LANES, output += 4 * LANES) {
        const butterfly result =
            compute_radix4_butterfly(load_vector(input), load_vector(input + quarter), load_vector(input + 2 * quarter),
                                     load_vector(input + 3 * quarter));
        store_vector(output, halve_complex(result.y0));
        store_vector(output + LANES, multiply_complex(result.y2, load_vector(twiddles)));
        store_vector(output + 2 * LANES, multiply_complex(result.y1, load_vector(twiddles + LANES)));
        store_vector(output + 3 * LANES, multiply_complex(result.y3, load_vector(twiddles + 2 * LANES)));
    }
}

INLINE void run_final_pass(const int16_t *input, const uint16_t *order, size_t points, int16_t *output) {
    const size_t quarter = points / 2;
    for (size_t n = 0; n < points / 16; n++, output += LANES) {
        // Transposes four vectors, taken in bit-reversed order.
        const int16_t *first = input + order[n] / sizeof *input;
        const vector a = load_vector(first), b = load_vector(first + quarter), c = load_vector(first + 2 * quarter),
                     d = load_vector(first + 3 * quarter);
        const vector low_ab = interleave_low(a, b), low_cd = interleave_low(c, d), high_ab = interleave_high(a, b),
                     high_cd = interleave_high(c, d);
        const butterfly result =
            compute_radix4_butterfly(interleave_low(low_ab, low_cd), interleave_high(low_ab, low_cd),
                                     interleave_low(high_ab, high_cd), interleave_high(high_ab, high_cd));
        store_vector(output, result.y0);
        store_vector(output + quarter, result.y1);
        store_vector(output + 2 * quarter, result.y2);
        store_vector(output + 3 * quarter, result.y3);
    }
}

CT_HOT int16_t *ct_dsp_compute_fft(int16_t *data, int16_t *scratch, const int16_t *twiddles, const uint16_t *order,
                                   uint32_t points) {
    for (uint32_t length = points; length > 4;) {
        const uint32_t radix = __builtin_clz(length) % 2 ? 4 : 2;
        if (radix == 4) {
            run_radix4_pass(data, twiddles, points, scratch);
        } else {
            run_radix2_pass(data, twiddles, points, scratch);
        }
        twiddles += 2 * (points - points / radix);
        length /= radix;
        int16_t *written = scratch;
        scratch = data;
        data = written;
    }
    run_final_pass(data, order, points, scratch);
    return scratch;
}

CT_HOT void ct_dsp_split_real_spectrum(const int16_t *z, const int16_t *mirror, const int16_t *factors, uint32_t bins,
                                       int16_t *output) {
    for (size_t n = 0; n < bins / 4; n++, z += LANES, mirror -= LANES, factors += 2 * LANES, output += LANES) {
        const vector ascending = load_vector(mirror - (LANES - 2)),
                     reversed = {ascending[3], ascending[2], ascending[1], ascending[0]};
        store_vector(output, add_complex(multiply_complex(load_vector(z), load_vector(factors)),
                                         multiply_complex(conjugate_complex(reversed), load_vector(factors + LANES))));
    }
}

#endif
