// The pipeline stages from samples to events, in order. The profiler and the parity check observe them through a hook.
#pragma once

#include <stdint.h>

// The lowercase suffixes are the stage names in the JSON of `toolchain profile` and `parity`: do not rename them.
typedef enum {
    CT_STAGE_WINDOW,
    CT_STAGE_FFT,
    CT_STAGE_SPECTRUM,
    CT_STAGE_LOG_MEL,
    CT_STAGE_NORMALISE,
    CT_STAGE_NETWORK,
    CT_STAGE_EVENTS,
    CT_STAGE_COUNT
} ct_stage;

// Called at the end of each stage. `output` is valid only during the call.
typedef void (*ct_stage_hook)(ct_stage stage, const void *output, uint32_t bytes);
