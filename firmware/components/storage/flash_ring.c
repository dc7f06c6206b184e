#include "flash_ring.h"

#include <stddef.h>
#include <string.h>

#include "checksum.h"

#define PAGE_MAGIC 0x31475043u  // "CPG1"
#define FLAG_CLEAR UINT32_MAX   // a flag is written after the action that it records, so a torn flag counts as set
#define MAX_PAGE_NUMBER 0x7FFFFFFFu

// Starts a page. Each entry after it is a flag, a record, and padding to a multiple of four bytes.
typedef struct {
    uint32_t magic;
    uint32_t number;
    uint32_t crc;  // of `magic` and `number`
    uint32_t flags[CT_PAGE_FLAG_COUNT];
} page_header;

// The stored layout, which docs/card.md repeats.
_Static_assert(offsetof(page_header, flags) == 12 && sizeof(page_header) == 20,
               "page_header must match format version 1");

enum { FLAG_BYTES = sizeof(uint32_t), MAX_APPEND_ATTEMPTS = 2 };

static uint32_t get_entry_bytes(uint32_t record_bytes) { return FLAG_BYTES + (record_bytes + 3) / 4 * 4; }

static uint32_t get_physical_page(const ct_flash_ring *ring, uint32_t page) {
    return ring->first_physical_page + page % ring->page_count;
}

static uint32_t get_address(const ct_flash_ring *ring, ct_flash_cursor cursor) {
    return get_physical_page(ring, cursor.page) * BOARD_FLASH_PAGE_BYTES + cursor.offset;
}

static uint32_t compute_header_crc(const page_header *header) {
    return ct_checksum_update_crc32(0, header, offsetof(page_header, crc));
}

// Reads the header of the physical page that `page` maps to. Returns its page number, or 0 if it is invalid.
static uint32_t read_header(const ct_flash_ring *ring, uint32_t page, page_header *header) {
    board_flash_read(get_address(ring, (ct_flash_cursor){page, 0}), header, sizeof *header);
    const bool is_valid =
        header->magic == PAGE_MAGIC && header->crc == compute_header_crc(header) && header->number <= MAX_PAGE_NUMBER;
    return is_valid && get_physical_page(ring, header->number) == get_physical_page(ring, page) ? header->number : 0;
}

static bool has_page(const ct_flash_ring *ring, uint32_t page, page_header *header) {
    return page > 0 && read_header(ring, page, header) == page;
}

static bool is_erased_from(const ct_flash_ring *ring, ct_flash_cursor cursor) {
    for (uint32_t word; cursor.offset < BOARD_FLASH_PAGE_BYTES; cursor.offset += sizeof word) {
        board_flash_read(get_address(ring, cursor), &word, sizeof word);
        if (word != UINT32_MAX) return false;
    }
    return true;
}

static void write_flag(uint32_t address) {
    const uint32_t flag = 0;
    board_flash_write(address, &flag, sizeof flag);
}

void ct_flash_ring_open(ct_flash_ring *ring) {
    page_header header;
    ct_flash_cursor end = {0};
    for (uint32_t index = 0; index < ring->page_count; index++) {
        const uint32_t number = read_header(ring, index, &header);
        if (number > end.page) end.page = number;
    }
    ct_flash_entry entry;
    bool has_entries = false;
    while (ct_flash_ring_read_entry(ring, &end, &entry)) has_entries = true;
    // An empty last page is reused; otherwise repeated power losses would advance the ring and erase its records.
    if (!has_entries && end.page > 0) end.page--;
    if (!has_entries || !is_erased_from(ring, end)) end.offset = BOARD_FLASH_PAGE_BYTES;
    ring->end = end;
}

uint32_t ct_flash_ring_get_oldest_page(const ct_flash_ring *ring) {
    return ring->end.page >= ring->page_count ? ring->end.page - ring->page_count + 1 : 1;
}

static bool begin_page(ct_flash_ring *ring) {
    const uint32_t page = ring->end.page + 1, replaced_page = page > ring->page_count ? page - ring->page_count : 0;
    if (ring->protects_unflagged_pages && !ct_flash_ring_has_page_flag(ring, replaced_page, CT_PAGE_COPIED) &&
        !ct_flash_ring_has_page_flag(ring, replaced_page, CT_PAGE_RELEASED)) {
        return false;
    }
    page_header header = {.magic = PAGE_MAGIC, .number = page};
    header.crc = compute_header_crc(&header);
    board_flash_erase(get_physical_page(ring, page));
    board_flash_write(get_address(ring, (ct_flash_cursor){page, 0}), &header, offsetof(page_header, flags));
    ring->end = (ct_flash_cursor){page, sizeof header};
    return true;
}

bool ct_flash_ring_append_record(ct_flash_ring *ring, const uint8_t *record, uint32_t record_bytes) {
    for (uint32_t attempt = 0; attempt < MAX_APPEND_ATTEMPTS; attempt++) {
        if (ring->end.offset + get_entry_bytes(record_bytes) > BOARD_FLASH_PAGE_BYTES && !begin_page(ring))
            return false;
        board_flash_write(get_address(ring, ring->end) + FLAG_BYTES, record, record_bytes);
        ct_flash_entry entry;
        if (ct_flash_ring_read_entry(ring, &ring->end, &entry) && !entry.is_copied &&
            entry.record_bytes == record_bytes && memcmp(entry.record, record, record_bytes) == 0) {
            return true;
        }
        ring->end.offset = BOARD_FLASH_PAGE_BYTES;
    }
    return false;
}

bool ct_flash_ring_read_entry(const ct_flash_ring *ring, ct_flash_cursor *cursor, ct_flash_entry *entry) {
    page_header header;
    if (cursor->offset == 0) cursor->offset = sizeof header;
    if (cursor->offset + FLAG_BYTES >= BOARD_FLASH_PAGE_BYTES || !has_page(ring, cursor->page, &header)) return false;
    const uint32_t address = get_address(ring, *cursor),
                   remaining_bytes = BOARD_FLASH_PAGE_BYTES - cursor->offset - FLAG_BYTES;
    const uint32_t available_bytes =
        remaining_bytes < sizeof entry->record ? remaining_bytes : (uint32_t)sizeof entry->record;
    uint32_t flag;
    board_flash_read(address, &flag, sizeof flag);
    board_flash_read(address + FLAG_BYTES, entry->record, available_bytes);
    entry->cursor = *cursor;
    entry->is_copied = flag != FLAG_CLEAR;
    entry->record_bytes = ct_record_get_valid_size(entry->record, available_bytes);
    if (entry->record_bytes) cursor->offset += get_entry_bytes(entry->record_bytes);
    return entry->record_bytes > 0;
}

void ct_flash_ring_mark_entry_copied(const ct_flash_ring *ring, ct_flash_cursor cursor) {
    write_flag(get_address(ring, cursor));
}

void ct_flash_ring_set_page_flag(const ct_flash_ring *ring, uint32_t page, ct_page_flag flag) {
    const uint32_t offset = (uint32_t)offsetof(page_header, flags) + (uint32_t)flag * FLAG_BYTES;
    if (!ct_flash_ring_has_page_flag(ring, page, flag)) write_flag(get_address(ring, (ct_flash_cursor){page, offset}));
}

bool ct_flash_ring_has_page_flag(const ct_flash_ring *ring, uint32_t page, ct_page_flag flag) {
    page_header header;
    return !has_page(ring, page, &header) || header.flags[flag] != FLAG_CLEAR;
}
