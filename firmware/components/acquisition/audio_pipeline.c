#include "audio_pipeline.h"

#include <stddef.h>

#include "board.h"
#include "capture_buffer.h"
#include "clip_buffer.h"
#include "flash_log.h"
#include "labels.h"
#include "level_meter.h"
#include "model.h"
#include "settings_store.h"
#include "time_units.h"
#include "utc_clock.h"

#define MAX_DRIFT_US (2 * CT_SECOND_US)  // between the sample count and the clock
#define RETRY_PERIOD_US (10 * CT_SECOND_US)
#define CODEC_RESET_DELAY_US (10 * CT_MINUTE_US)

enum { CHUNK_SAMPLES = 512, OVER_READ_SAMPLES = 16 };

static ct_audio_pipeline_state state;
static ct_network_provider acquire_network;
static const ct_network *network;
static ct_detector detector;
static ct_stream stream;
static uint64_t expected_from_us;  // between runs: the uptime from which samples are expected
static uint64_t retry_us;
static uint64_t flat_since_us;
static uint32_t open_faults;  // latched until a run begins

static uint64_t convert_samples_to_us(uint64_t sample_count) {
    return sample_count * CT_SECOND_US / ct_model.metadata.sample_rate;
}

static void log_run(ct_stop_reason stop_reason, uint32_t lost_samples) {
    const ct_run_record record = {state.run, stop_reason, lost_samples};
    ct_flash_log_append_record(CT_RECORD_RUN, &record, sizeof record, "");
}

static void log_results(const ct_results *results) {
    if (results->row_count)
        state.latest_scores = results->rows + (results->row_count - 1) * detector.event_rules.labels;
    for (const ct_event *event = results->events; event < results->events + results->event_count; event++) {
        const ct_event_record record = {state.run, event->start, event->end, ct_labels_dequantize_score(event->peak)};
        const char *label = ct_labels_get_name(event->label);
        ct_clip_buffer_queue_clip(&record, label,
                                  ct_flash_log_append_record(CT_RECORD_EVENT, &record, sizeof record, label));
    }
}

static void begin_run(uint64_t start_us) {
    const uint32_t sample_rate = ct_model.metadata.sample_rate;
    state.run = (ct_run_state){state.run.number + 1, sample_rate, start_us, ct_clock_get_utc(start_us), 0};
    state.is_running = true;
    open_faults = 0;
    detector = *ct_model.detector;
    detector.event_rules = ct_labels_build_event_rules(ct_settings_store_get_current());
    ct_stream_init_state(&stream, &detector, network, ct_model.stream_memory);
    log_run(CT_STOP_NONE, 0);
}

static void end_run(ct_stop_reason stop_reason, uint32_t lost_samples) {
    if (!state.is_running) return;
    for (bool is_finished = false; !is_finished;) {
        ct_results results = ct_model.results;
        is_finished = ct_stream_flush_results(&stream, &results);
        log_results(&results);
    }
    ct_level_meter_flush_interval();
    ct_clip_buffer_end_run();
    log_run(stop_reason, lost_samples);
    state.is_running = false;
    state.latest_scores = NULL;
    state.lost_samples += lost_samples;
}

static void process_samples(const int16_t *samples, uint32_t sample_count) {
    state.run.sample_count += sample_count;
    ct_level_meter_add_samples(samples, sample_count, state.run.sample_rate);
    ct_clip_buffer_append_samples(samples, sample_count);
    for (uint32_t consumed_count = 0; consumed_count < sample_count;) {
        ct_results results = ct_model.results;
        consumed_count +=
            ct_stream_push_samples(&stream, samples + consumed_count, sample_count - consumed_count, &results);
        log_results(&results);
    }
}

// Processes only the samples unread on entry, so that a model slower than real time cannot starve other work.
static void drain_capture_buffer(void) {
    static int16_t chunk[CHUNK_SAMPLES + OVER_READ_SAMPLES] __attribute__((aligned(16)));
    uint32_t unread_count = ct_capture_get_unread_count();
    if (unread_count > 0 && !state.is_running) {
        const uint64_t now_us = board_get_uptime_us(), age_us = convert_samples_to_us(unread_count);
        begin_run(now_us > age_us ? now_us - age_us : 0);
    }
    for (uint32_t sample_count; unread_count > 0; unread_count -= sample_count) {
        sample_count = unread_count < CHUNK_SAMPLES ? unread_count : CHUNK_SAMPLES;
        if (!ct_capture_read_samples(chunk, sample_count)) {
            expected_from_us = board_get_uptime_us();
            end_run(CT_STOP_LOST_SAMPLES, ct_capture_discard_unread());
            return;
        }
        process_samples(chunk, sample_count);
    }
}

static bool is_synchronized_with_clock(void) {
    const uint64_t start_us = state.is_running ? state.run.start_uptime_us : expected_from_us;
    const uint64_t captured_until_us =
        start_us +
        convert_samples_to_us((state.is_running ? state.run.sample_count : 0) + ct_capture_get_unread_count());
    const uint64_t now_us = board_get_uptime_us();
    return now_us <= captured_until_us + MAX_DRIFT_US && captured_until_us <= now_us + MAX_DRIFT_US;
}

// A codec that has lost its registers outputs constant samples. With no schedule, nothing else would reinitialize it.
// Returns false if the reset fails.
static bool reset_codec_if_stuck(void) {
    const uint64_t now_us = board_get_uptime_us();
    if (!ct_level_meter_is_flat()) flat_since_us = now_us;
    if (now_us - flat_since_us < CODEC_RESET_DELAY_US) return true;
    flat_since_us = now_us;
    return board_microphone_reset();
}

static void open_microphone(void) {
    const uint32_t sample_rate = ct_model.metadata.sample_rate;
    network = acquire_network();
    if (!network || !ct_model.detector || !board_microphone_supports_rate(sample_rate)) {
        open_faults = CT_FAULT_MODEL;
        retry_us = UINT64_MAX;
        return;
    }
    ct_capture_init(ct_model.input_buffer);
    state.is_microphone_open = board_microphone_open(sample_rate, ct_settings_store_get_current()->gain_db);
    expected_from_us = flat_since_us = board_get_uptime_us();
    if (state.is_microphone_open) return;
    open_faults = CT_FAULT_MICROPHONE_DEAD;
    retry_us = expected_from_us + RETRY_PERIOD_US;
    state.stalled_s += (uint32_t)(RETRY_PERIOD_US / CT_SECOND_US);
}

void ct_audio_pipeline_init(ct_network_provider provider) { acquire_network = provider; }

const ct_audio_pipeline_state *ct_audio_pipeline_get_state(void) { return &state; }

void ct_audio_pipeline_step(void) {
    if (!state.is_microphone_open && board_get_uptime_us() >= retry_us) open_microphone();
    if (!state.is_microphone_open) return;
    drain_capture_buffer();
    if (is_synchronized_with_clock() && reset_codec_if_stuck()) return;
    ct_audio_pipeline_stop(CT_STOP_MICROPHONE);
    state.stalled_s += (uint32_t)(MAX_DRIFT_US / CT_SECOND_US);
    open_faults = CT_FAULT_MICROPHONE_DEAD;
}

void ct_audio_pipeline_stop(ct_stop_reason stop_reason) {
    if (!state.is_microphone_open) return;
    board_microphone_close();
    state.is_microphone_open = false;
    drain_capture_buffer();
    uint64_t missing_count = 0;
    if (stop_reason == CT_STOP_MICROPHONE && state.is_running) {
        const uint64_t expected_count =
            (board_get_uptime_us() - state.run.start_uptime_us) * state.run.sample_rate / CT_SECOND_US;
        missing_count = expected_count > state.run.sample_count ? expected_count - state.run.sample_count : 0;
    }
    end_run(stop_reason, (uint32_t)missing_count);
}

uint32_t ct_audio_pipeline_get_faults(void) { return open_faults ? open_faults : ct_level_meter_get_faults(); }
