// The portable reference for s3/elementwise_rows.S.
#include "inner_loops.h"

#ifndef CT_VECTOR

void ct_nn_look_up_rows(const int32_t *table, const int8_t *input, int8_t *output, uint32_t rows) {
    for (uint32_t index = 0; index < rows * CT_LANES; index++) {
        output[index] = (int8_t)table[(uint8_t)input[index]];
    }
}

void ct_nn_add_rows(const ct_add_settings *settings, const int8_t *first, const int8_t *second, int32_t *restrict sums,
                    uint32_t rows) {
    for (uint32_t index = 0; index < rows * CT_LANES; index++) {
        sums[index] = settings->first_terms[(uint8_t)first[index]] + settings->second_terms[(uint8_t)second[index]];
    }
}

void ct_nn_multiply_rows(const ct_multiply_settings *settings, const int8_t *first, const int8_t *second,
                         int32_t *restrict sums, uint32_t rows) {
    for (uint32_t index = 0; index < rows * CT_LANES; index++) {
        sums[index] = (first[index] - settings->first_zero_point) * (second[index] - settings->second_zero_point);
    }
}

#endif
