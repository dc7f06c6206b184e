// Formats text without a C library. Output that does not fit is truncated, and is always NUL-terminated.
#pragma once

#include <stdint.h>

typedef struct {
    char *next;  // position of the next character; initially the start of a buffer of at least one byte
    char *end;   // one past the last byte of the buffer
} ct_string_builder;

void ct_string_append_text(ct_string_builder *builder, const char *text);

// Appends `text` with a space in place of each control character.
void ct_string_append_printable(ct_string_builder *builder, const char *text);

// Appends `value` in decimal, zero-padded to `min_digits`.
void ct_string_append_uint(ct_string_builder *builder, uint64_t value, uint32_t min_digits);

// Appends two lowercase hexadecimal digits per byte.
void ct_string_append_hex(ct_string_builder *builder, const uint8_t *bytes, uint32_t byte_count);

// Appends `millionths` / 10^6 with six decimal places.
void ct_string_append_millionths(ct_string_builder *builder, uint64_t millionths);

// Appends `utc_us`, in microseconds since the Unix epoch, as an ISO 8601 timestamp.
void ct_string_append_timestamp(ct_string_builder *builder, uint64_t utc_us);
