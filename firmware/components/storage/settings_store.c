#include "settings_store.h"

#include <string.h>

#include "flash_ring.h"
#include "record_header.h"

static ct_flash_ring ring = {.page_count = CT_SETTINGS_PAGE_COUNT};
static ct_settings current_settings;

uint32_t ct_settings_store_open(void) {
    ct_record_header header = {0};
    ct_flash_entry entry;
    ct_settings_set_defaults(&current_settings);
    ct_flash_ring_open(&ring);
    for (uint32_t page = ct_flash_ring_get_oldest_page(&ring); page <= ring.end.page; page++) {
        for (ct_flash_cursor cursor = {page, 0}; ct_flash_ring_read_entry(&ring, &cursor, &entry);) {
            ct_settings settings;
            memcpy(&header, entry.record, sizeof header);
            if (header.version != CT_RECORD_VERSION || header.kind != CT_RECORD_SETTINGS) continue;
            if (entry.record_bytes != sizeof header + sizeof settings + sizeof(uint32_t)) continue;
            memcpy(&settings, entry.record + sizeof header, sizeof settings);
            if (ct_settings_validate(&settings) == CT_SETTINGS_OK) current_settings = settings;
        }
    }
    return header.boot;
}

const ct_settings *ct_settings_store_get_current(void) { return &current_settings; }

bool ct_settings_store_save(const ct_settings *settings) {
    uint8_t record[CT_MAX_RECORD_BYTES];
    ct_record_header header = ct_record_header_create(CT_RECORD_SETTINGS);
    if (!ct_flash_ring_append_record(&ring, record,
                                     ct_record_serialize(record, &header, settings, sizeof *settings, "")))
        return false;
    memmove(&current_settings, settings, sizeof current_settings);
    return true;
}
