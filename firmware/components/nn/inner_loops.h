// The inner loops of the kernels. With CT_VECTOR they are the assembly in s3/, and otherwise the portable C.
// The alignment and over-read rules of kernels.h apply.
#pragma once

#include "kernels.h"

#ifndef CT_HOT
#define CT_HOT  // marks a function that the host build may compile for several instruction sets
#endif

// Each runs all passes of one tile and writes [pixel][lane] results. `input` is the tile's origin, at any alignment.
// ct_nn_accumulate_dot writes two words per sum, as the ESP32-S3 stores its accumulator; the first is the value.
void ct_nn_accumulate_mix(const ct_tile_windows *windows, const int8_t *input, int32_t *sums);
void ct_nn_accumulate_dot(const ct_tile_windows *windows, const int8_t *input, int32_t *sums);
void ct_nn_accumulate_depthwise(const ct_tile_windows *windows, const int8_t *input, int32_t *sums);
void ct_nn_max_pool_s8(const ct_tile_windows *windows, const int8_t *input, int8_t *output);

// Overwrites the first of `planes` planes (at least 2) with their maximum. The ESP32-S3 processes whole rows of
// CT_LANES sums, so it may read and write up to the next such multiple of `plane_sums`.
void ct_nn_max_pool_s32(int32_t *sums, uint32_t plane_sums, uint32_t planes);

// Compacts two-word sums to one word each, in place. `count` is a multiple of CT_LANES.
void ct_nn_narrow_sums(int32_t *sums, uint32_t count);

// Converts [rows][requantization->lanes] sums to int8. `rows` is at least 1.
void ct_nn_requantize(const ct_requantization *requantization, const int32_t *sums, int8_t *output, uint32_t rows);

// Transforms CT_LANES values in each of `rows` rows, which are settings->lanes apart, with those lanes' `factors`.
void ct_nn_apply_affine_column(const ct_affine_settings *settings, const int16_t *factors, const int8_t *first,
                               const int8_t *second, int8_t *output, uint32_t rows);

// Each processes `rows` rows of CT_LANES values.
void ct_nn_look_up_rows(const int32_t *table, const int8_t *input, int8_t *output, uint32_t rows);
void ct_nn_add_rows(const ct_add_settings *settings, const int8_t *first, const int8_t *second, int32_t *sums,
                    uint32_t rows);
void ct_nn_multiply_rows(const ct_multiply_settings *settings, const int8_t *first, const int8_t *second, int32_t *sums,
                         uint32_t rows);
