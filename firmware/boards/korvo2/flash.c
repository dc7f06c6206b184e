// The flash partition of the settings and the log. Callers verify their writes, so write and erase errors are ignored.
#include "board.h"
#include "esp_partition.h"
#include "korvo2.h"

static const esp_partition_t *partition;

void korvo2_init_flash(void) {
    partition = esp_partition_find_first(ESP_PARTITION_TYPE_ANY, ESP_PARTITION_SUBTYPE_ANY, "calltrap");
    ESP_ERROR_CHECK(
        partition && partition->size >= BOARD_FLASH_PAGE_COUNT * BOARD_FLASH_PAGE_BYTES ? ESP_OK : ESP_ERR_NOT_FOUND);
}

// A page that appeared blank would be erased, so a read error restarts the board.
void board_flash_read(uint32_t address, void *data, uint32_t byte_count) {
    ESP_ERROR_CHECK(esp_partition_read(partition, address, data, byte_count));
}

void board_flash_write(uint32_t address, const void *data, uint32_t byte_count) {
    esp_partition_write(partition, address, data, byte_count);
}

void board_flash_erase(uint32_t page_index) {
    esp_partition_erase_range(partition, page_index * BOARD_FLASH_PAGE_BYTES, BOARD_FLASH_PAGE_BYTES);
}
