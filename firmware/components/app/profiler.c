#include "profiler.h"

#include <string.h>

#include "board.h"
#include "model.h"

static struct {
    const ct_request *request;
    uint32_t first_traced_slot;
    uint32_t trace_count;
    uint32_t resume_ticks;  // tick count at which the timed work last resumed
} profiler;

static void record_slot(uint32_t slot, const void *output, uint32_t byte_count) {
    const uint32_t now_ticks = board_get_ticks();
    if (slot < ct_model.tick_slot_count) ct_model.ticks[slot] += now_ticks - profiler.resume_ticks;
    if (slot >= profiler.first_traced_slot) {
        ct_framing_begin_reply(profiler.request, CT_MSG_TRACE);
        ct_framing_append_payload(&slot, sizeof slot);
        ct_framing_append_payload(output, byte_count);
        ct_framing_end_reply();
        profiler.trace_count++;
    }
    profiler.resume_ticks = board_get_ticks();
}

void ct_profiler_start_run(const ct_request *request, uint32_t first_traced_slot) {
    memset(ct_model.ticks, 0, ct_model.tick_slot_count * sizeof *ct_model.ticks);
    profiler.request = request;
    profiler.first_traced_slot = first_traced_slot;
    profiler.trace_count = 0;
    profiler.resume_ticks = board_get_ticks();
}

void ct_profiler_record_stage(ct_stage stage, const void *output, uint32_t byte_count) {
    record_slot(stage, output, byte_count);
}

void ct_profiler_record_layer(uint32_t layer, const int8_t *output, uint32_t byte_count) {
    record_slot(CT_STAGE_COUNT + layer, output, byte_count);
}

void ct_profiler_finish_run(void) {
    // The work after the last hook prepares the next block, so it counts as normalization.
    ct_model.ticks[CT_STAGE_NORMALISE] += board_get_ticks() - profiler.resume_ticks;
    ct_framing_begin_reply(profiler.request, CT_MSG_RUN);
    ct_framing_append_payload(&profiler.trace_count, sizeof profiler.trace_count);
    ct_framing_append_payload(ct_model.ticks, ct_model.tick_slot_count * sizeof *ct_model.ticks);
    ct_framing_end_reply();
}
