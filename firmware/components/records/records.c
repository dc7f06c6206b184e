#include "records.h"

#include <stddef.h>
#include <string.h>

#include "checksum.h"

enum { CRC_BYTES = sizeof(uint32_t), PREFIX_BYTES = offsetof(ct_record_header, device) };

_Static_assert(sizeof(ct_record_header) + sizeof(ct_health_record) + CT_MAX_TEXT_BYTES + CRC_BYTES <=
                   CT_MAX_RECORD_BYTES,
               "the largest body and text must fit in CT_MAX_RECORD_BYTES");

// The stored layout, which docs/card.md repeats.
_Static_assert(offsetof(ct_record_header, device) == 6 && offsetof(ct_record_header, boot) == 12 &&
                   offsetof(ct_record_header, uptime_us) == 24 && offsetof(ct_record_header, model) == 40 &&
                   sizeof(ct_record_header) == 48,
               "ct_record_header must match format version 1");
_Static_assert(sizeof(ct_boot_record) == 36 && sizeof(ct_clock_record) == 8 && sizeof(ct_run_state) == 32 &&
                   sizeof(ct_run_record) == 40 && sizeof(ct_event_record) == 56 && sizeof(ct_health_record) == 88,
               "record bodies must match format version 1");

uint32_t ct_record_serialize(uint8_t *record, ct_record_header *header, const void *body, uint32_t body_bytes,
                             const char *text) {
    uint32_t byte_count = (uint32_t)sizeof *header + body_bytes;
    memcpy(record + sizeof *header, body, body_bytes);
    for (uint32_t index = 0; index < CT_MAX_TEXT_BYTES && text[index]; index++)
        record[byte_count++] = (uint8_t)text[index];
    header->magic = CT_RECORD_MAGIC;
    header->version = CT_RECORD_VERSION;
    header->record_bytes = (uint16_t)(byte_count + CRC_BYTES);
    memcpy(record, header, sizeof *header);
    const uint32_t crc = ct_checksum_update_crc32(0, record, byte_count);
    memcpy(record + byte_count, &crc, CRC_BYTES);
    return header->record_bytes;
}

uint32_t ct_record_get_valid_size(const uint8_t *data, uint32_t available_bytes) {
    ct_record_header header;
    uint32_t crc;
    if (available_bytes < PREFIX_BYTES) return 0;
    memcpy(&header, data, PREFIX_BYTES);
    if (header.magic != CT_RECORD_MAGIC || header.record_bytes < sizeof header + CRC_BYTES) return 0;
    if (header.record_bytes > available_bytes || header.record_bytes > CT_MAX_RECORD_BYTES) return 0;
    memcpy(&crc, data + header.record_bytes - CRC_BYTES, CRC_BYTES);
    return crc == ct_checksum_update_crc32(0, data, (uint32_t)header.record_bytes - CRC_BYTES) ? header.record_bytes
                                                                                               : 0;
}

uint32_t ct_record_find_next(const uint8_t *data, uint32_t available_bytes, uint32_t offset) {
    while (offset < available_bytes && !ct_record_get_valid_size(data + offset, available_bytes - offset)) offset++;
    return offset < available_bytes ? offset : available_bytes;
}
