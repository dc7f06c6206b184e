// The serial protocol's constants and payloads, specified in docs/protocol.md. Python reads them through cffi. Integers
// are little-endian, and structs have no padding.
#pragma once

#include <stdint.h>

#include "records.h"

enum {
    CT_PROTOCOL_VERSION = 1,
    CT_FRAME_END = 0xC0,
    CT_FRAME_ESCAPE = 0xDB,
    CT_ESCAPED_END = 0xDC,
    CT_ESCAPED_ESCAPE = 0xDD,
    CT_MAX_LOAD_BYTES = 2048,
};

// A reply has the kind of its request, with CT_MSG_REPLY_FLAG set.
typedef enum {
    CT_MSG_IDENTIFY = 1,
    CT_MSG_LOAD = 2,
    CT_MSG_RUN = 3,
    CT_MSG_TRACE = 4,
    CT_MSG_ERROR = 5,
    CT_MSG_GET_STATUS = 6,
    CT_MSG_SET_CLOCK = 7,
    CT_MSG_SET_SETTINGS = 8,
    CT_MSG_READ_LOG = 9,
    CT_MSG_RELEASE_LOG = 10,
    CT_MSG_PAUSE = 11,
    CT_MSG_NOTIFICATION = 12,  // unsolicited: a byte that is 1 if the record is stored in flash, then the record
    CT_MSG_REPLY_FLAG = 0x80,
} ct_message_kind;

// The result of handling a request. An error is sent as the uint32 payload of CT_MSG_ERROR.
typedef enum {
    CT_OK = 0,
    CT_ERR_UNSUPPORTED_VERSION = 1,
    CT_ERR_INVALID_REQUEST = 2,
    CT_ERR_NO_NETWORK = 3,
    CT_ERR_INVALID_STATE = 4,  // RUN without the loaded data or open stream that it needs, as after a reset
    CT_ERR_FLASH_WRITE = 5,    // the settings could not be stored
    CT_NOT_HANDLED = 0x100,    // internal: pass the request to the next handler
} ct_status_code;

// Starts every frame, in every protocol version. The payload and a CRC-32 of both follow.
typedef struct {
    uint8_t version;
    uint8_t kind;
    uint16_t sequence;  // a reply repeats that of its request
} ct_message_header;

// Followed by the names of the board, the runtime and the compiler, one per line.
typedef struct {
    uint32_t ticks_per_second;
    uint32_t setup_ticks;
    uint32_t ram_bytes;  // excluding the stack
    uint32_t clip_bytes;
    uint8_t digest[32];
} ct_identify_reply;

enum {
    CT_RUN_START = 1,         // begin a new stream
    CT_RUN_FINISH = 2,        // end the stream after these samples
    CT_RUN_NETWORK_ONLY = 4,  // the loaded bytes are the network's input
    CT_RUN_DETAILED = 8,      // also profile each frame's stages and each layer, at a few ticks each
};

// The board sends a CT_MSG_TRACE (a uint32 slot, then its output) as each traced slot ends. The reply then has the
// trace count and each slot's ticks, all uint32. Slots are the stages of stage.h, then the layers.
typedef struct {
    uint32_t byte_count;  // of loaded data to process
    uint32_t flags;
    uint32_t first_traced_slot;
} ct_run_request;

// Flags in the uint32 payload of CT_MSG_GET_STATUS.
enum {
    CT_STATUS_LISTEN = 1,  // listen for the next 5 s, regardless of the schedule
    CT_STATUS_TEST = 2,    // log a health record, which exercises the SD card
};

// Followed by the network's latest outputs, if the current run has any.
typedef struct {
    ct_record_header header;  // as for the next record
    ct_health_record health;  // with the current faults and the last second's levels
    ct_settings settings;
    uint32_t is_listening;
    uint32_t is_writing;  // the SD writer has pending work
    uint32_t led_mask;
    uint32_t reset_reason;
} ct_status_reply;
