// Emulates the host board's SD card with a directory.
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "board.h"
#include "environment.h"

static const char *card_directory;
static int root_descriptor = -1;
static int descriptors[BOARD_FILE_COUNT] = {-1, -1};
static bool is_rewound[BOARD_FILE_COUNT];

static board_sd_status convert_errno(void) {
    return errno == ENOSPC || errno == EDQUOT ? BOARD_SD_ERR_FULL : BOARD_SD_ERR_UNUSABLE;
}

// Simulates a power loss during a write: the current sector is corrupt from a random offset, and loses its previous
// contents.
static _Noreturn void tear_write(int file, const uint8_t *data, uint32_t byte_count) {
    const uint32_t written_bytes = environment_get_random_byte() * byte_count / 256,
                   fill_mode = environment_get_random_byte() % 3;
    const off_t start_offset = lseek(file, 0, SEEK_CUR), torn_offset = start_offset + written_bytes;
    uint8_t sector[CT_SECTOR_BYTES];
    for (uint32_t index = 0; index < sizeof sector; index++)
        sector[index] = fill_mode == 0 ? 0 : fill_mode == 1 ? 0xFF : environment_get_random_byte();
    if (pwrite(file, sector, sizeof sector, torn_offset - torn_offset % CT_SECTOR_BYTES) < 0) perror(card_directory);
    if (write(file, data, written_bytes) < 0) perror(card_directory);
    host_reset_board(CT_RESET_POWER_ON);
}

void sd_emulator_set_directory(const char *path) { card_directory = path; }

static void apply_stall(void) {
    const uint64_t until_us = board_get_uptime_us() + environment.stall_ms * 1000;
    for (environment.stall_ms = 0; board_get_uptime_us() < until_us;) host_step_application();
}

board_sd_status board_sd_mount(void) {
    apply_stall();
    environment.is_card_stale = false;
    if (environment.card == CARD_UNFORMATTED) return BOARD_SD_ERR_UNUSABLE;
    root_descriptor = environment.card == CARD_INSERTED ? open(card_directory, O_RDONLY | O_DIRECTORY) : -1;
    return root_descriptor < 0 ? BOARD_SD_ERR_MISSING : BOARD_SD_OK;
}

void board_sd_unmount(void) {
    for (board_file file = 0; file < BOARD_FILE_COUNT; file++) board_sd_close_file(file);
    if (root_descriptor >= 0) close(root_descriptor);
    root_descriptor = -1;
}

uint64_t board_sd_get_free_bytes(void) {
    struct statvfs disk;
    const uint64_t byte_count = fstatvfs(root_descriptor, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
    return byte_count < environment.card_space_bytes ? byte_count : environment.card_space_bytes;
}

board_sd_status board_sd_create_file(board_file file, const char *path) {
    if (environment.is_card_stale) return BOARD_SD_ERR_MISSING;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char parent[FILENAME_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        if (mkdirat(root_descriptor, parent, 0777) != 0 && errno != EEXIST) return convert_errno();
    }
    is_rewound[file] = false;
    descriptors[file] = openat(root_descriptor, path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    return descriptors[file] < 0 ? convert_errno() : BOARD_SD_OK;
}

board_sd_status board_sd_write_file(board_file file, const void *data, uint32_t byte_count) {
    apply_stall();
    if (environment.is_card_stale) return BOARD_SD_ERR_MISSING;
    if (!is_rewound[file]) {
        if (environment.card_space_bytes < byte_count) return BOARD_SD_ERR_FULL;
        environment.card_space_bytes -= byte_count;
    }
    if (environment_should_cut_power()) tear_write(descriptors[file], data, byte_count);
    errno = ENOSPC;  // a short write does not set errno
    return write(descriptors[file], data, byte_count) == (ssize_t)byte_count ? BOARD_SD_OK : convert_errno();
}

board_sd_status board_sd_rewind_file(board_file file) {
    is_rewound[file] = true;
    return lseek(descriptors[file], 0, SEEK_SET) == 0 ? BOARD_SD_OK : convert_errno();
}

board_sd_status board_sd_close_file(board_file file) {
    const int result = descriptors[file] < 0 ? 0 : close(descriptors[file]);
    descriptors[file] = -1;
    return result == 0 ? BOARD_SD_OK : convert_errno();
}
