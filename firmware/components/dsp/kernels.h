// The front end's inner loops. Each has a portable reference in kernels.c or fft.c, and a vector implementation in s3/
// with the suffix _s3. The two match byte for byte. Unless a function states otherwise, arrays are 16-byte aligned,
// the vector implementation may read up to 32 bytes past an input, and right shifts round down.
// No sum overflows while a frame's L2 norm is below 2^14, which ct_log_mel_compute_frame guarantees.
#pragma once

#include <stdint.h>

// Selects the implementation of `kernel` for this build.
#if CT_VECTOR
#define CT_DSP(kernel) kernel##_s3
#else
#define CT_DSP(kernel) kernel
#endif

#ifndef CT_HOT
#define CT_HOT  // marks a function that the host build may compile for several instruction sets
#endif

#define CT_DSP_DECLARE_KERNEL(result, kernel, parameters) \
    result kernel parameters;                             \
    result kernel##_s3 parameters

// Copies `count` samples between non-overlapping arrays, at any alignment. On the ESP32-S3, memcpy falls back to
// single bytes when the hop is odd.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_copy_samples, (int16_t *destination, const int16_t *source, uint32_t count));

// Returns the sum of (samples * hann >> 16)^2, shifted right by 8. `hann` is Q15. Here and in the next four
// functions, `count` is a multiple of 16.
CT_DSP_DECLARE_KERNEL(uint32_t, ct_dsp_compute_energy, (const int16_t *samples, const int16_t *hann, uint32_t count));
// As ct_dsp_compute_energy, for the saturated differences samples[n] - samples[n - 1]. hann[0] must be 0.
CT_DSP_DECLARE_KERNEL(uint32_t, ct_dsp_compute_preemphasized_energy,
                      (const int16_t *samples, const int16_t *hann, uint32_t count));

// output = samples * hann >> shift. `shift` must make the result fit int16.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_apply_window,
                      (const int16_t *samples, const int16_t *hann, uint32_t count, uint32_t shift, int16_t *output));
// As ct_dsp_apply_window, for the saturated differences samples[n] - samples[n - 1]. hann[0] must be 0.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_apply_preemphasized_window,
                      (const int16_t *samples, const int16_t *hann, uint32_t count, uint32_t shift, int16_t *output));
// As ct_dsp_apply_preemphasized_window, for loud frames: it scales both samples before subtracting, so the difference
// does not saturate. `shift` is at least 16.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_apply_preemphasized_window_wide,
                      (const int16_t *samples, const int16_t *hann, uint32_t count, uint32_t shift, int16_t *output));

// Computes the FFT of `points` complex values (a power of two, at least 32), four per vector. Overwrites `data` and
// `scratch`, and returns whichever holds the result. Each pass except the final one reads equally spaced vectors,
// halves its results and writes them contiguously. The first pass has radix 2 if `points` is not a power of 4; the
// others have radix 4. `twiddles` are Q14: one vector per radix-2 butterfly, and three (for outputs 2, 1, 3) per
// radix-4 butterfly. The final pass is an unscaled four-point DFT within each vector, and `order` holds the
// bit-reversed byte offsets of its inputs.
CT_DSP_DECLARE_KERNEL(int16_t *, ct_dsp_compute_fft,
                      (int16_t *data, int16_t *scratch, const int16_t *twiddles, const uint16_t *order,
                       uint32_t points));

// output[k] = (a[k] * z[k] >> 15) + (b[k] * conj(mirror[-k]) >> 15), for `bins` complex values, a multiple of 8.
// `factors` alternates four values of a with four of b. The vector implementation also reads up to 32 bytes below
// the lowest `mirror` value.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_split_real_spectrum,
                      (const int16_t *z, const int16_t *mirror, const int16_t *factors, uint32_t bins,
                       int16_t *output));

// Writes `bands` log-mel values, at any alignment. A band's power is 1 plus the sum of (v * weight >> 15) * v over
// the real and imaginary parts v of its bins. Its value, at least CT_LOG_MEL_FLOOR, is
//     full_scale - 256 * leading_zeros(power) + fractions[the 8 bits after the leading one] + band_offset
// `table` is [bands][3]: a byte offset into `spectrum`, a count of 8-bin groups, and band_offset. `weights` starts
// with the 256 uint8 fractions, followed by each bin's Q15 weight twice.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_compute_log_mel,
                      (const int16_t *spectrum, const int16_t *table, const int16_t *weights, uint32_t bands,
                       int32_t full_scale, int16_t *log_mel));

// means[band] = (sum over the [frames][bands] `log_mel`) * factor >> shift. `factor` must fit int16. The vector
// implementation writes up to the next multiple of 8 values.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_compute_band_means,
                      (const int16_t *log_mel, uint32_t frames, uint32_t bands, int32_t factor, uint32_t shift,
                       int16_t *means));
// output = (log_mel - origins[band]) * gain >> 16, saturated to int8, for [frames][bands] values. `log_mel` and
// `output` may start at any frame of their aligned blocks. The vector implementation requires bands >= 8.
CT_DSP_DECLARE_KERNEL(void, ct_dsp_quantize_frames,
                      (const int16_t *log_mel, uint32_t frames, uint32_t bands, const int16_t *origins, int32_t gain,
                       int8_t *output));
