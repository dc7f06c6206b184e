// The microSD card, through FatFs directly. ESP-IDF's mount helper is not used, so no code that formats is linked.
#include <string.h>

#include "board.h"
#include "diskio_impl.h"
#include "diskio_sdmmc.h"
#include "driver/gpio.h"
#include "driver/sdmmc_host.h"
#include "ff.h"
#include "korvo2.h"
#include "sdmmc_cmd.h"

#define DRIVE ""  // drive 0

static sdmmc_card_t card;
static FATFS volume;
static FIL files[BOARD_FILE_COUNT];
static bool is_rewound[BOARD_FILE_COUNT];
static bool is_host_started;

// Reacquires the board lock after a card operation. There is no card-detect pin, but a removed or replaced card does
// not respond to a status command.
static board_sd_status lock_and_convert_result(FRESULT result) {
    board_sd_status status = result == FR_OK       ? BOARD_SD_OK
                             : result == FR_DENIED ? BOARD_SD_ERR_FULL
                                                   : BOARD_SD_ERR_UNUSABLE;
    if (status && sdmmc_get_status(&card) != ESP_OK) status = BOARD_SD_ERR_MISSING;
    board_lock();
    return status;
}

static esp_err_t init_card(void) {
    const sdmmc_host_t host = SDMMC_HOST_DEFAULT();
    sdmmc_slot_config_t slot = SDMMC_SLOT_CONFIG_DEFAULT();
    slot.width = 1;
    slot.clk = PIN_CARD_CLK;
    slot.cmd = PIN_CARD_CMD;
    slot.d0 = PIN_CARD_D0;
    slot.flags = SDMMC_SLOT_FLAG_INTERNAL_PULLUP;
    is_host_started = sdmmc_host_init() == ESP_OK && sdmmc_host_init_slot(host.slot, &slot) == ESP_OK;
    // The card stays mounted through sleep, so its lines must not float then.
    gpio_sleep_sel_dis(PIN_CARD_CLK);
    gpio_sleep_sel_dis(PIN_CARD_CMD);
    gpio_sleep_sel_dis(PIN_CARD_D0);
    return is_host_started ? sdmmc_card_init(&host, &card) : ESP_FAIL;
}

board_sd_status board_sd_mount(void) {
    board_unlock();
    if (init_card() != ESP_OK) {
        board_lock();
        return BOARD_SD_ERR_MISSING;
    }
    ff_diskio_register_sdmmc(0, &card);
    return lock_and_convert_result(f_mount(&volume, DRIVE, 1));
}

void board_sd_unmount(void) {
    board_unlock();
    f_unmount(DRIVE);
    ff_diskio_unregister(0);
    if (is_host_started) sdmmc_host_deinit_slot(SDMMC_HOST_SLOT_1);
    is_host_started = false;
    board_lock();
}

uint64_t board_sd_get_free_bytes(void) {
    DWORD free_clusters;
    FATFS *file_system;
    board_unlock();
    if (lock_and_convert_result(f_getfree(DRIVE, &free_clusters, &file_system))) return 0;
    return (uint64_t)free_clusters * file_system->csize * CT_SECTOR_BYTES;
}

static FRESULT create_parent_directories(const char *path) {
    char parent[BOARD_MAX_PATH_BYTES] = {0};
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        memcpy(parent, path, (size_t)(slash - path));
        const FRESULT result = f_mkdir(parent);
        if (result != FR_OK && result != FR_EXIST) return result;
    }
    return FR_OK;
}

board_sd_status board_sd_create_file(board_file file, const char *path) {
    board_unlock();
    is_rewound[file] = false;
    const FRESULT result = create_parent_directories(path);
    return lock_and_convert_result(result == FR_OK ? f_open(&files[file], path, FA_READ | FA_WRITE | FA_CREATE_NEW)
                                                   : result);
}

// A worn card may acknowledge a write without storing it, and the driver ignores the error bits of its status.
static FRESULT verify_written_data(FIL *file, const uint8_t *data, uint32_t byte_count) {
    static uint8_t sector[CT_SECTOR_BYTES] __attribute__((aligned(4)));
    FRESULT result = f_lseek(file, f_tell(file) - byte_count);
    for (UINT read_bytes, verified_bytes = 0; result == FR_OK && verified_bytes < byte_count;
         verified_bytes += sizeof sector) {
        result = f_read(file, sector, sizeof sector, &read_bytes);
        if (result == FR_OK && (read_bytes < sizeof sector || memcmp(sector, data + verified_bytes, read_bytes) != 0))
            result = FR_DISK_ERR;
    }
    return result;
}

// FatFs reads and writes whole sectors without buffering, and the driver blocks until the card has stored them.
board_sd_status board_sd_write_file(board_file file, const void *data, uint32_t byte_count) {
    UINT written_bytes;
    board_unlock();
    FRESULT result = f_write(&files[file], data, byte_count, &written_bytes);
    if (result == FR_OK && written_bytes < byte_count) result = FR_DENIED;
    return lock_and_convert_result(
        result == FR_OK && is_rewound[file] ? verify_written_data(&files[file], data, byte_count) : result);
}

board_sd_status board_sd_rewind_file(board_file file) {
    board_unlock();
    is_rewound[file] = true;
    const FRESULT result = f_sync(&files[file]);
    return lock_and_convert_result(result == FR_OK ? f_lseek(&files[file], 0) : result);
}

board_sd_status board_sd_close_file(board_file file) {
    board_unlock();
    return lock_and_convert_result(f_close(&files[file]));
}
