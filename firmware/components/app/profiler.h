// Profiles a RUN request: accumulates ticks for each slot (a stage or a layer), and sends the traced slots' outputs.
#pragma once

#include <stdint.h>

#include "framing.h"
#include "stage.h"

// Clears the tick counts. `request` must stay valid until ct_profiler_finish_run.
void ct_profiler_start_run(const ct_request *request, uint32_t first_traced_slot);

// The stage hook and the layer hook. Time spent in them is not counted.
void ct_profiler_record_stage(ct_stage stage, const void *output, uint32_t byte_count);
void ct_profiler_record_layer(uint32_t layer, const int8_t *output, uint32_t byte_count);

// Sends the reply to the request.
void ct_profiler_finish_run(void);
