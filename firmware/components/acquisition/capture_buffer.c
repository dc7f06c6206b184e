#include "capture_buffer.h"

#include "model.h"
#include "ring_buffer.h"

// Positions wrap at 2^32. They start just below it, so that every run of a few seconds exercises the wraparound.
#define INITIAL_POSITION (UINT32_MAX - 3 * CT_CAPTURE_SAMPLES)

static int16_t *ring;
static volatile uint32_t write_position;
static uint32_t read_position;

// The interrupt runs on this core, so only the compiler could reorder the copy and the position reads.
static inline void compiler_barrier(void) { __asm__ volatile("" ::: "memory"); }

void ct_capture_init(int16_t *memory) {
    ring = memory;
    write_position = read_position = INITIAL_POSITION;
}

void ct_capture_write_samples(const int16_t *samples, uint32_t sample_count) {
    ct_ring_write_samples(ring, CT_CAPTURE_SAMPLES, write_position, samples, sample_count);
    write_position += sample_count;
}

uint32_t ct_capture_get_unread_count(void) { return write_position - read_position; }

bool ct_capture_read_samples(int16_t *samples, uint32_t sample_count) {
    compiler_barrier();
    ct_ring_read_samples(ring, CT_CAPTURE_SAMPLES, read_position, samples, sample_count);
    compiler_barrier();
    if (ct_capture_get_unread_count() > CT_CAPTURE_SAMPLES) return false;
    read_position += sample_count;
    return true;
}

uint32_t ct_capture_discard_unread(void) {
    const uint32_t sample_count = ct_capture_get_unread_count();
    read_position += sample_count;
    return sample_count;
}
