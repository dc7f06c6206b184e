// An append-only ring of flash pages that holds records. A power loss never corrupts an earlier record.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "board.h"

enum { CT_SETTINGS_PAGE_COUNT = 4 };  // the first physical pages; the log has the rest

typedef struct {
    uint32_t page;    // logical page number: it counts from 1 and never wraps
    uint32_t offset;  // in bytes; 0 denotes the page's first entry
} ct_flash_cursor;

typedef struct {
    uint32_t first_physical_page;
    uint32_t page_count;
    bool protects_unflagged_pages;  // if true, only a page with a ct_page_flag may be erased
    ct_flash_cursor end;            // position of the next entry
} ct_flash_ring;

typedef struct {
    ct_flash_cursor cursor;
    bool is_copied;  // to the SD card
    uint32_t record_bytes;
    uint8_t record[CT_MAX_RECORD_BYTES];
} ct_flash_entry;

// Flags are write-once: only erasing the page clears them.
typedef enum { CT_PAGE_COPIED, CT_PAGE_RELEASED, CT_PAGE_FLAG_COUNT } ct_page_flag;

// Scans the flash and sets `ring->end`. The other members must be set.
void ct_flash_ring_open(ct_flash_ring *ring);

// Returns the lowest logical page number that the ring can still hold.
uint32_t ct_flash_ring_get_oldest_page(const ct_flash_ring *ring);

// Appends a record and verifies it by reading it back. Returns false if the ring is full or verification fails.
bool ct_flash_ring_append_record(ct_flash_ring *ring, const uint8_t *record, uint32_t record_bytes);

// Reads the entry at `cursor` and advances `cursor`. Returns false after the page's last valid entry.
bool ct_flash_ring_read_entry(const ct_flash_ring *ring, ct_flash_cursor *cursor, ct_flash_entry *entry);

void ct_flash_ring_mark_entry_copied(const ct_flash_ring *ring, ct_flash_cursor cursor);
void ct_flash_ring_set_page_flag(const ct_flash_ring *ring, uint32_t page, ct_page_flag flag);

// Also returns true for a page that does not exist.
bool ct_flash_ring_has_page_flag(const ct_flash_ring *ring, uint32_t page, ct_page_flag flag);
