#include "flash_log.h"

#include <string.h>

#include "flash_ring.h"
#include "record_header.h"

static ct_flash_ring ring = {.first_physical_page = CT_SETTINGS_PAGE_COUNT,
                             .page_count = BOARD_FLASH_PAGE_COUNT - CT_SETTINGS_PAGE_COUNT,
                             .protects_unflagged_pages = true};
static ct_flash_cursor copy_cursor;  // all earlier records are on the SD card
static ct_flash_cursor sector_end;   // end of the sector being written; in the same page
static uint32_t next_sequence, dropped_count;
static bool is_full;

void ct_flash_log_open(void) {
    ct_flash_ring_open(&ring);
    copy_cursor = (ct_flash_cursor){ct_flash_ring_get_oldest_page(&ring), 0};
    next_sequence = dropped_count = 0;
    ct_flash_log_has_backlog();  // the first scan is slow, so run it before acquisition starts
}

uint32_t ct_flash_log_append_record(ct_record_kind kind, const void *body, uint32_t body_bytes, const char *text) {
    uint8_t record[CT_MAX_RECORD_BYTES];
    ct_record_header header = ct_record_header_create(kind);
    header.sequence = next_sequence++;
    const uint32_t record_bytes = ct_record_serialize(record, &header, body, body_bytes, text);
    const uint8_t is_saved = ct_flash_ring_append_record(&ring, record, record_bytes);
    is_full = !is_saved;
    dropped_count += is_full;
    ct_framing_begin_reply(&(ct_request){0}, CT_MSG_NOTIFICATION);
    ct_framing_append_payload(&is_saved, sizeof is_saved);
    ct_framing_append_payload(record, record_bytes);
    ct_framing_end_reply();
    return header.sequence;
}

uint32_t ct_flash_log_get_next_sequence(void) { return next_sequence; }

uint32_t ct_flash_log_get_dropped_count(void) { return dropped_count; }

bool ct_flash_log_is_full(void) { return is_full; }

bool ct_flash_log_has_backlog(void) {
    while (copy_cursor.page < ring.end.page ||
           (copy_cursor.page == ring.end.page && copy_cursor.offset < ring.end.offset)) {
        ct_flash_entry entry;
        ct_flash_cursor next = copy_cursor;
        if (!ct_flash_ring_has_page_flag(&ring, copy_cursor.page, CT_PAGE_COPIED) &&
            ct_flash_ring_read_entry(&ring, &next, &entry)) {
            if (!entry.is_copied) return true;
            copy_cursor = next;
        } else if (copy_cursor.page < ring.end.page) {
            ct_flash_ring_set_page_flag(&ring, copy_cursor.page, CT_PAGE_COPIED);
            copy_cursor = (ct_flash_cursor){copy_cursor.page + 1, 0};
        } else {
            // The last page ends in a torn record or has an unexpected flag. Close it to further appends.
            copy_cursor.offset = ring.end.offset = BOARD_FLASH_PAGE_BYTES;
        }
    }
    return false;
}

void ct_flash_log_fill_sector(uint8_t sector[CT_SECTOR_BYTES]) {
    ct_flash_entry entry;
    uint32_t used_bytes = 0;
    sector_end = copy_cursor;
    for (ct_flash_cursor next = sector_end; ct_flash_ring_read_entry(&ring, &next, &entry); sector_end = next) {
        if (used_bytes + entry.record_bytes > CT_SECTOR_BYTES) break;
        memcpy(sector + used_bytes, entry.record, entry.record_bytes);
        used_bytes += entry.record_bytes;
    }
    memset(sector + used_bytes, 0, CT_SECTOR_BYTES - used_bytes);
}

void ct_flash_log_commit_sector(void) {
    ct_flash_entry entry;
    // A released page may have been erased during the SD card write.
    while (copy_cursor.page == sector_end.page && copy_cursor.offset < sector_end.offset &&
           ct_flash_ring_read_entry(&ring, &copy_cursor, &entry)) {
        ct_flash_ring_mark_entry_copied(&ring, entry.cursor);
    }
}

void ct_flash_log_send_page(const ct_request *request, uint32_t page) {
    ct_flash_entry entry;
    if (page < ct_flash_ring_get_oldest_page(&ring)) page = ct_flash_ring_get_oldest_page(&ring);
    if (page > ring.end.page) page = 0;
    ct_framing_begin_reply(request, CT_MSG_READ_LOG);
    ct_framing_append_payload(&page, sizeof page);
    for (ct_flash_cursor cursor = {page, 0}; ct_flash_ring_read_entry(&ring, &cursor, &entry);)
        ct_framing_append_payload(entry.record, entry.record_bytes);
    ct_framing_end_reply();
}

void ct_flash_log_release_pages(uint32_t page) {
    for (uint32_t old_page = ct_flash_ring_get_oldest_page(&ring); old_page < page && old_page < ring.end.page;
         old_page++) {
        ct_flash_ring_set_page_flag(&ring, old_page, CT_PAGE_RELEASED);
        is_full = false;
    }
}
