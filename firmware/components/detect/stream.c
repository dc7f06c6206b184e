#include "stream.h"

#include <stddef.h>
#include <string.h>

static inline uint32_t align_to_vector(uint32_t int16_count) { return (int16_count + 7) / 8 * 8; }

static inline uint32_t get_block_length(const ct_detector *detector) {
    return align_to_vector(detector->grid.block * detector->log_mel.bands);
}

static inline uint32_t count_block_timesteps(const ct_grid *grid) { return grid->step / grid->stride; }

static inline bool has_capacity(const ct_stream *stream, const ct_results *results) {
    return results->row_capacity - results->row_count >= count_block_timesteps(&stream->detector->grid);
}

static inline uint32_t get_write_index(const ct_stream *stream) {
    return (stream->block.oldest_frame + stream->buffered_frames) % stream->block.frames;
}

static inline int16_t *get_write_frame(const ct_stream *stream) {
    return stream->block.log_mel + get_write_index(stream) * stream->block.bands;
}

static void append_padding_frame(ct_stream *stream) {
    memset(get_write_frame(stream), 0, stream->block.bands * sizeof *stream->block.log_mel);
    stream->buffered_frames++;
}

// Converts a frame position to a sample index. A frame represents the hop at its center; frame 0 starts at sample 0.
static uint64_t convert_to_sample_index(const ct_stream *stream, uint64_t frame_substeps) {
    const ct_log_mel *log_mel = &stream->detector->log_mel;
    if (frame_substeps == 0) return 0;
    const uint64_t sample =
        frame_substeps * log_mel->hop / CT_SUBSTEPS_PER_TIMESTEP + (log_mel->window - log_mel->hop) / 2;
    return sample < stream->frames.samples_seen ? sample : stream->frames.samples_seen;
}

// Converts the `count` events written past the end of `results` from substeps to samples, and appends them.
static void commit_events(const ct_stream *stream, ct_results *results, uint32_t count) {
    const ct_grid *grid = &stream->detector->grid;
    for (; count > 0; count--) {
        ct_event *event = &results->events[results->event_count++];
        event->start = convert_to_sample_index(stream, event->start * grid->stride);
        event->end = convert_to_sample_index(
            stream, event->end * grid->stride + (grid->span - grid->stride) * CT_SUBSTEPS_PER_TIMESTEP);
    }
}

static void report_events(const ct_stream *stream, const ct_results *results, uint32_t first) {
    if (!stream->hook) return;
    stream->hook(CT_STAGE_EVENTS, results->events + first, (results->event_count - first) * sizeof *results->events);
}

static inline bool has_pending_frames(const ct_stream *stream) {
    const ct_grid *grid = &stream->detector->grid;
    return stream->frame_count >
           (stream->timestep_count ? (stream->timestep_count - 1) * grid->stride + grid->span : 0);
}

void ct_stream_push_outputs(ct_stream *stream, const int8_t *rows, uint32_t count, ct_results *results) {
    const ct_event_rules *rules = &stream->detector->event_rules;
    for (; count > 0; count--, rows += rules->labels) {
        memcpy(results->rows + results->row_count++ * rules->labels, rows, rules->labels);
        commit_events(stream, results,
                      ct_events_push_timestep(rules, stream->states, stream->timestep_count++, rows,
                                              results->events + results->event_count));
    }
}

static void run_block(ct_stream *stream, ct_results *results) {
    const ct_detector *detector = stream->detector;
    const ct_network *network = stream->network;
    const uint32_t step = detector->grid.step, labels = detector->event_rules.labels;
    ct_block *block = &stream->block;

    ct_dsp_normalize_block(&detector->normalization, block, stream->origins, network->input);
    if (stream->hook) stream->hook(CT_STAGE_NORMALISE, network->input, network->input_bytes);

    network->run(network, stream->layer_hook);
    if (stream->hook) stream->hook(CT_STAGE_NETWORK, network->output, network->output_bytes);

    const uint32_t first_event = results->event_count;
    for (uint32_t n = 0; n < count_block_timesteps(&detector->grid) && has_pending_frames(stream); n++) {
        ct_stream_push_outputs(stream, network->output + n * labels, 1, results);
    }
    block->oldest_frame = (block->oldest_frame + step) % block->frames;
    block->leading_padding = block->leading_padding > step ? block->leading_padding - step : 0;
    stream->buffered_frames -= step;
    report_events(stream, results, first_event);
}

uint32_t ct_stream_get_memory_bytes(const ct_detector *detector) {
    const uint32_t int16_count = get_block_length(detector) + align_to_vector(detector->log_mel.bands) +
                                 ct_frames_get_memory_length(&detector->log_mel);
    return int16_count * (uint32_t)sizeof(int16_t) + detector->event_rules.labels * (uint32_t)sizeof(ct_event_state);
}

void ct_stream_init_state(ct_stream *stream, const ct_detector *detector, const ct_network *network, void *memory) {
    const ct_log_mel *log_mel = &detector->log_mel;
    int16_t *block_memory = memory, *origins = block_memory + get_block_length(detector);
    int16_t *frames_memory = origins + align_to_vector(log_mel->bands);
    *stream = (ct_stream){
        .detector = detector,
        .network = network,
        .block = {.log_mel = block_memory,
                  .frames = detector->grid.block,
                  .bands = log_mel->bands,
                  .leading_padding = detector->grid.offset},
        .origins = origins,
        .states = (void *)(frames_memory + ct_frames_get_memory_length(log_mel)),
    };
    ct_frames_init_state(&stream->frames, log_mel, frames_memory);
    memset(stream->states, 0, detector->event_rules.labels * sizeof *stream->states);
    while (stream->buffered_frames < stream->block.leading_padding) append_padding_frame(stream);
}

uint32_t ct_stream_push_samples(ct_stream *stream, const int16_t *samples, uint32_t count, ct_results *results) {
    const uint32_t frames = stream->block.frames;
    uint32_t remaining = count;
    while (remaining > 0 && has_capacity(stream, results)) {
        const uint32_t write_index = get_write_index(stream);
        // Stop at the end of the ring buffer or of the block, whichever comes first.
        const uint32_t capacity =
            frames - (write_index > stream->buffered_frames ? write_index : stream->buffered_frames);
        const uint32_t written =
            ct_frames_push_samples(&stream->frames, &samples, &remaining, get_write_frame(stream), capacity);
        stream->buffered_frames += written;
        stream->frame_count += written;
        if (stream->buffered_frames == frames) run_block(stream, results);
    }
    return count - remaining;
}

bool ct_stream_flush_results(ct_stream *stream, ct_results *results) {
    if (ct_frames_flush_samples(&stream->frames, get_write_frame(stream))) {
        stream->buffered_frames++;
        stream->frame_count++;
    }
    while (has_pending_frames(stream)) {
        if (!has_capacity(stream, results)) return false;
        for (; stream->buffered_frames < stream->block.frames; stream->block.trailing_padding++)
            append_padding_frame(stream);
        run_block(stream, results);
    }
    const uint32_t event_count = ct_events_flush_pending(
        &stream->detector->event_rules, stream->states, stream->timestep_count, results->events + results->event_count);
    commit_events(stream, results, event_count);
    report_events(stream, results, results->event_count - event_count);
    return true;
}
