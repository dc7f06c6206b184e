// The hardware abstraction layer. Each directory under boards/ implements it.
//
// Concurrency. The firmware has two tasks: the SD task, which calls ct_sd_writer_step, and the application task, which
// runs everything else. A board runs only one of them at a time, as if under one mutex. It may switch tasks only
// between steps, or while a task blocks in board_serial_read or in a board_sd_* function. Only the SD task calls
// board_sd_*. No function here is called from an interrupt handler.
//
// Errors. A function with no error result must succeed or restart the board, unless its contract says otherwise.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "board_constants.h"
#include "records.h"

// Identity, serial line and profiling. These are all that ct_app_step needs.

// Returns a static string with no newline, such as "korvo2". The IDENTIFY reply carries it.
const char *board_get_name(void);

// Reads up to `capacity` received bytes into `bytes`, and returns their count, which may be 0.
// May block for some tens of milliseconds for the first byte, and never waits for the rest.
uint32_t board_serial_read(uint8_t *bytes, uint32_t capacity);

// Sends all `byte_count` bytes, with no newline translation. May block, but does not switch tasks.
void board_serial_write(const uint8_t *bytes, uint32_t byte_count);

// Returns a free-running counter that wraps at 2^32: CPU cycles on the ESP32-S3, nanoseconds on the host.
// Only differences between two calls from the application task are meaningful.
uint32_t board_get_ticks(void);

// Returns the constant frequency of that counter, in Hz.
uint32_t board_get_ticks_per_second(void);

// System.

// Writes an identifier that is the same at every boot: the MAC address, or zeros on a virtual board.
void board_get_device_id(uint8_t id[CT_DEVICE_ID_BYTES]);

// Returns a random number that differs between boots. It need not be of cryptographic quality.
uint32_t board_get_random_u32(void);

// Returns the cause of this boot; the same value at every call.
ct_reset_reason board_get_reset_reason(void);

// Returns the lowest free size of the internal heap since boot, or 0 on a board that does not track it.
uint32_t board_get_min_free_heap_bytes(void);

// Restarts the watchdog timer. After BOARD_WATCHDOG_TIMEOUT_S without a call, the board resets with CT_RESET_WATCHDOG.
void board_feed_watchdog(void);

// Turns on the LEDs whose BOARD_LED_* bits are set in `led_mask`, and turns off the others. Errors are ignored.
void board_set_leds(uint32_t led_mask);

// Time and power.

// Returns the microseconds since boot. It is monotonic, includes time asleep, and never wraps. Both tasks call it.
uint64_t board_get_uptime_us(void);

// Saves `utc_us` (microseconds since the Unix epoch; 0 for undated) in memory that survives a reset.
// The application calls it about once a second while awake.
void board_rtc_save_time(uint64_t utc_us);

// Returns the last saved time plus the time elapsed since, or 0 if there is none.
// The result is valid only after CT_RESET_WATCHDOG or CT_RESET_PANIC. After a power loss it may be any value.
uint64_t board_rtc_restore_time(void);

// Sleeps for at most `duration_us`, which is less than the watchdog timeout. RAM and the mounted SD card are retained.
// The microphone must be closed and the SD task idle.
// Returns true if serial input ended the sleep; the first bytes of that input may be lost.
bool board_enter_sleep(uint32_t duration_us);

// Returns the battery voltage in millivolts, or 0 if it cannot be measured.
uint32_t board_read_battery_mv(void);

// Microphone. While it is open, the board passes every mono int16 sample to ct_capture_write_samples, in order, from an
// interrupt on the application task's core. That must continue while the flash is written or erased.

// Returns whether board_microphone_open accepts `sample_rate`, in Hz.
bool board_microphone_supports_rate(uint32_t sample_rate);

// Starts a closed microphone at a supported `sample_rate`, with a `gain_db` that ct_settings_validate accepts.
// Samples must begin within 2 s. Returns false on failure, with the microphone still closed.
bool board_microphone_open(uint32_t sample_rate, uint32_t gain_db);

// Reinitializes the codec of an open microphone, without interrupting the samples.
// Returns false on failure; the caller must then close the microphone.
bool board_microphone_reset(void);

// Stops an open microphone and powers it down. No sample arrives after it returns.
void board_microphone_close(void);

// Returns memory for BOARD_CLIP_BUFFER_SAMPLES samples, or NULL, which disables clips. It may be external RAM and
// uninitialized. Called once; the memory is never freed.
int16_t *board_allocate_clip_buffer(void);

// NOR flash: BOARD_FLASH_PAGE_COUNT pages of BOARD_FLASH_PAGE_BYTES, which flashing a program does not erase.
// `address` is a byte offset from the first page. No access crosses a page boundary, and none needs alignment.

// Reads `byte_count` bytes. On failure the board must restart: a page that appeared blank would be erased.
void board_flash_read(uint32_t address, void *data, uint32_t byte_count);

// Clears each bit that is 0 in `data`; it cannot set bits. It may fail silently, so the caller reads records back.
// A power loss may leave any subset of those bits cleared.
void board_flash_write(uint32_t address, const void *data, uint32_t byte_count);

// Sets all bytes of a page to 0xFF. It may fail silently. A power loss may leave any subset of the bits set.
void board_flash_erase(uint32_t page_index);

// SD card. Each function may block for seconds. All but mount and unmount need a mounted card.
// After any error, the caller unmounts the card before using it again.

// One file of each kind can be open at a time.
typedef enum { BOARD_LOG_FILE, BOARD_CLIP_FILE, BOARD_FILE_COUNT } board_file;

// Mounts the card's FAT file system. It never formats the card.
board_sd_status board_sd_mount(void);

// Releases the card and discards the open files, without writing. It is safe after a failed mount.
void board_sd_unmount(void);

// Returns the free space, or 0 on error. The first call after mounting can take minutes on a large card.
uint64_t board_sd_get_free_bytes(void);

// Creates and opens a new file, with its parent directories. `file` must be closed. It fails if `path` exists.
// `path` is relative to the card's root, uses '/' as separator, and fits in BOARD_MAX_PATH_BYTES.
board_sd_status board_sd_create_file(board_file file, const char *path);

// Writes all `byte_count` bytes at the position of an open `file`, and advances it. `data` is 4-byte aligned.
// After board_sd_rewind_file, writes are whole sectors within the file's size, and are durable once this returns.
board_sd_status board_sd_write_file(board_file file, const void *data, uint32_t byte_count);

// Flushes the data and size of an open `file` to the card, and seeks to its start.
board_sd_status board_sd_rewind_file(board_file file);

// Flushes and closes an open `file`.
board_sd_status board_sd_close_file(board_file file);
