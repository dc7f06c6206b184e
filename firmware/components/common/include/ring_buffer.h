// Copies samples to and from a ring buffer. `capacity` is a power of two, so `position` may wrap at 2^32.
// `sample_count` is at most `capacity`.
#pragma once

#include <stdint.h>
#include <string.h>

// An interrupt handler calls these functions while the flash cache is disabled, so they are always inlined.
#define CT_RING_INLINE static inline __attribute__((always_inline))

CT_RING_INLINE uint32_t ct_ring_count_contiguous(uint32_t capacity, uint32_t position, uint32_t sample_count) {
    const uint32_t until_wrap = capacity - position % capacity;
    return sample_count < until_wrap ? sample_count : until_wrap;
}

CT_RING_INLINE void ct_ring_write_samples(int16_t *ring, uint32_t capacity, uint32_t position, const int16_t *source,
                                          uint32_t sample_count) {
    const uint32_t contiguous_count = ct_ring_count_contiguous(capacity, position, sample_count);
    memcpy(ring + position % capacity, source, contiguous_count * sizeof *ring);
    memcpy(ring, source + contiguous_count, (sample_count - contiguous_count) * sizeof *ring);
}

CT_RING_INLINE void ct_ring_read_samples(const int16_t *ring, uint32_t capacity, uint32_t position, void *destination,
                                         uint32_t sample_count) {
    const uint32_t contiguous_count = ct_ring_count_contiguous(capacity, position, sample_count);
    memcpy(destination, ring + position % capacity, contiguous_count * sizeof *ring);
    memcpy((uint8_t *)destination + contiguous_count * sizeof *ring, ring,
           (sample_count - contiguous_count) * sizeof *ring);
}
