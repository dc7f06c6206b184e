// On the ESP32-S3 these functions are in ROM. As there, memcpy and memset move 16 bytes per iteration, so their cycle
// counts are similar.
#include <stdint.h>
#include <string.h>

typedef uint32_t __attribute__((may_alias)) word;

static int is_aligned(const void *pointer) { return (uintptr_t)pointer % sizeof(word) == 0; }

void *memcpy(void *restrict target, const void *restrict source, size_t byte_count) {
    uint8_t *target_bytes = target;
    const uint8_t *source_bytes = source;
    if (is_aligned(target_bytes) && is_aligned(source_bytes)) {
        for (const uint8_t *end = source_bytes + (byte_count & ~(size_t)15); source_bytes != end;
             target_bytes += 16, source_bytes += 16) {
            word *target_words = (word *)target_bytes;
            const word *source_words = (const word *)source_bytes;
            const word first = source_words[0], second = source_words[1], third = source_words[2],
                       fourth = source_words[3];
            target_words[0] = first;
            target_words[1] = second;
            target_words[2] = third;
            target_words[3] = fourth;
        }
        for (byte_count &= 15; byte_count >= sizeof(word);
             byte_count -= sizeof(word), target_bytes += sizeof(word), source_bytes += sizeof(word)) {
            *(word *)target_bytes = *(const word *)source_bytes;
        }
    }
    while (byte_count--) {
        *target_bytes++ = *source_bytes++;
    }
    return target;
}

void *memmove(void *target, const void *source, size_t byte_count) {
    uint8_t *target_bytes = target;
    const uint8_t *source_bytes = source;
    if ((uintptr_t)target_bytes - (uintptr_t)source_bytes < byte_count) {
        while (byte_count--) {
            target_bytes[byte_count] = source_bytes[byte_count];
        }
        return target;
    }
    if (is_aligned(target_bytes) && is_aligned(source_bytes)) {
        for (; byte_count >= sizeof(word);
             byte_count -= sizeof(word), target_bytes += sizeof(word), source_bytes += sizeof(word)) {
            *(word *)target_bytes = *(const word *)source_bytes;
        }
    }
    while (byte_count--) {
        *target_bytes++ = *source_bytes++;
    }
    return target;
}

void *memset(void *target, int value, size_t byte_count) {
    uint8_t *target_bytes = target;
    const uint8_t byte = (uint8_t)value;
    for (; byte_count && !is_aligned(target_bytes); byte_count--) {
        *target_bytes++ = byte;
    }
    const word pattern = byte * 0x01010101u;
    for (const uint8_t *end = target_bytes + (byte_count & ~(size_t)15); target_bytes != end; target_bytes += 16) {
        word *target_words = (word *)target_bytes;
        target_words[0] = target_words[1] = target_words[2] = target_words[3] = pattern;
    }
    for (byte_count &= 15; byte_count >= sizeof(word); byte_count -= sizeof(word), target_bytes += sizeof(word)) {
        *(word *)target_bytes = pattern;
    }
    while (byte_count--) {
        *target_bytes++ = byte;
    }
    return target;
}

int memcmp(const void *first, const void *second, size_t byte_count) {
    const uint8_t *first_bytes = first, *second_bytes = second;
    for (size_t i = 0; i < byte_count; i++) {
        if (first_bytes[i] != second_bytes[i]) {
            return first_bytes[i] - second_bytes[i];
        }
    }
    return 0;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) {
        length++;
    }
    return length;
}
