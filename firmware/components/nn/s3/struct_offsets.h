// The byte offsets by which the assembly reads the structs of kernels.h. Included from C, it verifies them.
#pragma once

#define COPY_UNIT 0
#define COPY_COUNT 4
#define COPY_INPUT_STRIDE 8
#define COPY_OUTPUT_STRIDE 12
#define COPY_RUN_COUNT 16
#define COPY_STARTS 20

#define REQUANTIZATION_LANES 0
#define REQUANTIZATION_PACKED 4
#define REQUANTIZATION_PACKED_SHIFT 8
#define REQUANTIZATION_HAS_NEGATIVE_OUTPUTS 12

#define AFFINE_LANES 4
#define AFFINE_SHIFT 8
#define AFFINE_LOW 12
#define AFFINE_HIGH 16

#define WINDOWS_ALIGNED 0
#define WINDOWS_LANES 4
#define WINDOWS_WIDTH 8
#define WINDOWS_PIXELS 12
#define WINDOWS_PASS_COUNT 16
#define WINDOWS_PASSES 20
#define WINDOWS_STEPS 24
#define WINDOWS_WEIGHTS 28
#define WINDOWS_ROW_TAPS 32

// The member for each input in ct_add_settings and ct_multiply_settings.
#define BINARY_FIRST_OPERAND 4
#define BINARY_SECOND_OPERAND 8

#define PASS_LANE 0
#define PASS_ACCUMULATES 4
#define PASS_TAPS 8
#define PASS_OFFSET 12
#define PASS_STEPS 16
#define PASS_WEIGHTS 20
#define PASS_BYTES 24

#ifndef __ASSEMBLER__

#include <stddef.h>

#include "kernels.h"

#define ASSERT_OFFSET(type, member, offset) \
    _Static_assert(offsetof(type, member) == offset, #offset " is not the offset of " #type "." #member)
#define ASSERT_PASS_FIELD(index, offset) \
    _Static_assert(index * sizeof(int32_t) == offset, #offset " is not the byte offset of " #index)

ASSERT_OFFSET(ct_copy_settings, unit, COPY_UNIT);
ASSERT_OFFSET(ct_copy_settings, count, COPY_COUNT);
ASSERT_OFFSET(ct_copy_settings, input_stride, COPY_INPUT_STRIDE);
ASSERT_OFFSET(ct_copy_settings, output_stride, COPY_OUTPUT_STRIDE);
ASSERT_OFFSET(ct_copy_settings, run_count, COPY_RUN_COUNT);
ASSERT_OFFSET(ct_copy_settings, starts, COPY_STARTS);
ASSERT_OFFSET(ct_requantization, lanes, REQUANTIZATION_LANES);
ASSERT_OFFSET(ct_requantization, packed, REQUANTIZATION_PACKED);
ASSERT_OFFSET(ct_requantization, packed_shift, REQUANTIZATION_PACKED_SHIFT);
ASSERT_OFFSET(ct_requantization, has_negative_outputs, REQUANTIZATION_HAS_NEGATIVE_OUTPUTS);
ASSERT_OFFSET(ct_affine_settings, lanes, AFFINE_LANES);
ASSERT_OFFSET(ct_affine_settings, shift, AFFINE_SHIFT);
ASSERT_OFFSET(ct_affine_settings, low, AFFINE_LOW);
ASSERT_OFFSET(ct_affine_settings, high, AFFINE_HIGH);
ASSERT_OFFSET(ct_tile_windows, aligned, WINDOWS_ALIGNED);
ASSERT_OFFSET(ct_tile_windows, lanes, WINDOWS_LANES);
ASSERT_OFFSET(ct_tile_windows, width, WINDOWS_WIDTH);
ASSERT_OFFSET(ct_tile_windows, pixels, WINDOWS_PIXELS);
ASSERT_OFFSET(ct_tile_windows, pass_count, WINDOWS_PASS_COUNT);
ASSERT_OFFSET(ct_tile_windows, passes, WINDOWS_PASSES);
ASSERT_OFFSET(ct_tile_windows, steps, WINDOWS_STEPS);
ASSERT_OFFSET(ct_tile_windows, weights, WINDOWS_WEIGHTS);
ASSERT_OFFSET(ct_tile_windows, row_taps, WINDOWS_ROW_TAPS);
ASSERT_OFFSET(ct_add_settings, first_terms, BINARY_FIRST_OPERAND);
ASSERT_OFFSET(ct_add_settings, second_terms, BINARY_SECOND_OPERAND);
ASSERT_OFFSET(ct_multiply_settings, first_zero_point, BINARY_FIRST_OPERAND);
ASSERT_OFFSET(ct_multiply_settings, second_zero_point, BINARY_SECOND_OPERAND);

ASSERT_PASS_FIELD(CT_PASS_LANE, PASS_LANE);
ASSERT_PASS_FIELD(CT_PASS_ACCUMULATES, PASS_ACCUMULATES);
ASSERT_PASS_FIELD(CT_PASS_TAPS, PASS_TAPS);
ASSERT_PASS_FIELD(CT_PASS_OFFSET, PASS_OFFSET);
ASSERT_PASS_FIELD(CT_PASS_STEPS, PASS_STEPS);
ASSERT_PASS_FIELD(CT_PASS_WEIGHTS, PASS_WEIGHTS);
ASSERT_PASS_FIELD(CT_PASS_FIELD_COUNT, PASS_BYTES);

#endif
