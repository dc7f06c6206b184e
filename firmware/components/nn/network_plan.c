#include "network_plan.h"

#include <stddef.h>
#include <string.h>

#include "kernels.h"

#ifndef CT_VECTOR  // firmware uses its generated network.c

static void dispatch_call(const ct_plan_call *call) {
    void *const *buffers = call->buffers;
    switch (call->kernel) {
        case CT_KERNEL_COPY:
            ct_nn_copy_runs(call->settings, buffers[0], buffers[1]);
            break;
        case CT_KERNEL_CONV:
            ct_nn_conv_s8(call->settings, buffers[0], buffers[1], buffers[2]);
            break;
        case CT_KERNEL_LOOKUP:
            ct_nn_apply_lookup_s8(call->settings, buffers[0], buffers[1]);
            break;
        case CT_KERNEL_ADD:
            ct_nn_add_s8(call->settings, buffers[0], buffers[1], buffers[2], buffers[3]);
            break;
        case CT_KERNEL_MULTIPLY:
            ct_nn_multiply_s8(call->settings, buffers[0], buffers[1], buffers[2], buffers[3]);
            break;
        case CT_KERNEL_AFFINE:
            ct_nn_apply_affine_s8(call->settings, buffers[0], buffers[1], buffers[2]);
            break;
        case CT_KERNEL_SELECT:
            ct_nn_select_min_max_s8(call->settings, buffers[0], buffers[1], buffers[2]);
            break;
        case CT_KERNEL_SOFTMAX:
            ct_nn_apply_softmax_s8(call->settings, buffers[0], buffers[1]);
            break;
    }
}

void ct_plan_run_layers(const ct_network *network, ct_layer_hook hook) {
    const ct_plan *plan = (const ct_plan *)network;
    for (uint32_t index = 0; index < plan->layer_count; index++) {
        const ct_plan_layer *layer = &plan->layers[index];
        for (uint32_t call = 0; call < layer->call_count; call++) {
            dispatch_call(&layer->calls[call]);
        }
        if (hook) {
            hook(index, layer->output, layer->output_bytes);
        }
    }
}

void ct_network_run_batch(const ct_network *network, const int8_t *inputs, int8_t *outputs, uint32_t count) {
    for (; count > 0; count--) {
        memcpy(network->input, inputs, network->input_bytes);
        network->run(network, NULL);
        memcpy(outputs, network->output, network->output_bytes);
        inputs += network->input_bytes;
        outputs += network->output_bytes;
    }
}

#endif
