// A compiled network as data, so that the host runs any model without a C compiler.
// Firmware makes the same calls directly from a generated network.c, and does not link these functions.
#pragma once

#include <stdint.h>

#include "network.h"

// One enumerator for each function of kernels.h.
typedef enum ct_kernel {
    CT_KERNEL_COPY,
    CT_KERNEL_CONV,
    CT_KERNEL_LOOKUP,
    CT_KERNEL_ADD,
    CT_KERNEL_MULTIPLY,
    CT_KERNEL_AFFINE,
    CT_KERNEL_SELECT,
    CT_KERNEL_SOFTMAX,
} ct_kernel;

typedef struct ct_plan_call {
    ct_kernel kernel;
    const void *settings;
    void *buffers[4];  // the kernel's arguments after `settings`, in order
} ct_plan_call;

typedef struct ct_plan_layer {
    const ct_plan_call *calls;
    uint32_t call_count;
    const int8_t *output;
    uint32_t output_bytes;
} ct_plan_layer;

typedef struct ct_plan {
    ct_network network;  // its `run` is ct_plan_run_layers
    const ct_plan_layer *layers;
    uint32_t layer_count;
} ct_plan;

// Runs every layer on `network->input`. `network` must be the first member of a ct_plan. `hook` may be NULL.
void ct_plan_run_layers(const ct_network *network, ct_layer_hook hook);

// Runs `count` inputs. `inputs` is [count][input_bytes] and `outputs` is [count][output_bytes], at any alignment.
void ct_network_run_batch(const ct_network *network, const int8_t *inputs, int8_t *outputs, uint32_t count);
