#include "framing.h"

#include <stddef.h>
#include <string.h>

#include "board.h"
#include "checksum.h"

enum { CRC_BYTES = sizeof(uint32_t), WIRE_BUFFER_BYTES = 1024 };

#define CRC32_RESIDUE 0x2144DF1Cu  // the CRC-32 of any data followed by its own CRC-32

// The wire layout, which toolchain/device/framing.py and docs/protocol.md repeat.
_Static_assert(offsetof(ct_message_header, kind) == 1 && offsetof(ct_message_header, sequence) == 2 &&
                   sizeof(ct_message_header) == 4,
               "ct_message_header must match protocol version 1");
_Static_assert(sizeof(ct_identify_reply) == 48 && sizeof(ct_run_request) == 12 && sizeof(ct_status_reply) == 200,
               "payloads must match protocol version 1");

static struct {
    uint8_t wire_buffer[WIRE_BUFFER_BYTES];
    uint32_t read_index, wire_length;
    uint8_t frame[sizeof(ct_message_header) + sizeof(uint32_t) + CT_MAX_LOAD_BYTES + CRC_BYTES];
    uint32_t length;  // sizeof frame + 1 after an overflow
    bool is_escaped;
} receiver;

static struct {
    uint8_t wire_buffer[WIRE_BUFFER_BYTES];
    uint32_t length;
    uint32_t crc;
} transmitter;

static bool finish_frame(ct_request *request) {
    const uint32_t length = receiver.length, overhead_bytes = sizeof(ct_message_header) + CRC_BYTES;
    receiver.length = 0;
    receiver.is_escaped = false;
    if (length < overhead_bytes || length > sizeof receiver.frame) return false;
    if (ct_checksum_update_crc32(0, receiver.frame, length) != CRC32_RESIDUE) return false;
    memcpy(&request->header, receiver.frame, sizeof(ct_message_header));
    request->payload = receiver.frame + sizeof(ct_message_header);
    request->payload_bytes = length - overhead_bytes;
    return true;
}

void ct_framing_poll_serial(void) {
    receiver.read_index = 0;
    receiver.wire_length = board_serial_read(receiver.wire_buffer, sizeof receiver.wire_buffer);
}

bool ct_framing_receive_request(ct_request *request) {
    while (receiver.read_index < receiver.wire_length) {
        uint8_t byte = receiver.wire_buffer[receiver.read_index++];
        if (byte == CT_FRAME_END) {
            if (finish_frame(request)) return true;
        } else if (byte == CT_FRAME_ESCAPE) {
            receiver.is_escaped = true;
        } else {
            if (receiver.is_escaped) byte = byte == CT_ESCAPED_END ? CT_FRAME_END : CT_FRAME_ESCAPE;
            receiver.is_escaped = false;
            if (receiver.length < sizeof receiver.frame) receiver.frame[receiver.length] = byte;
            if (receiver.length <= sizeof receiver.frame) receiver.length++;
        }
    }
    return false;
}

static void flush_output(void) {
    board_serial_write(transmitter.wire_buffer, transmitter.length);
    transmitter.length = 0;
}

static inline void put_byte(uint8_t byte) {
    if (transmitter.length == sizeof transmitter.wire_buffer) flush_output();
    transmitter.wire_buffer[transmitter.length++] = byte;
}

void ct_framing_begin_reply(const ct_request *request, uint8_t kind) {
    const ct_message_header header = {CT_PROTOCOL_VERSION, kind | CT_MSG_REPLY_FLAG, request->header.sequence};
    put_byte(CT_FRAME_END);  // terminates any preceding line noise
    transmitter.crc = 0;
    ct_framing_append_payload(&header, sizeof header);
}

void ct_framing_append_payload(const void *data, uint32_t byte_count) {
    transmitter.crc = ct_checksum_update_crc32(transmitter.crc, data, byte_count);
    for (const uint8_t *byte = data; byte_count > 0; byte_count--, byte++) {
        if (*byte == CT_FRAME_END || *byte == CT_FRAME_ESCAPE) {
            put_byte(CT_FRAME_ESCAPE);
            put_byte(*byte == CT_FRAME_END ? CT_ESCAPED_END : CT_ESCAPED_ESCAPE);
        } else {
            put_byte(*byte);
        }
    }
}

void ct_framing_end_reply(void) {
    const uint32_t crc = transmitter.crc;
    ct_framing_append_payload(&crc, sizeof crc);
    put_byte(CT_FRAME_END);
    flush_output();
}

void ct_framing_send_reply(const ct_request *request, uint8_t kind, const void *data, uint32_t byte_count) {
    ct_framing_begin_reply(request, kind);
    ct_framing_append_payload(data, byte_count);
    ct_framing_end_reply();
}

bool ct_framing_unpack_payload(const ct_request *request, void *value, uint32_t byte_count) {
    if (request->payload_bytes != byte_count) return false;
    memcpy(value, request->payload, byte_count);
    return true;
}
