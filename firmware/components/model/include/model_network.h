// The firmware's network. `toolchain generate` writes its definition, for one runtime, into this component.
#pragma once

#include <stdbool.h>

#include "network.h"

// Initializes `network` in static memory. Call it once. Returns false if the runtime rejects the model.
bool ct_model_init_network(ct_network *network);
