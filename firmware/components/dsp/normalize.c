#include "normalize.h"

#include <string.h>

#include "kernels.h"

void ct_dsp_normalize_block(const ct_normalization *settings, const ct_block *block, int16_t *origins, int8_t *output) {
    const uint32_t frames = block->frames, bands = block->bands, newer_count = block->oldest_frame,
                   older_count = frames - newer_count;

    if (settings->band_means) {
        const uint32_t valid_frames = frames - block->leading_padding - block->trailing_padding;
        const uint32_t shift = 45 - (uint32_t)__builtin_clz(valid_frames);  // gives `reciprocal` 14 significant bits
        const int32_t reciprocal = (int32_t)(((1u << shift) + valid_frames / 2) / valid_frames);
        CT_DSP(ct_dsp_compute_band_means)(block->log_mel, frames, bands, reciprocal, shift, origins);
    } else {
        memset(origins, 0, bands * sizeof *origins);
    }
    for (uint32_t band = 0; band < bands; band++) origins[band] = (int16_t)(origins[band] + settings->origin);

    __typeof__(ct_dsp_quantize_frames) *quantize_frames =
        bands >= 8 ? CT_DSP(ct_dsp_quantize_frames) : ct_dsp_quantize_frames;
    quantize_frames(block->log_mel + newer_count * bands, older_count, bands, origins, settings->gain, output);
    quantize_frames(block->log_mel, newer_count, bands, origins, settings->gain, output + older_count * bands);
    memset(output, 0, block->leading_padding * bands);
    memset(output + (frames - block->trailing_padding) * bands, 0, block->trailing_padding * bands);
}
