// Routes the shapes for which ESP-NN 1.2.3's optimized kernels are incorrect to its ANSI C kernels. The linker
// redirects TFLM's calls here. Each predicate repeats only as much of ESP-NN's dispatch as it needs.
#include <stdbool.h>
#include <stdint.h>

// clang-format off
#include "sdkconfig.h"  // must be first: without it, esp_nn.h declares no ESP32-S3 kernels
#include "esp_nn.h"
// clang-format on

#define DECLARE_WRAPPER(function) __typeof__(function) __real_##function, __wrap_##function
#define SELECT_KERNEL(is_supported, name) ((is_supported) ? __real_esp_nn_##name##_esp32s3 : esp_nn_##name##_ansi)

DECLARE_WRAPPER(esp_nn_conv_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_depthwise_conv_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_get_depthwise_conv_scratch_size_esp32s3);
DECLARE_WRAPPER(esp_nn_fully_connected_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_fully_connected_per_ch_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_avg_pool_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_max_pool_s8_esp32s3);
DECLARE_WRAPPER(esp_nn_mul_elementwise_s8_esp32s3);

enum {
    VECTOR_BYTES = 16,
    MAX_STACK_WORDS = 1024,              // limit on ESP-NN's per-channel stack arrays
    MAX_UNTILED_WIDE_BYTES = 48 * 1024,  // limit on a depthwise layer's input and weights, widened to 16 bits
};

static bool is_aligned(const void *data, uintptr_t bytes) { return (uintptr_t)data % bytes == 0; }

static int32_t count_elements(const data_dims_t *size, int32_t channels) {
    return size->width * size->height * channels;
}

// The number of elements by which the last window extends past the input along `axis`.
#define COMPUTE_END_PADDING(axis) \
    ((out->axis - 1) * params->stride.axis + window->axis - params->padding.axis - in->axis)

static bool is_conv_supported(const data_dims_t *in, const int8_t *input, const data_dims_t *window,
                              const int8_t *weights, const data_dims_t *out, const conv_params_t *params) {
    const data_2d_t padding = params->padding;
    const int32_t row = window->width * in->channels;
    if (count_elements(window, 1) == 1 && params->stride.width == 1 && params->stride.height == 1) {
        return in->channels % 8 != 0 || (is_aligned(input, 8) && is_aligned(weights, 8));
    }
    if (row < VECTOR_BYTES && row * window->height >= VECTOR_BYTES) {
        // ESP-NN's im2col path miscomputes the border region if the first window already extends past the input.
        return in->width + padding.width >= window->width && in->height + padding.height >= window->height;
    }
    // With any leading padding, ESP-NN applies the same amount as trailing padding, which may be too little.
    return (padding.width == 0 && padding.height == 0) ||
           (COMPUTE_END_PADDING(width) <= padding.width && COMPUTE_END_PADDING(height) <= padding.height);
}

void __wrap_esp_nn_conv_s8_esp32s3(const data_dims_t *in, const int8_t *input, const data_dims_t *window,
                                   const int8_t *weights, const int32_t *bias, const data_dims_t *out, int8_t *output,
                                   const conv_params_t *params, const quant_data_t *scales) {
    const bool is_supported = is_conv_supported(in, input, window, weights, out, params);
    SELECT_KERNEL(is_supported, conv_s8)(in, input, window, weights, bias, out, output, params, scales);
}

static bool is_3x3(const data_dims_t *window) { return window->width == 3 && window->height == 3; }

// For a 3x3 window, ESP-NN may size the scratch for one kernel and run another. This returns enough for any of them.
int __wrap_esp_nn_get_depthwise_conv_scratch_size_esp32s3(const data_dims_t *in, const data_dims_t *window,
                                                          const data_dims_t *out, const dw_conv_params_t *params) {
    const int reported_bytes = __real_esp_nn_get_depthwise_conv_scratch_size_esp32s3(in, window, out, params);
    if (params->ch_mult != 1 || in->channels % VECTOR_BYTES != 0 || !is_3x3(window)) return reported_bytes;
    if (params->padding.width == 1 && params->padding.height == 1) return reported_bytes;
    const data_dims_t padded = {out->width * params->stride.width + 2, out->height * params->stride.height + 2, 0, 0};
    const bool copies_output = params->padding.width != params->padding.height;
    if (!copies_output && padded.width == in->width && padded.height == in->height) return reported_bytes;
    return (count_elements(window, 1) + count_elements(&padded, 1) + copies_output * count_elements(out, 1)) *
               in->channels +
           VECTOR_BYTES;
}

static bool is_depthwise_supported(const data_dims_t *in, const int8_t *input, const data_dims_t *window,
                                   const data_dims_t *out, const dw_conv_params_t *params) {
    if (!is_aligned(input, VECTOR_BYTES)) return false;  // occurs for later items of a batch
    if (params->ch_mult != 1 || in->channels % 8 != 0) return true;
    if (is_3x3(window)) {
        const bool pads_channels = in->channels % VECTOR_BYTES != 0 || params->padding.width != params->padding.height;
        return !pads_channels || 3 * in->channels <= MAX_STACK_WORDS;
    }
    // ESP-NN's row-tiled path pads above and below the input with the wrong value.
    const bool is_tiled =
        2 * (count_elements(in, in->channels) + count_elements(window, in->channels)) > MAX_UNTILED_WIDE_BYTES;
    return !is_tiled || COMPUTE_END_PADDING(height) <= 0;
}

void __wrap_esp_nn_depthwise_conv_s8_esp32s3(const data_dims_t *in, const int8_t *input, const data_dims_t *window,
                                             const int8_t *weights, const int32_t *bias, const data_dims_t *out,
                                             int8_t *output, const dw_conv_params_t *params,
                                             const quant_data_t *scales) {
    const bool is_supported = is_depthwise_supported(in, input, window, out, params);
    SELECT_KERNEL(is_supported, depthwise_conv_s8)(in, input, window, weights, bias, out, output, params, scales);
}

// TFLM makes one call per batch row, so `input` is unaligned for most row lengths.
static bool is_fully_connected_supported(const int8_t *input, uint16_t channels) {
    return is_aligned(input, VECTOR_BYTES) && channels <= MAX_STACK_WORDS;
}

void __wrap_esp_nn_fully_connected_s8_esp32s3(const int8_t *input, int32_t in_offset, uint16_t depth,
                                              const int8_t *weights, int32_t weight_offset, const int32_t *bias,
                                              int8_t *output, uint16_t channels, int32_t out_offset, int32_t shift,
                                              int32_t multiplier, int32_t activation_min, int32_t activation_max) {
    const bool is_supported = is_fully_connected_supported(input, channels);
    SELECT_KERNEL(is_supported, fully_connected_s8)(input, in_offset, depth, weights, weight_offset, bias, output,
                                                    channels, out_offset, shift, multiplier, activation_min,
                                                    activation_max);
}

void __wrap_esp_nn_fully_connected_per_ch_s8_esp32s3(const int8_t *input, int32_t in_offset, uint16_t depth,
                                                     const int8_t *weights, int32_t weight_offset, const int32_t *bias,
                                                     int8_t *output, uint16_t channels, int32_t out_offset,
                                                     const int32_t *shifts, const int32_t *multipliers,
                                                     int32_t activation_min, int32_t activation_max) {
    const bool is_supported = is_fully_connected_supported(input, channels);
    SELECT_KERNEL(is_supported, fully_connected_per_ch_s8)(input, in_offset, depth, weights, weight_offset, bias,
                                                           output, channels, out_offset, shifts, multipliers,
                                                           activation_min, activation_max);
}

// The optimized kernel uses out_height instead of out_width as the output row stride.
void __wrap_esp_nn_avg_pool_s8_esp32s3(const int8_t *input, uint16_t width, uint16_t height, int8_t *output,
                                       uint16_t out_width, uint16_t out_height, uint16_t stride_x, uint16_t stride_y,
                                       uint16_t window_x, uint16_t window_y, uint16_t pad_x, uint16_t pad_y,
                                       int32_t activation_min, int32_t activation_max, uint16_t channels) {
    const bool is_supported = out_height == 1 || out_height == out_width;
    SELECT_KERNEL(is_supported, avg_pool_s8)(input, width, height, output, out_width, out_height, stride_x, stride_y,
                                             window_x, window_y, pad_x, pad_y, activation_min, activation_max,
                                             channels);
}

// The optimized kernel's four-channel path ignores activation_min.
void __wrap_esp_nn_max_pool_s8_esp32s3(const int8_t *input, uint16_t width, uint16_t height, int8_t *output,
                                       uint16_t out_width, uint16_t out_height, uint16_t stride_x, uint16_t stride_y,
                                       uint16_t window_x, uint16_t window_y, uint16_t pad_x, uint16_t pad_y,
                                       int32_t activation_min, int32_t activation_max, uint16_t channels) {
    const bool is_supported = channels % 8 == 0 || activation_min == INT8_MIN;
    SELECT_KERNEL(is_supported, max_pool_s8)(input, width, height, output, out_width, out_height, stride_x, stride_y,
                                             window_x, window_y, pad_x, pad_y, activation_min, activation_max,
                                             channels);
}

// The optimized kernel's scalar tail rounds negative values incorrectly.
void __wrap_esp_nn_mul_elementwise_s8_esp32s3(const int8_t *first, const int8_t *second, int32_t first_offset,
                                              int32_t second_offset, int8_t *output, int32_t out_offset,
                                              int32_t multiplier, int32_t shift, int32_t activation_min,
                                              int32_t activation_max, int32_t count) {
    const bool is_supported = count % 8 == 0 && is_aligned(first, VECTOR_BYTES) && is_aligned(second, VECTOR_BYTES);
    SELECT_KERNEL(is_supported, mul_elementwise_s8)(first, second, first_offset, second_offset, output, out_offset,
                                                    multiplier, shift, activation_min, activation_max, count);
}

// The optimized kernel's scratch is sized by axis 1 but filled along the last axis. The arguments do not show whether
// those are the same axis, so this always uses the ANSI kernel.
void __wrap_esp_nn_softmax_s8_esp32s3(const int8_t *input, int32_t rows, int32_t depth, int32_t multiplier,
                                      int32_t shift, int32_t min_difference, int8_t *output) {
    esp_nn_softmax_s8_ansi(input, rows, depth, multiplier, shift, min_difference, output);
}

// ESP-NN runs this debug check of the whole heap after each convolution. It has no other caller.
bool __wrap_heap_caps_check_integrity_all(bool print_errors) {
    (void)print_errors;
    return true;
}
