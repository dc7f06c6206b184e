#include "inner_loops.h"

#ifdef CT_VECTOR
#include "s3/struct_offsets.h"  // verifies the offsets that the assembly uses
#endif

static void accumulate_tile(const ct_conv_settings *settings, const int8_t *input, int32_t *sums) {
    const uint32_t words_per_sum = settings->kind == CT_DOT ? 2 : 1;
    if (settings->kind == CT_MIX) {
        ct_nn_accumulate_mix(&settings->windows, input, sums);
    } else if (settings->kind == CT_DEPTHWISE) {
        ct_nn_accumulate_depthwise(&settings->windows, input, sums);
    } else {
        ct_nn_accumulate_dot(&settings->windows, input, sums);
    }
    // Requantization is monotonic, so pooling the sums first gives the same bytes with less work.
    if (settings->planes > 1) {
        ct_nn_max_pool_s32(sums, words_per_sum * settings->plane_sums, settings->planes);
    }
    if (words_per_sum > 1) {
        ct_nn_narrow_sums(sums, settings->rows * settings->requantization.lanes);
    }
}

void ct_nn_conv_s8(const ct_conv_settings *settings, const int8_t *input, int8_t *output, void *scratch) {
    int32_t *sums = scratch;
    int8_t *staging = (int8_t *)(sums + settings->staging);
    const int32_t *end = settings->tiles + 2 * settings->tile_count;
    for (const int32_t *tile = settings->tiles; tile < end; tile += 2) {
        int8_t *tile_output = settings->scatter.run_count ? staging : output + tile[1];
        if (settings->kind == CT_MAXIMUM) {
            ct_nn_max_pool_s8(&settings->windows, input + tile[0], tile_output);
        } else {
            accumulate_tile(settings, input + tile[0], sums);
            ct_nn_requantize(&settings->requantization, sums, tile_output, settings->rows);
        }
        if (settings->scatter.run_count) {
            ct_nn_copy_runs(&settings->scatter, staging, output + tile[1]);
        }
    }
}
