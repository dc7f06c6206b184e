#include "frames.h"

#include <string.h>

#include "kernels.h"

static inline uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }

static inline uint32_t get_history_index(const ct_frames *frames) {
    return (uint32_t)frames->samples_seen & (frames->settings->window - 1);
}

// Appends the samples in [begin, end) to the history ring buffer.
static void append_history(ct_frames *frames, const int16_t *begin, const int16_t *end) {
    const uint32_t window = frames->settings->window, count = min_u32((uint32_t)(end - begin), window);
    frames->samples_seen += (uint32_t)(end - begin);
    const uint32_t wrapped_count = min_u32(count, get_history_index(frames));
    CT_DSP(ct_dsp_copy_samples)(frames->history + get_history_index(frames) - wrapped_count, end - wrapped_count,
                                wrapped_count);
    CT_DSP(ct_dsp_copy_samples)(frames->history + window - (count - wrapped_count), end - count, count - wrapped_count);
}

// Copies the last `window` samples to the start of the scratch, oldest first.
static void copy_history_to_scratch(const ct_frames *frames) {
    const uint32_t newer_count = get_history_index(frames), older_count = frames->settings->window - newer_count;
    CT_DSP(ct_dsp_copy_samples)(frames->scratch, frames->history + newer_count, older_count);
    CT_DSP(ct_dsp_copy_samples)(frames->scratch + older_count, frames->history, newer_count);
}

uint32_t ct_frames_get_memory_length(const ct_log_mel *settings) {
    return settings->window + ct_log_mel_get_scratch_length(settings);
}

void ct_frames_init_state(ct_frames *frames, const ct_log_mel *settings, int16_t *memory) {
    *frames = (ct_frames){.settings = settings,
                          .history = memory,
                          .scratch = memory + settings->window,
                          .samples_until_frame = settings->window};
    memset(frames->history, 0, settings->window * sizeof *frames->history);
}

uint32_t ct_frames_push_samples(ct_frames *frames, const int16_t **samples, uint32_t *count, int16_t *log_mel,
                                uint32_t capacity) {
    const ct_log_mel *settings = frames->settings;
    const int16_t *const start = *samples, *const end = start + *count;
    const int16_t *next = start, *history_end = start;
    uint32_t frame_count = 0;
    for (; frame_count < capacity && (uint32_t)(end - next) >= frames->samples_until_frame;
         frame_count++, log_mel += settings->bands) {
        next += frames->samples_until_frame;
        frames->samples_until_frame = settings->hop;
        frames->unframed_samples = 0;
        const int16_t *frame = frames->scratch;
        if ((uint32_t)(next - start) < settings->window) {
            append_history(frames, history_end, next);
            history_end = next;
            copy_history_to_scratch(frames);
        } else if ((uintptr_t)next % 16 == 0) {
            frame = next - settings->window;
        } else {
            CT_DSP(ct_dsp_copy_samples)(frames->scratch, next - settings->window, settings->window);
        }
        ct_log_mel_compute_frame(settings, frame, frames->scratch, log_mel, frames->hook);
    }
    if (frame_count < capacity) {
        frames->samples_until_frame -= (uint32_t)(end - next);
        frames->unframed_samples += (uint32_t)(end - next);
        next = end;
    }
    append_history(frames, history_end, next);
    *samples = next;
    *count = (uint32_t)(end - next);
    return frame_count;
}

bool ct_frames_flush_samples(ct_frames *frames, int16_t *log_mel) {
    if (frames->unframed_samples == 0) return false;
    frames->unframed_samples = 0;
    copy_history_to_scratch(frames);
    ct_log_mel_compute_frame(frames->settings, frames->scratch, frames->scratch, log_mel, frames->hook);
    return true;
}
