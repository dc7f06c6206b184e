#include "log_mel.h"

#include "kernels.h"

enum {
    PADDING_LENGTH = 16,  // int16 values after each FFT buffer, for the kernels' over-reads
    SATURATION_ENERGY = 1
        << 20  // ct_dsp_compute_preemphasized_energy of one saturated sample at the center of the frame
};

_Static_assert(CT_LOG_MEL_FLOOR == -8504, "LOG_MEL_FLOOR in s3/bands.S must equal CT_LOG_MEL_FLOOR");

static inline uint32_t compute_bit_length(uint32_t nonzero) {
#if CT_VECTOR
    uint32_t zeros;  // Clang expands __builtin_clz to about 30 instructions
    __asm__("nsau %0, %1" : "=r"(zeros) : "r"(nonzero));
    return 32 - zeros;
#else
    return 32 - (uint32_t)__builtin_clz(nonzero);
#endif
}

// Windows the frame and scales it by 2^(15 - shift), to an L2 norm just below 2^14. Returns the shift.
static uint32_t apply_scaled_window(const ct_log_mel *settings, const int16_t *samples, int16_t *output) {
    const uint32_t count = settings->window;
    const int16_t *hann = settings->hann;
    uint32_t energy = settings->preemphasis ? CT_DSP(ct_dsp_compute_preemphasized_energy)(samples, hann, count)
                                            : CT_DSP(ct_dsp_compute_energy)(samples, hann, count);
    // The margin covers rounding errors in the energy estimate and in the FFT.
    uint32_t shift = 6 + (compute_bit_length(energy + energy / 8 + count / 16 + 2) + 1) / 2;
    if (!settings->preemphasis) {
        CT_DSP(ct_dsp_apply_window)(samples, hann, count, shift, output);
    } else if (energy < SATURATION_ENERGY) {
        CT_DSP(ct_dsp_apply_preemphasized_window)(samples, hann, count, shift, output);
    } else {
        shift++;  // saturation may have halved the estimated norm
        CT_DSP(ct_dsp_apply_preemphasized_window_wide)(samples, hann, count, shift, output);
    }
    return shift;
}

uint32_t ct_log_mel_get_scratch_length(const ct_log_mel *settings) { return 2 * (settings->window + PADDING_LENGTH); }

void ct_log_mel_compute_frame(const ct_log_mel *settings, const int16_t *samples, int16_t *scratch, int16_t *log_mel,
                              ct_stage_hook hook) {
    const uint32_t window = settings->window;
    int16_t *const windowed = scratch + window + PADDING_LENGTH;

    const uint32_t shift = apply_scaled_window(settings, samples, windowed);
    if (hook) hook(CT_STAGE_WINDOW, windowed, window * sizeof *windowed);

    // The real samples are transformed as window / 2 complex points.
    const int16_t *points =
        CT_DSP(ct_dsp_compute_fft)(windowed, scratch, settings->twiddles, settings->fft_order, window / 2);
    if (hook) hook(CT_STAGE_FFT, points, window * sizeof *points);

    int16_t *bins = points == scratch ? windowed : scratch;
    const uint32_t first = 2 * settings->first_bin;
    CT_DSP(ct_dsp_split_real_spectrum)(points + first, points + window - first, settings->split_factors,
                                       settings->bin_count, bins);
    if (hook) hook(CT_STAGE_SPECTRUM, bins, 2 * settings->bin_count * sizeof *bins);

    const int32_t full_scale = (31 + 2 * ((int32_t)shift - 15)) * CT_LOG_MEL_UNITS_PER_OCTAVE;
    CT_DSP(ct_dsp_compute_log_mel)(bins, settings->band_table, settings->band_weights, settings->bands, full_scale,
                                   log_mel);
    if (hook) hook(CT_STAGE_LOG_MEL, log_mel, settings->bands * sizeof *log_mel);
}
