// Handlers for the requests of unattended operation, which docs/protocol.md describes.
#pragma once

#include <stdint.h>

#include "framing.h"

// Uptimes at which the effects of requests expire, so that a disconnected board resumes on its own.
typedef struct {
    uint64_t awake_until_us;
    uint64_t paused_until_us;
    uint64_t listen_until_us;
    uint64_t phase_until_us;  // end of the current schedule phase; setting the clock or the settings clears it
} ct_host_deadlines;

extern ct_host_deadlines ct_deadlines;

// Delays sleep, so that the host's next request is not lost.
void ct_command_extend_awake_deadline(void);

// A ct_request_handler.
ct_status_code ct_command_handle_request(const ct_request *request);
