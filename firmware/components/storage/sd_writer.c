#include "sd_writer.h"

#include <string.h>

#include "board.h"
#include "flash_log.h"
#include "record_header.h"
#include "string_builder.h"
#include "time_units.h"

#define RETRY_PERIOD_US (10 * CT_SECOND_US)
#define SLOW_STEP_US (3 * CT_SECOND_US)      // a working card may need a second to initialize or create directories
#define STEP_TIMEOUT_US (10 * CT_MINUTE_US)  // counting a large card's free space can take minutes

enum {
    LOG_RESERVE_BYTES = 32 << 20,  // free space that clips may not use
    FILES_PER_DIRECTORY = 1000,    // FAT scans a directory linearly, and limits it to 65,536 entries
    SLOW_WRITE_MS = 500,
};

static uint8_t buffer[8 * CT_SECTOR_BYTES] __attribute__((aligned(4)));

static struct {
    bool is_mounted, is_clip_open, is_stepping, is_writing, is_battery_low;
    board_sd_status last_error;  // the error that caused the last unmount
    uint32_t log_file_count, free_log_sectors;
    uint32_t slowest_write_ms;
    uint64_t free_bytes, retry_us, step_start_us, write_start_us;
} writer;

static const ct_clip_source *clip_source;

// Each boot has its own directory, so it never modifies a directory that holds an earlier boot's files.
static board_sd_status create_file(board_file file, const char *directory_prefix, uint32_t file_number,
                                   const char *suffix) {
    const ct_record_header header = ct_record_header_create(CT_RECORD_BOOT);
    char path[BOARD_MAX_PATH_BYTES];
    ct_string_builder builder = {path, path + sizeof path};
    ct_string_append_text(&builder, "calltrap/");
    ct_string_append_hex(&builder, header.device, sizeof header.device);
    ct_string_append_text(&builder, "-");
    ct_string_append_uint(&builder, header.boot, 5);
    ct_string_append_text(&builder, "-");
    ct_string_append_hex(&builder, (const uint8_t *)&header.nonce, sizeof header.nonce);
    ct_string_append_text(&builder, directory_prefix);
    ct_string_append_uint(&builder, file_number / FILES_PER_DIRECTORY, 3);
    ct_string_append_text(&builder, "/");
    ct_string_append_uint(&builder, file_number, 8);
    ct_string_append_text(&builder, suffix);
    return board_sd_create_file(file, path);
}

static board_sd_status write_buffer(board_file file, uint32_t byte_count) {
    writer.is_writing = true;
    writer.write_start_us = board_get_uptime_us();
    const board_sd_status status = board_sd_write_file(file, buffer, byte_count);
    if (!status) writer.slowest_write_ms = ct_sd_writer_get_slowest_write_ms();
    writer.is_writing = false;
    return status;
}

// A log file is preallocated, so that writing a record modifies neither its directory nor the FAT.
static board_sd_status create_log_file(void) {
    board_sd_status status = create_file(BOARD_LOG_FILE, "/log", writer.log_file_count++, ".ctl");
    memset(buffer, 0, sizeof buffer);
    for (uint32_t byte_count = 0; !status && byte_count < CT_LOG_FILE_SECTORS * CT_SECTOR_BYTES;
         byte_count += sizeof buffer) {
        status = write_buffer(BOARD_LOG_FILE, sizeof buffer);
    }
    if (status || (status = board_sd_rewind_file(BOARD_LOG_FILE))) return status;
    writer.free_log_sectors = CT_LOG_FILE_SECTORS;
    writer.free_bytes = board_sd_get_free_bytes();
    return BOARD_SD_OK;
}

// Each sector receives records once, so a torn write cannot destroy earlier records.
static board_sd_status copy_records(void) {
    if (writer.free_log_sectors == 0) {
        // Require space for the directories too; otherwise each attempt would leave a truncated file.
        return writer.free_bytes < 4 * CT_LOG_FILE_SECTORS * CT_SECTOR_BYTES ? BOARD_SD_ERR_FULL : create_log_file();
    }
    ct_flash_log_fill_sector(buffer);
    const board_sd_status status = write_buffer(BOARD_LOG_FILE, CT_SECTOR_BYTES);
    if (status) return status;
    ct_flash_log_commit_sector();
    writer.last_error = BOARD_SD_OK;
    return --writer.free_log_sectors ? BOARD_SD_OK : board_sd_close_file(BOARD_LOG_FILE);
}

static board_sd_status create_clip_file(void) {
    uint32_t sequence;
    board_sd_status status = BOARD_SD_OK;
    if (clip_source->begin_clip(&sequence) && writer.free_bytes >= LOG_RESERVE_BYTES) {
        status = create_file(BOARD_CLIP_FILE, "/clips", sequence, ".wav");
        writer.is_clip_open = !status;
    }
    if (!writer.is_clip_open) clip_source->finish_clip(false);
    return status;
}

static board_sd_status write_clip_chunk(void) {
    const uint32_t byte_count = clip_source->read_clip(buffer, sizeof buffer);
    const board_sd_status status =
        byte_count ? write_buffer(BOARD_CLIP_FILE, byte_count) : board_sd_close_file(BOARD_CLIP_FILE);
    if (byte_count || status) return status;
    clip_source->finish_clip(true);
    writer.is_clip_open = false;
    writer.free_bytes = board_sd_get_free_bytes();
    return BOARD_SD_OK;
}

static void unmount_card(void) {
    if (writer.is_clip_open) clip_source->finish_clip(false);
    writer.is_mounted = writer.is_clip_open = false;
    writer.free_log_sectors = 0;
    board_sd_unmount();
}

static board_sd_status mount_card(void) {
    const board_sd_status status = board_sd_mount();
    writer.free_bytes = status ? 0 : board_sd_get_free_bytes();
    writer.is_mounted = !status;
    return status;
}

static bool has_work(void) {
    return writer.is_clip_open || clip_source->has_ready_clip() || ct_flash_log_has_backlog();
}

static bool can_access_card(void) {
    return writer.is_mounted || (board_get_uptime_us() >= writer.retry_us && !writer.is_battery_low);
}

static board_sd_status run_next_operation(void) {
    if (!writer.is_mounted) return mount_card();
    if (ct_flash_log_has_backlog()) return copy_records();
    return writer.is_clip_open ? write_clip_chunk() : create_clip_file();
}

void ct_sd_writer_init(const ct_clip_source *source) { clip_source = source; }

void ct_sd_writer_set_low_battery(bool is_low) { writer.is_battery_low = is_low; }

bool ct_sd_writer_step(void) {
    if (!ct_sd_writer_is_busy()) return false;
    writer.is_stepping = true;
    writer.step_start_us = board_get_uptime_us();
    const board_sd_status status = has_work() ? run_next_operation() : BOARD_SD_OK;
    if (status) {
        // A card replaced between two writes fails the second and only needs remounting, so the first retry is
        // immediate.
        writer.retry_us = board_get_uptime_us() + (writer.last_error ? RETRY_PERIOD_US : 0);
        writer.last_error = status;
    }
    // On a low battery, complete the pending work and unmount, before a brownout can interrupt a write.
    if (status || (writer.is_battery_low && !has_work())) unmount_card();
    writer.is_stepping = false;
    return true;
}

bool ct_sd_writer_is_busy(void) { return writer.is_stepping || (can_access_card() && has_work()); }

static bool is_step_longer_than(uint64_t duration_us) {
    return writer.is_stepping && board_get_uptime_us() - writer.step_start_us > duration_us;
}

bool ct_sd_writer_is_hung(void) { return is_step_longer_than(STEP_TIMEOUT_US); }

uint32_t ct_sd_writer_get_faults(void) {
    const uint32_t slow_fault = ct_sd_writer_get_slowest_write_ms() > SLOW_WRITE_MS || is_step_longer_than(SLOW_STEP_US)
                                    ? CT_FAULT_CARD_SLOW
                                    : 0;
    return (uint32_t)writer.last_error | slow_fault |
           (writer.is_mounted && writer.free_bytes < LOG_RESERVE_BYTES ? CT_FAULT_CARD_FULL : 0);
}

uint64_t ct_sd_writer_get_free_bytes(void) { return writer.free_bytes; }

uint32_t ct_sd_writer_get_slowest_write_ms(void) {
    const uint32_t current_write_ms =
        writer.is_writing ? (uint32_t)((board_get_uptime_us() - writer.write_start_us) / CT_MILLISECOND_US) : 0;
    return current_write_ms > writer.slowest_write_ms ? current_write_ms : writer.slowest_write_ms;
}

void ct_sd_writer_reset_write_time(void) { writer.slowest_write_ms = 0; }

void ct_sd_writer_retry_mount(void) { writer.retry_us = 0; }
