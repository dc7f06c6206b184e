#include "fixed_point.h"
#include "inner_loops.h"

static uint32_t count_rows(uint32_t count) { return (count + CT_LANES - 1) / CT_LANES; }

static uint32_t count_block_rows(uint32_t remaining) {
    return count_rows(remaining < CT_ELEMENTWISE_BLOCK ? remaining : CT_ELEMENTWISE_BLOCK);
}

void ct_nn_apply_lookup_s8(const ct_lookup_settings *settings, const int8_t *input, int8_t *output) {
    ct_nn_look_up_rows(settings->table, input, output, count_rows(settings->count));
}

void ct_nn_add_s8(const ct_add_settings *settings, const int8_t *first, const int8_t *second, int8_t *output,
                  void *scratch) {
    for (uint32_t offset = 0; offset < settings->count; offset += CT_ELEMENTWISE_BLOCK) {
        const uint32_t rows = count_block_rows(settings->count - offset);
        ct_nn_add_rows(settings, first + offset, second + offset, scratch, rows);
        ct_nn_requantize(&settings->requantization, scratch, output + offset, rows);
    }
}

void ct_nn_multiply_s8(const ct_multiply_settings *settings, const int8_t *first, const int8_t *second, int8_t *output,
                       void *scratch) {
    for (uint32_t offset = 0; offset < settings->count; offset += CT_ELEMENTWISE_BLOCK) {
        const uint32_t rows = count_block_rows(settings->count - offset);
        ct_nn_multiply_rows(settings, first + offset, second + offset, scratch, rows);
        ct_nn_requantize(&settings->requantization, scratch, output + offset, rows);
    }
}

void ct_nn_select_min_max_s8(const ct_select_settings *settings, const int8_t *first, const int8_t *second,
                             int8_t *output) {
    const ct_select_settings select = *settings;
    for (uint32_t index = 0; index < select.count; index++) {
        output[index] =
            (int8_t)(select.is_maximum ? max_s32(first[index], second[index]) : min_s32(first[index], second[index]));
    }
}
