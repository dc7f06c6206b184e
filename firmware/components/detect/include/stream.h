// The streaming detector: converts samples to per-timestep outputs and events. Results do not depend on how the
// samples are split into chunks. It allocates nothing, and a stream must be used by one thread at a time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "events.h"
#include "frames.h"
#include "network.h"
#include "normalize.h"

// The block layout, in frames. Timestep n covers the `span` frames from n * stride. The first block starts `offset`
// frames before the recording, and blocks continue until a timestep covers its last frame.
typedef struct {
    uint32_t block;   // the network's input length
    uint32_t step;    // between blocks; a multiple of `stride`
    uint32_t stride;  // between timesteps
    uint32_t offset;
    uint32_t span;  // at least `stride`
} ct_grid;

typedef struct {
    ct_log_mel log_mel;
    ct_normalization normalization;
    ct_grid grid;
    ct_event_rules event_rules;
} ct_detector;

// Caller-owned buffers that the stream appends to. One block appends at most step / stride timesteps.
typedef struct {
    int8_t *rows;      // [row_capacity][labels] network outputs, one row per timestep
    ct_event *events;  // [ct_events_get_max_count(row_capacity)], timed in samples from the start of the stream
    uint32_t row_capacity;
    uint32_t row_count;
    uint32_t event_count;
} ct_results;

typedef struct {
    const ct_detector *detector;
    const ct_network *network;
    ct_stage_hook hook;  // called for per-block stages; initialization sets it, layer_hook and frames.hook to NULL
    ct_layer_hook layer_hook;
    ct_frames frames;
    ct_block block;
    int16_t *origins;          // scratch for ct_dsp_normalize_block
    ct_event_state *states;    // [labels]
    uint32_t buffered_frames;  // frames written to the current block
    uint64_t frame_count;
    uint64_t timestep_count;
} ct_stream;

// Returns the size of the `memory` that ct_stream_init_state needs.
uint32_t ct_stream_get_memory_bytes(const ct_detector *detector);

// Starts a stream at sample 0. `memory` is 16-byte aligned. It, `detector` and `network` must outlive the stream.
void ct_stream_init_state(ct_stream *stream, const ct_detector *detector, const ct_network *network, void *memory);

// Consumes up to `count` samples, at any alignment, and returns the number consumed. That is less than `count` if
// `results` has no capacity for another block. The ESP32-S3 may read up to 32 bytes past `samples`.
uint32_t ct_stream_push_samples(ct_stream *stream, const int16_t *samples, uint32_t count, ct_results *results);

// Runs only event detection, on [count][labels] network outputs. `results` must have capacity for `count` timesteps.
void ct_stream_push_outputs(ct_stream *stream, const int8_t *rows, uint32_t count, ct_results *results);

// Pads and runs the remaining blocks, and closes open events. Returns false if `results` filled up first: empty it
// and call again.
bool ct_stream_flush_results(ct_stream *stream, ct_results *results);
