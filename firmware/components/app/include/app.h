// The serial request loop, the same on every board. It identifies the model, and runs it for the host.
#pragma once

#include <stdint.h>

#include "framing.h"
#include "network.h"

// Returns CT_OK after sending the reply, CT_NOT_HANDLED to defer to the default handlers, or an error for the host.
typedef ct_status_code (*ct_request_handler)(const ct_request *request);

// Initializes the network. Call once, from the application task.
void ct_app_init(void);

// Polls the serial line once, and handles each complete request. Call in a loop, with 4 KB of free stack.
void ct_app_step(void);

// Passes each request to `handler` before the default handlers.
void ct_app_set_handler(ct_request_handler handler);

// Gives the caller the network and the model's buffers until the next LOAD or RUN request.
// Returns NULL if the runtime rejected the model.
const ct_network *ct_app_acquire_network(void);
