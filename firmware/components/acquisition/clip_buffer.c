#include "clip_buffer.h"

#include "board.h"
#include "ring_buffer.h"
#include "schedule.h"
#include "settings_store.h"
#include "time_units.h"
#include "wav_header.h"

enum {
    QUEUE_CAPACITY = 64,  // a block's events arrive together, and a whale model's block lasts minutes
    // The limit leaves the SD writer time to read a clip's start before it is overwritten.
    MAX_LOOKBACK_SAMPLES = BOARD_CLIP_BUFFER_SAMPLES / 4 * 3,
    MAX_CLIP_SAMPLES = BOARD_CLIP_BUFFER_SAMPLES / 2,
};

typedef struct {
    ct_clip clip;
    uint64_t start_position;  // of its first sample, on the scale of `write_position`
} clip_job;

static int16_t *ring;
static uint64_t write_position;  // total samples of all runs
static clip_job queue[QUEUE_CAPACITY], current_job;
static uint32_t queue_head, queue_length, missed_count;
static bool is_header_read;
static uint32_t samples_read;

static uint64_t subtract_saturating(uint64_t value, uint64_t amount) { return value > amount ? value - amount : 0; }

static bool is_overwritten(uint64_t position) { return write_position - position > BOARD_CLIP_BUFFER_SAMPLES; }

static clip_job *get_queued_job(uint32_t index) { return &queue[(queue_head + index) % QUEUE_CAPACITY]; }

static void pop_oldest_job(void) {
    queue_head = (queue_head + 1) % QUEUE_CAPACITY;
    queue_length--;
}

void ct_clip_buffer_init(void) { ring = board_allocate_clip_buffer(); }

void ct_clip_buffer_append_samples(const int16_t *samples, uint32_t sample_count) {
    if (!ring) return;
    ct_ring_write_samples(ring, BOARD_CLIP_BUFFER_SAMPLES, (uint32_t)write_position, samples, sample_count);
    write_position += sample_count;
}

void ct_clip_buffer_queue_clip(const ct_event_record *event, const char *label, uint32_t sequence) {
    const ct_settings *settings = ct_settings_store_get_current();
    // The run's own date is used: the last events of an undated run are logged after a host has set the clock.
    const uint64_t midpoint_us = (event->start_sample + event->end_sample) / 2 * CT_SECOND_US / event->run.sample_rate;
    const uint64_t event_utc_us = event->run.start_utc_us ? event->run.start_utc_us + midpoint_us : 0;
    if (!settings->saves_clips || !ct_schedule_allows_clip(settings, event_utc_us)) return;
    const uint64_t margin_samples = (uint64_t)settings->pre_roll_ms * event->run.sample_rate / 1000;
    const uint64_t earliest_sample = subtract_saturating(event->run.sample_count, MAX_LOOKBACK_SAMPLES);
    const uint64_t requested_start = subtract_saturating(event->start_sample, margin_samples);
    const uint64_t start_sample = requested_start > earliest_sample ? requested_start : earliest_sample;
    const uint64_t requested_count = subtract_saturating(event->end_sample + margin_samples, start_sample);
    if (!ring || start_sample >= event->end_sample) {
        missed_count++;
        return;
    }
    if (queue_length == QUEUE_CAPACITY) {
        pop_oldest_job();
        missed_count++;
    }
    const uint32_t sample_count = requested_count < MAX_CLIP_SAMPLES ? (uint32_t)requested_count : MAX_CLIP_SAMPLES;
    *get_queued_job(queue_length++) = (clip_job){
        .clip = {*event, label, sequence, settings->gain_db, start_sample, sample_count},
        .start_position = write_position - event->run.sample_count + start_sample,
    };
}

void ct_clip_buffer_end_run(void) {
    for (uint32_t index = 0; index < queue_length; index++) {
        clip_job *job = get_queued_job(index);
        const uint64_t captured_count = write_position - job->start_position;
        if (captured_count < job->clip.sample_count) job->clip.sample_count = (uint32_t)captured_count;
    }
}

static bool has_ready_clip(void) {
    return queue_length > 0 &&
           write_position - get_queued_job(0)->start_position >= get_queued_job(0)->clip.sample_count;
}

static bool begin_clip(uint32_t *sequence) {
    current_job = *get_queued_job(0);
    pop_oldest_job();
    is_header_read = false;
    samples_read = 0;
    *sequence = current_job.clip.sequence;
    return !is_overwritten(current_job.start_position);
}

static uint32_t read_clip(uint8_t *bytes, uint32_t capacity) {
    if (!is_header_read) {
        is_header_read = true;
        ct_wav_write_header(bytes, &current_job.clip);
        return CT_WAV_HEADER_BYTES;
    }
    const uint64_t read_position = current_job.start_position + samples_read;
    const uint32_t remaining_count = current_job.clip.sample_count - samples_read;
    const uint32_t capacity_samples = capacity / sizeof *ring;
    const uint32_t sample_count = is_overwritten(read_position)        ? 0
                                  : remaining_count < capacity_samples ? remaining_count
                                                                       : capacity_samples;
    ct_ring_read_samples(ring, BOARD_CLIP_BUFFER_SAMPLES, (uint32_t)read_position, bytes, sample_count);
    samples_read += sample_count;
    return sample_count * (uint32_t)sizeof *ring;
}

static void finish_clip(bool is_saved) { missed_count += !is_saved || samples_read < current_job.clip.sample_count; }

const ct_clip_source ct_clip_buffer_source = {has_ready_clip, begin_clip, read_clip, finish_clip};

uint32_t ct_clip_buffer_get_missed_count(void) { return missed_count; }
