// The firmware's model and its statically allocated buffers. `toolchain generate` writes the definition.
#pragma once

#include <stdint.h>

#include "stream.h"

enum { CT_CAPTURE_SAMPLES = 16384 };  // capacity of the capture buffer

// The data needed to write log records that can be decoded without the model.
typedef struct {
    const char *name;
    const char *label_names;      // concatenated NUL-terminated strings, in output order
    const uint64_t *score_table;  // the ct_score of each int8 output, from INT8_MIN; NULL for a softmax model
    int32_t *thresholds;          // one element per label, for the quantized threshold setting
    uint32_t background_index;    // the label that the threshold setting skips; the label count if there is none
    uint32_t sample_rate;         // in Hz
} ct_model_metadata;

typedef struct {
    const char *runtime;          // "compiled" or "tflm"
    uint8_t digest[32];           // the model hash
    const ct_detector *detector;  // NULL for a network with no front end
    void *stream_memory;          // for ct_stream_init_state
    ct_results results;           // empty, with capacity for one block
    uint32_t ram_bytes;           // size of `stream_memory` and the buffers of `results`
    // Receives the host's LOAD data, and doubles as the capture buffer: with a detector it holds at least
    // CT_CAPTURE_SAMPLES samples. 16-byte aligned, and padded for vector over-reads.
    void *input_buffer;
    uint32_t input_capacity_bytes;  // limit on LOAD data
    uint32_t *ticks;                // the profiler's counters: one per stage, then one per layer
    uint32_t tick_slot_count;
    ct_model_metadata metadata;
} ct_firmware_model;

extern const ct_firmware_model ct_model;
