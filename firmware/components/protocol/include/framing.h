// Serial framing: SLIP around a header, a payload and a CRC-32. Only the application task may call these functions.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol.h"

typedef struct {
    ct_message_header header;
    const uint8_t *payload;  // unaligned; valid until the next call of ct_framing_receive_request
    uint32_t payload_bytes;
} ct_request;

// Reads from the serial line once, so that continuous input cannot starve the caller's other work.
void ct_framing_poll_serial(void);

// Decodes the next valid frame that the polled bytes complete, and discards invalid ones.
// Call until it returns false before polling again.
bool ct_framing_receive_request(ct_request *request);

// Streams a reply of `kind` with the sequence number of `request`: begin, append any number of times, then end.
void ct_framing_begin_reply(const ct_request *request, uint8_t kind);
void ct_framing_append_payload(const void *data, uint32_t byte_count);
void ct_framing_end_reply(void);

// Sends a complete reply whose payload is `data`.
void ct_framing_send_reply(const ct_request *request, uint8_t kind, const void *data, uint32_t byte_count);

// Copies the payload to `value`. Returns false, copying nothing, unless its size is exactly `byte_count`.
bool ct_framing_unpack_payload(const ct_request *request, void *value, uint32_t byte_count);
