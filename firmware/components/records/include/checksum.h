// The CRC-32 of records, flash page headers and serial frames.
#pragma once

#include <stdint.h>

// Returns zlib's CRC-32 of `data`, continuing from `crc` (0 to start).
uint32_t ct_checksum_update_crc32(uint32_t crc, const void *data, uint32_t byte_count);
