// Fills record headers with the identity of this boot and the current time.
#pragma once

#include "records.h"

// Call once, before the first header is created.
void ct_record_header_init(uint32_t boot_number);

// Returns a header for the current time. Its magic, version, size and sequence number are 0.
ct_record_header ct_record_header_create(ct_record_kind kind);
