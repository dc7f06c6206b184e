// The write-ahead log in flash. Every record is stored here first, so acquisition never waits for the SD card.
// A record is erased only after the SD card or a host has received it. Until then, a full log drops new records.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "framing.h"
#include "records.h"

// Call once, at boot.
void ct_flash_log_open(void);

// Stores a record, then sends it as a notification. Returns its sequence number, even if the record was dropped.
uint32_t ct_flash_log_append_record(ct_record_kind kind, const void *body, uint32_t body_bytes, const char *text);

uint32_t ct_flash_log_get_next_sequence(void);

// Returns the number of records dropped since boot.
uint32_t ct_flash_log_get_dropped_count(void);

// Returns whether the latest record was dropped, with no page released since.
bool ct_flash_log_is_full(void);

// Returns whether any record has not been copied to the SD card. Also flags the pages that are fully copied.
bool ct_flash_log_has_backlog(void);

// Fills `sector` with the oldest records of the backlog, padded with zeros.
void ct_flash_log_fill_sector(uint8_t sector[CT_SECTOR_BYTES]);

// Marks the records of the last filled sector as copied. Call once the SD card has stored it.
void ct_flash_log_commit_sector(void);

// Replies with the number and records of the first page at or after `page`. The number is 0 if there is none.
void ct_flash_log_send_page(const ct_request *request, uint32_t page);

// Allows the pages before `page`, which a host has received, to be erased when their space is needed.
void ct_flash_log_release_pages(uint32_t page);
