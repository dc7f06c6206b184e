// A network on TensorFlow Lite Micro. Each operator of the .tflite file is one layer.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "network.h"

#ifdef __cplusplus
namespace tflite {
class MicroOpResolver;
}

// Generated. Constructs a resolver with only the model's operators in static storage, replacing any earlier one.
const tflite::MicroOpResolver &ct_tflm_create_op_resolver();

extern "C" {
#endif

// Generated. The .tflite file, which the host has validated.
extern const uint8_t ct_tflm_model[];

// Initializes `network` in a 16-byte aligned `arena`, invalidating any earlier network. Returns false if the arena
// is too small or a kernel rejects its operator; TFLM logs the cause. `network->ram_bytes` is the arena usage after
// initialization; initialization itself may need more.
bool ct_tflm_init_network(ct_network *network, const uint8_t *model, uint8_t *arena, uint32_t arena_bytes);

#ifdef __cplusplus
}
#endif
