// The int8 kernels of the compiled runtime. Each matches TFLM's reference kernels byte for byte.
//
// The kernels have no notion of shape: toolchain/compiler converts strides, dilation and padding to tables of byte
// offsets, and folds input zero points into the biases. Unless a function states otherwise:
//   - Every buffer and table is 16-byte aligned. Input, output and scratch do not overlap.
//   - It may write past its output up to the next multiple of 16 bytes.
//   - It may read CT_OVER_READ_BYTES past each input. Those bytes do not affect the result.
//   - It is reentrant, allocates nothing and does not validate its settings.
// The assembly reads these structs by the offsets in s3/struct_offsets.h.
#pragma once

#include <stdint.h>

enum {
    CT_LANES = 16,  // int8 values in a vector
    CT_OVER_READ_BYTES = 32,
    CT_MAX_DOT_TAPS = 6,
};

// A strided copy of `run_count` runs, each of `count` units.
typedef struct ct_copy_settings {
    uint32_t unit;  // 1, 2, 4, 8 or 16 bytes
    uint32_t count;
    int32_t input_stride;  // bytes between consecutive units; may be zero or negative
    int32_t output_stride;
    uint32_t run_count;     // at least 1 for ct_nn_copy_runs
    const int32_t *starts;  // [run_count][2]: input byte offset, output byte offset
} ct_copy_settings;

// Converts rows of int32 sums to int8: (sum + bias) * multiplier / 2^31 * 2^shift + zero_point, clamped to
// [low, high]. It rounds twice, as TFLM does: half up after the multiplication, half away from zero after the shift.
typedef struct ct_requantization {
    uint32_t lanes;                 // sums per row; a multiple of CT_LANES
    const int16_t *packed;          // the members below in the vector unit's layout; see s3/requantize.S
    uint32_t packed_shift;          // 0 to 7: fraction bits of `packed` beyond 48
    uint32_t has_negative_outputs;  // 1 if low < zero_point, so that the rounding of negative values matters
    const int32_t *bias;            // [lanes]
    const int32_t *multiplier;      // [lanes], Q0.31
    const int8_t *shift;            // [lanes], -31 to 30; positive is left
    int32_t zero_point;
    int32_t low;
    int32_t high;
    uint32_t outlier_count;   // lanes that `packed` cannot express; the ESP32-S3 computes them in scalar code
    const int32_t *outliers;  // [outlier_count] lane indices
} ct_requantization;

// The operation that a pass applies to the 16 input bytes at each of its taps.
enum {
    CT_MIX,        // each byte times 16 weights, into 16 lanes; weights are [tap][byte][lane]
    CT_DOT,        // the same sums, one lane at a time for all `width` lanes; weights are [lane][tap][byte]
    CT_DEPTHWISE,  // each byte times one weight, into its own lane; weights are [tap][lane]
    CT_MAXIMUM,    // the clamped maximum of each lane; the weights are 16 lower bounds, then 16 upper bounds
};

// The int32 fields of a pass. For CT_MIX and CT_DEPTHWISE the ESP32-S3 accumulates a pass in 20 bits, so the
// magnitudes of one lane's weights must sum to less than 4,096. Longer sums are split into several passes.
enum {
    CT_PASS_LANE,         // the first lane that the pass writes
    CT_PASS_ACCUMULATES,  // 1 to add to an earlier pass's sums, 0 to overwrite them
    CT_PASS_TAPS,         // at least 1; in CT_DOT, at most CT_MAX_DOT_TAPS
    CT_PASS_OFFSET,       // bytes from a pixel's origin to the first tap
    CT_PASS_STEPS,        // index into `steps`
    CT_PASS_WEIGHTS,      // index into `weights`
    CT_PASS_FIELD_COUNT,
};

// The input windows of one tile. Every pass visits every pixel, and results are laid out as [pixel][lane].
typedef struct ct_tile_windows {
    uint32_t aligned;       // 1 if every tap address is 16-byte aligned
    uint32_t lanes;         // results per pixel, padding included
    uint32_t width;         // lanes in use
    const int32_t *pixels;  // byte offsets from the tile's input, at least one, terminated by -1
    uint32_t pass_count;
    const int32_t *passes;  // [pass_count][CT_PASS_FIELD_COUNT]
    const int32_t *steps;   // bytes from each tap to the next, followed by one padding element
    const int8_t *weights;  // followed by CT_OVER_READ_BYTES of padding
    // 3, 5 or 7 if every CT_DEPTHWISE pass is a regular grid with that many taps per row and none accumulates, which
    // lets the ESP32-S3 keep both steps in registers. Otherwise 0.
    uint32_t row_taps;
} ct_tile_windows;

// A convolution, fully connected layer, pool or reduction, computed one output tile at a time.
typedef struct ct_conv_settings {
    uint32_t kind;  // CT_MIX, CT_DOT, CT_DEPTHWISE or CT_MAXIMUM
    uint32_t tile_count;
    const int32_t *tiles;  // [tile_count][2]: input byte offset, output byte offset
    ct_tile_windows windows;
    uint32_t planes;      // the window size of a fused max pool, or 1; pixels are laid out as [plane][pixel]
    uint32_t plane_sums;  // sums per plane; a multiple of 4 if planes > 1
    uint32_t rows;        // rows of `requantization.lanes` sums that cover one plane
    ct_requantization requantization;  // unused by CT_MAXIMUM, as are `planes`, `plane_sums` and `rows`
    uint32_t staging;                  // int32 index in the scratch of the staging buffer that `scatter` reads
    ct_copy_settings scatter;          // run_count is 0 if tiles are written directly to the output
} ct_conv_settings;

typedef struct ct_lookup_settings {
    uint32_t count;
    const int32_t *table;  // [256] int8 results widened to int32, indexed by the input as uint8_t
} ct_lookup_settings;

enum { CT_ELEMENTWISE_BLOCK = 512 };  // int32 sums in the scratch of ct_nn_add_s8 and ct_nn_multiply_s8

typedef struct ct_add_settings {
    uint32_t count;
    const int32_t *first_terms;  // [256] addends, indexed by the input as uint8_t
    const int32_t *second_terms;
    ct_requantization requantization;  // with CT_LANES lanes
} ct_add_settings;

typedef struct ct_multiply_settings {
    uint32_t count;
    int32_t first_zero_point;
    int32_t second_zero_point;
    ct_requantization requantization;  // with CT_LANES lanes
} ct_multiply_settings;

enum { CT_AFFINE_FACTOR_COUNT = 6 };

// The 32-bit factors f, s and k of ct_nn_apply_affine_s8, which repeat every `lanes` values.
typedef struct ct_affine_settings {
    uint32_t count;
    uint32_t lanes;  // a multiple of CT_LANES, less than count + CT_LANES
    uint32_t shift;  // 16 to 30
    int32_t low;
    int32_t high;
    const int16_t *factors;  // [lanes / 8][6][8]: the signed low halves of f, s and k, then the high halves
} ct_affine_settings;

typedef struct ct_select_settings {
    uint32_t count;
    uint32_t is_maximum;  // 1 for the maximum, 0 for the minimum
} ct_select_settings;

typedef struct ct_softmax_settings {
    uint32_t rows;
    uint32_t depth;               // classes per row, 1 to 511
    const int32_t *exponentials;  // [256] Q0.31, indexed by the row's maximum minus the input
} ct_softmax_settings;

// Copies strided runs. Each address must be a multiple of `unit`. Reads and writes only the units themselves.
void ct_nn_copy_runs(const ct_copy_settings *settings, const int8_t *input, int8_t *output);

// Accumulates each tile's windows, takes the maximum over its planes, requantizes and stores the result.
// `input` is already padded. Tile offsets need no alignment, except output offsets when there is no `scatter`.
// `scratch` holds a tile's int32 sums (two words each for CT_DOT) in its first `staging` words, then the staged
// tile in whole vectors. Without `scatter` it holds only the sums, rounded up to whole rows of CT_LANES.
void ct_nn_conv_s8(const ct_conv_settings *settings, const int8_t *input, int8_t *output, void *scratch);

// output[i] = table[(uint8_t)input[i]], for `count` values.
void ct_nn_apply_lookup_s8(const ct_lookup_settings *settings, const int8_t *input, int8_t *output);

// Requantizes first_terms[(uint8_t)first[i]] + second_terms[(uint8_t)second[i]], for `count` values. Each sum must
// fit int32. `scratch` holds min(count rounded up to CT_LANES, CT_ELEMENTWISE_BLOCK) int32 values.
void ct_nn_add_s8(const ct_add_settings *settings, const int8_t *first, const int8_t *second, int8_t *output,
                  void *scratch);

// Requantizes (first[i] - first_zero_point) * (second[i] - second_zero_point), for `count` values. The zero points
// are in the int8 range. `scratch` is as for ct_nn_add_s8.
void ct_nn_multiply_s8(const ct_multiply_settings *settings, const int8_t *first, const int8_t *second, int8_t *output,
                       void *scratch);

// output[i] = (first[i] * f + second[i] * s - 128 * k) >> shift, rounded down and clamped to [low, high], for
// `count` values. `first` and `second` may be the same buffer.
void ct_nn_apply_affine_s8(const ct_affine_settings *settings, const int8_t *first, const int8_t *second,
                           int8_t *output);

// Writes the elementwise maximum or minimum of `count` values. Needs no alignment, and stays within `count`.
void ct_nn_select_min_max_s8(const ct_select_settings *settings, const int8_t *first, const int8_t *second,
                             int8_t *output);

// Applies softmax to each row of a [rows][depth] input. The output has scale 1/256 and zero point -128, and rounds
// half away from zero. Needs no alignment, and stays within rows * depth.
void ct_nn_apply_softmax_s8(const ct_softmax_settings *settings, const int8_t *input, int8_t *output);
