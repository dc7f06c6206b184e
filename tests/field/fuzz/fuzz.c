// libFuzzer targets for the firmware's three parsers, on an in-memory board. FUZZ_TARGET selects one. The checksum is a
// constant, so that mutated frames and records pass validation and reach the code behind it.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"
#include "board.h"
#include "capture_buffer.h"
#include "checksum.h"
#include "field.h"
#include "flash_ring.h"
#include "model.h"
#include "schedule.h"
#include "sd_writer.h"
#include "settings_store.h"

#define CONSTANT_CHECKSUM 0x2144DF1Cu

typedef struct {
    const uint8_t *next, *end;
} byte_reader;

static uint8_t flash[BOARD_FLASH_PAGE_COUNT][BOARD_FLASH_PAGE_BYTES],
    initial_flash[BOARD_FLASH_PAGE_COUNT][BOARD_FLASH_PAGE_BYTES];
static bool is_page_dirty[BOARD_FLASH_PAGE_COUNT];
static byte_reader serial_input;
static struct {
    uint64_t now_us;
    board_sd_status sd_status;
    uint32_t battery_mv;
    bool is_microphone_open, is_mounted, is_open[BOARD_FILE_COUNT], is_rewound[BOARD_FILE_COUNT];
} board;

uint32_t ct_checksum_update_crc32(uint32_t crc, const void *data, uint32_t bytes) {
    for (uint32_t index = 0; index < bytes; index++) crc += ((const volatile uint8_t *)data)[index];
    return CONSTANT_CHECKSUM;
}

const char *board_get_name(void) { return "fuzz"; }
uint32_t board_get_ticks(void) { return 0; }
uint32_t board_get_ticks_per_second(void) { return 1; }
void board_serial_write(const uint8_t *bytes, uint32_t count) {}
void board_get_device_id(uint8_t id[CT_DEVICE_ID_BYTES]) {}
uint32_t board_get_random_u32(void) { return 7; }
ct_reset_reason board_get_reset_reason(void) { return CT_RESET_POWER_ON; }
uint32_t board_get_min_free_heap_bytes(void) { return 0; }
uint64_t board_get_uptime_us(void) { return board.now_us; }
void board_rtc_save_time(uint64_t utc_us) {}
uint64_t board_rtc_restore_time(void) { return 0; }
void board_feed_watchdog(void) {}
bool board_enter_sleep(uint32_t duration_us) { return board.now_us += duration_us, false; }
uint32_t board_read_battery_mv(void) { return board.battery_mv; }
void board_set_leds(uint32_t led_mask) {}
bool board_microphone_supports_rate(uint32_t sample_rate) { return true; }
bool board_microphone_open(uint32_t sample_rate, uint32_t gain_db) { return board.is_microphone_open = true; }
bool board_microphone_reset(void) { return board.is_microphone_open; }
void board_microphone_close(void) { board.is_microphone_open = false; }
uint64_t board_sd_get_free_bytes(void) { return UINT32_MAX; }
board_sd_status board_sd_mount(void) { return board.is_mounted = !board.sd_status, board.sd_status; }
void board_sd_unmount(void) { board.is_mounted = board.is_open[0] = board.is_open[1] = false; }
board_sd_status board_sd_rewind_file(board_file file) { return board.is_rewound[file] = true, board.sd_status; }
board_sd_status board_sd_close_file(board_file file) { return board.is_open[file] = false, board.sd_status; }

board_sd_status board_sd_create_file(board_file file, const char *path) {
    assert(board.is_mounted && !board.is_open[file] && strlen(path) < BOARD_MAX_PATH_BYTES - 1);
    board.is_open[file] = true;
    board.is_rewound[file] = false;
    return board.sd_status;
}

board_sd_status board_sd_write_file(board_file file, const void *data, uint32_t bytes) {
    assert(board.is_open[file] &&
           (!board.is_rewound[file] || (bytes == CT_SECTOR_BYTES && ct_record_get_valid_size(data, bytes))));
    return board.sd_status;
}

int16_t *board_allocate_clip_buffer(void) {
    static int16_t clip_buffer[BOARD_CLIP_BUFFER_SAMPLES];
    return clip_buffer;
}

uint32_t board_serial_read(uint8_t *bytes, uint32_t capacity) {
    uint32_t count = 0;
    while (count < capacity && serial_input.next < serial_input.end) bytes[count++] = *serial_input.next++;
    return count;
}

static uint8_t *get_flash_pointer(uint32_t address, uint32_t bytes) {
    assert(address < sizeof flash && address % BOARD_FLASH_PAGE_BYTES + bytes <= BOARD_FLASH_PAGE_BYTES);
    return &flash[address / BOARD_FLASH_PAGE_BYTES][address % BOARD_FLASH_PAGE_BYTES];
}

void board_flash_read(uint32_t address, void *data, uint32_t bytes) {
    memcpy(data, get_flash_pointer(address, bytes), bytes);
}

void board_flash_write(uint32_t address, const void *data, uint32_t bytes) {
    uint8_t *target = get_flash_pointer(address, bytes);
    for (uint32_t index = 0; index < bytes; index++) target[index] &= ((const uint8_t *)data)[index];
    is_page_dirty[address / BOARD_FLASH_PAGE_BYTES] = true;
}

void board_flash_erase(uint32_t page) {
    memset(flash[page], 0xFF, BOARD_FLASH_PAGE_BYTES);
    is_page_dirty[page] = true;
}

// The firmware's objects are linked between these markers, so restoring that memory simulates a reset.
extern uint64_t first_bss_marker, last_bss_marker, first_data_marker, last_data_marker;
static uint64_t *initial_data;

__attribute__((no_sanitize("address", "undefined", "coverage"))) static void copy_words(volatile uint64_t *destination,
                                                                                        const uint64_t *source,
                                                                                        size_t count) {
    for (size_t index = 0; index < count; index++) destination[index] = source ? source[index] : 0;
}

static size_t count_words(const uint64_t *first, const uint64_t *last) {
    assert((uintptr_t)first < (uintptr_t)last);
    return ((uintptr_t)last - (uintptr_t)first) / sizeof *first;
}

static void step_tasks(void) {
    do ct_app_step();
    while (serial_input.next < serial_input.end);
    ct_field_step();
    for (uint32_t steps = 0; ct_sd_writer_step(); steps++) assert(steps < 100000);
}

static void boot_board(board_sd_status sd_status) {
    copy_words(&first_bss_marker, NULL, count_words(&first_bss_marker, &last_bss_marker));
    copy_words(&first_data_marker, initial_data, count_words(&first_data_marker, &last_data_marker));
    memset(&board, 0, sizeof board);
    board.sd_status = sd_status;
    ct_app_init();
    ct_field_init();
    step_tasks();
}

static uint32_t read_uint(byte_reader *source, uint32_t bytes) {
    uint32_t value = 0;
    for (uint32_t index = 0; index < bytes && source->next < source->end; index++)
        value |= (uint32_t)*source->next++ << 8 * index;
    return value;
}

static byte_reader read_slice(byte_reader *source, size_t bytes) {
    const byte_reader slice = {source->next,
                               bytes < (size_t)(source->end - source->next) ? source->next + bytes : source->end};
    source->next = slice.end;
    return slice;
}

static void play_audio(uint32_t seed) {
    int16_t samples[200];
    for (uint32_t index = 0; index < 200; index++) {
        seed = seed * 1664525 + 1;
        samples[index] = (int16_t)((int16_t)(seed >> 16) >> seed % 8);
    }
    if (board.is_microphone_open) ct_capture_write_samples(samples, 200);
    board.now_us += 200 * UINT64_C(1000000) / ct_model.metadata.sample_rate;
    step_tasks();
}

static void send_request(uint8_t kind, byte_reader payload) {
    static uint8_t wire[1024];
    uint8_t *end = wire;
    *end++ = CT_FRAME_END, *end++ = CT_PROTOCOL_VERSION, *end++ = kind, *end++ = 0, *end++ = 0;
    for (; payload.next < payload.end; payload.next++) {
        if (*payload.next == CT_FRAME_END || *payload.next == CT_FRAME_ESCAPE) *end++ = CT_FRAME_ESCAPE;
        *end++ = *payload.next == CT_FRAME_END ? CT_ESCAPED_END : *payload.next;
    }
    memset(end, 0, 4);
    end[4] = CT_FRAME_END;
    serial_input = (byte_reader){wire, end + 5};
    step_tasks();
}

// Each patch is a page, an offset, a length and that many bytes.
static void patch_flash(byte_reader source, uint32_t first_page, uint32_t page_count) {
    while (source.next < source.end) {
        const uint32_t page = first_page + read_uint(&source, 1) % page_count,
                       offset = read_uint(&source, 2) % BOARD_FLASH_PAGE_BYTES;
        const byte_reader slice = read_slice(&source, read_uint(&source, 1) % (BOARD_FLASH_PAGE_BYTES - offset + 1));
        memcpy(flash[page] + offset, slice.next, (size_t)(slice.end - slice.next));
        is_page_dirty[page] = true;
    }
}

static void fuzz_serial(byte_reader source) {
    boot_board(BOARD_SD_OK);
    for (uint32_t steps = 0; source.next < source.end && steps < 40; steps++) {
        const uint32_t action = read_uint(&source, 1) % 20;
        if (action < 14) send_request((uint8_t)action, read_slice(&source, read_uint(&source, 1)));
        if (action == 14) serial_input = read_slice(&source, read_uint(&source, 2));
        if (action == 15) play_audio(read_uint(&source, 1));
        if (action == 16) board.now_us += read_uint(&source, 2) * UINT64_C(100000);
        if (action == 17) board.sd_status = read_uint(&source, 1) % 2 ? BOARD_SD_ERR_MISSING : BOARD_SD_OK;
        if (action == 18) board.battery_mv = read_uint(&source, 2);
        step_tasks();
    }
}

static void fuzz_settings(byte_reader source) {
    const uint64_t utc_us = read_uint(&source, 4) * UINT64_C(999983);
    const byte_reader payload = read_slice(&source, read_uint(&source, 1));
    patch_flash(source, 0, CT_SETTINGS_PAGE_COUNT);
    boot_board(BOARD_SD_ERR_MISSING);
    assert(ct_settings_validate(ct_settings_store_get_current()) == CT_SETTINGS_OK);
    send_request(CT_MSG_SET_SETTINGS, payload);
    play_audio(1);
    const ct_settings settings = *ct_settings_store_get_current();
    assert(ct_settings_validate(&settings) == CT_SETTINGS_OK);
    const ct_schedule_phase phase = ct_schedule_compute_phase(&settings, utc_us, 0, 1);
    assert(phase.remaining_us > 0 && phase.remaining_us <= UINT64_C(86400000000));
    assert(!utc_us || ct_schedule_compute_phase(&settings, utc_us + phase.remaining_us - 1, 0, 1).is_listening ==
                          phase.is_listening);
    const ct_schedule_phase undated = ct_schedule_compute_phase(&settings, 0, utc_us, (uint32_t)utc_us);
    assert(undated.remaining_us > 0 && undated.remaining_us <= UINT64_C(86400000000));
    ct_settings_store_open();
    assert(memcmp(&settings, ct_settings_store_get_current(), sizeof settings) == 0);
}

static void fuzz_log(byte_reader source) {
    const uint32_t size = (uint32_t)(source.end - source.next);
    for (uint32_t offset = 0; (offset = ct_record_find_next(source.next, size, offset)) < size;) {
        offset += ct_record_get_valid_size(source.next + offset, size - offset);
    }
    const byte_reader page = read_slice(&source, 4);
    patch_flash(source, CT_SETTINGS_PAGE_COUNT, BOARD_FLASH_PAGE_COUNT - CT_SETTINGS_PAGE_COUNT);
    boot_board(BOARD_SD_ERR_MISSING);
    send_request(CT_MSG_READ_LOG, page);
    send_request(CT_MSG_RELEASE_LOG, page);
    board.sd_status = BOARD_SD_OK;
    board.now_us += 20000000;
    send_request(CT_MSG_PAUSE, (byte_reader){0});
}

static void (*target)(byte_reader);

// Every input starts from the flash contents left by a few boots and a few pages of events.
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    const char *name = getenv("FUZZ_TARGET");
    target = !strcmp(name, "serial") ? fuzz_serial : !strcmp(name, "settings") ? fuzz_settings : fuzz_log;
    initial_data = calloc(count_words(&first_data_marker, &last_data_marker), sizeof *initial_data);
    copy_words(initial_data, &first_data_marker, count_words(&first_data_marker, &last_data_marker));
    memset(flash, 0xFF, sizeof flash);
    for (uint32_t boot_index = 0; boot_index < (target == fuzz_settings ? 45 : 0); boot_index++)
        boot_board(BOARD_SD_OK);
    for (uint32_t boot_index = 0; boot_index < 2; boot_index++) {
        boot_board(boot_index ? BOARD_SD_ERR_MISSING : BOARD_SD_OK);
        for (uint32_t index = 0; index < (target == fuzz_log ? 200 : 1); index++) play_audio(index);
    }
    memcpy(initial_flash, flash, sizeof flash);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (uint32_t page = 0; page < BOARD_FLASH_PAGE_COUNT; page++) {
        if (is_page_dirty[page]) memcpy(flash[page], initial_flash[page], BOARD_FLASH_PAGE_BYTES);
        is_page_dirty[page] = false;
    }
    target((byte_reader){data, data + size});
    return 0;
}
