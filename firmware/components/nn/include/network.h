// The interface of a network on any runtime: a stateless function from an int8 block to int8 outputs.
#pragma once

#include <stdint.h>

// Called after each layer with its zero-based index. `output` is valid only during the call.
typedef void (*ct_layer_hook)(uint32_t layer, const int8_t *output, uint32_t bytes);

typedef struct ct_network {
    int8_t *input;         // 16-byte aligned; a run may overwrite it
    const int8_t *output;  // valid after a run, until the input is written again
    uint32_t input_bytes;
    uint32_t output_bytes;
    uint32_t ram_bytes;  // all memory that a run writes, excluding the stack
    void (*run)(const struct ct_network *self, ct_layer_hook hook);  // `hook` may be NULL; not reentrant
} ct_network;
