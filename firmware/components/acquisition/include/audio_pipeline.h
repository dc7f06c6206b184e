// Runs the detector on the microphone's samples, and logs runs and events.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "network.h"
#include "records.h"

typedef struct {
    bool is_microphone_open;
    bool is_running;              // the open microphone has delivered samples
    ct_run_state run;             // the current run, or else the previous one
    const int8_t *latest_scores;  // the current run's latest network outputs, one per label; or NULL
    uint32_t lost_samples;        // since boot, modulo 2^32
    uint32_t stalled_s;           // time since boot in which samples were expected and none arrived
} ct_audio_pipeline_state;

// Gives exclusive use of the network and the model's buffers. Returns NULL if there is no usable network.
typedef const ct_network *(*ct_network_provider)(void);

// Call once, at boot. `provider` is called before each opening of the microphone.
void ct_audio_pipeline_init(ct_network_provider provider);

const ct_audio_pipeline_state *ct_audio_pipeline_get_state(void);

// Opens the microphone if it is closed, and processes the captured samples.
void ct_audio_pipeline_step(void);

// Closes the microphone, and ends the current run as `detect` ends a recording. Does nothing if it is closed.
void ct_audio_pipeline_stop(ct_stop_reason stop_reason);

// Returns the current CT_FAULT_MICROPHONE_* and CT_FAULT_MODEL bits.
uint32_t ct_audio_pipeline_get_faults(void);
