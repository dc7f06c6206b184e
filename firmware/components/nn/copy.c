// The portable reference for s3/copy.S.
#include <string.h>

#include "kernels.h"

#ifndef CT_VECTOR

static inline void copy_units(const ct_copy_settings *settings, const int8_t *input, int8_t *output, size_t unit) {
    const ct_copy_settings copy = *settings;
    for (uint32_t run = 0; run < copy.run_count; run++) {
        int32_t input_offset = copy.starts[2 * run];
        int32_t output_offset = copy.starts[2 * run + 1];
        for (uint32_t remaining = copy.count; remaining > 0;
             remaining--, input_offset += copy.input_stride, output_offset += copy.output_stride) {
            memcpy(output + output_offset, input + input_offset, unit);
        }
    }
}

// A constant `unit` lets each memcpy compile to one move.
void ct_nn_copy_runs(const ct_copy_settings *settings, const int8_t *input, int8_t *output) {
    switch (settings->unit) {
        case 16:
            copy_units(settings, input, output, 16);
            break;
        case 8:
            copy_units(settings, input, output, 8);
            break;
        case 4:
            copy_units(settings, input, output, 4);
            break;
        case 2:
            copy_units(settings, input, output, 2);
            break;
        default:
            copy_units(settings, input, output, 1);
    }
}

#endif
