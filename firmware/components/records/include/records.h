// Log records, identical on the SD card, in flash and on the serial line. This is a stored format, specified in
// docs/card.md. Python reads these layouts through cffi. Integers are little-endian, and structs have no padding.
#pragma once

#include <stdint.h>

#include "settings.h"

enum {
    CT_RECORD_MAGIC = 0x5443,
    CT_RECORD_VERSION = 1,
    CT_MAX_RECORD_BYTES = 512,
    CT_MAX_TEXT_BYTES = 255,
    CT_DEVICE_ID_BYTES = 6,
    CT_SECTOR_BYTES = 512,
    CT_LOG_FILE_SECTORS = 128,  // a log file is preallocated at this size
    CT_WAV_HEADER_BYTES = 1024,
};

// A record is this header, a body, optional UTF-8 text, and a CRC-32 of all three. The first four members and the CRC
// are the same in every format version.
typedef struct {
    uint16_t magic;
    uint8_t version;
    uint8_t kind;
    uint16_t record_bytes;  // including the header and the CRC
    uint8_t device[CT_DEVICE_ID_BYTES];
    uint32_t boot;
    uint32_t nonce;     // random for each boot, since erasing the flash resets `boot`
    uint32_t sequence;  // from 0 at each boot
    uint64_t uptime_us;
    uint64_t utc_us;  // since the Unix epoch; 0 while undated
    uint8_t model[CT_MODEL_ID_BYTES];
} ct_record_header;

typedef enum {
    CT_RECORD_BOOT = 1,
    CT_RECORD_SETTINGS = 2,  // its body is a ct_settings
    CT_RECORD_CLOCK = 3,
    CT_RECORD_RUN = 4,
    CT_RECORD_EVENT = 5,
    CT_RECORD_HEALTH = 6,
} ct_record_kind;

typedef enum {
    CT_RESET_OTHER = 0,
    CT_RESET_POWER_ON = 1,  // or the reset button
    CT_RESET_BROWNOUT = 2,
    CT_RESET_WATCHDOG = 3,
    CT_RESET_PANIC = 4,
} ct_reset_reason;

// The record's text is the model's name.
typedef struct {
    uint32_t reset_reason;  // a ct_reset_reason
    uint8_t digest[32];
} ct_boot_record;

// Logged when the host sets the clock. The header has the new time.
typedef struct {
    uint64_t previous_utc_us;
} ct_clock_record;

// A run is a contiguous segment of audio with no missing sample. It is processed like one recording.
typedef struct {
    uint32_t number;  // from 1 at each boot
    uint32_t sample_rate;
    uint64_t start_uptime_us;
    uint64_t start_utc_us;
    uint64_t sample_count;  // at the time of the record
} ct_run_state;

typedef enum {
    CT_STOP_NONE = 0,
    CT_STOP_SCHEDULE = 1,
    CT_STOP_HOST = 2,
    CT_STOP_SETTINGS = 3,
    CT_STOP_CLOCK = 4,
    CT_STOP_LOW_BATTERY = 5,
    CT_STOP_LOST_SAMPLES = 6,
    CT_STOP_MICROPHONE = 7,  // samples stopped arriving, or drifted from the clock
} ct_stop_reason;

// Logged at the start of a run, with CT_STOP_NONE, and at its end.
typedef struct {
    ct_run_state run;
    uint32_t stop_reason;   // a ct_stop_reason
    uint32_t lost_samples;  // after the run's last sample
} ct_run_record;

// The record's text is the label.
typedef struct {
    ct_run_state run;
    uint64_t start_sample;  // from the start of the run
    uint64_t end_sample;
    ct_score score;
} ct_event_record;

// Consecutive seconds of constant samples that make a microphone dead (near zero) or stuck (any other value).
enum { CT_MIN_FLAT_FAULT_S = 30 };

typedef enum {
    CT_FAULT_MICROPHONE_DEAD = 1,
    CT_FAULT_MICROPHONE_STUCK = 2,
    CT_FAULT_MICROPHONE_CLIPPING = 4,
    CT_FAULT_MODEL = 8,  // the model cannot run on this board's microphone
    CT_FAULT_CARD_MISSING = 16,
    CT_FAULT_CARD_SLOW = 32,
    CT_FAULT_CARD_FULL = 64,  // no space for clips, and possibly none for the log
    CT_FAULT_CARD_UNUSABLE = 128,
    CT_FAULT_UNDATED = 256,
    CT_FAULT_LOW_BATTERY = 512,
    CT_FAULT_FLASH_FULL = 1024,
} ct_fault;

// Mean squares are computed after subtracting each second's mean.
typedef struct {
    uint32_t sample_count;
    uint32_t clipped_count;
    uint32_t mean_square;
    uint32_t min_mean_square;  // of the quietest second
} ct_levels;

// Counters cover the time since the previous health record. With a dead or stuck microphone, the record's text may give
// that fault's duration in seconds, as a decimal number.
typedef struct {
    ct_run_state run;  // the latest run; its number is 0 if there has been none
    ct_levels levels;
    uint64_t card_free_bytes;
    uint32_t faults;  // every ct_fault bit that was set in this period
    uint32_t battery_mv;
    uint32_t slept_ms;
    uint32_t lost_samples;
    uint32_t slowest_write_ms;
    uint32_t clips_missed;
    uint32_t records_dropped;
    uint32_t free_memory_bytes;
} ct_health_record;

// Writes a record to `record`, which holds CT_MAX_RECORD_BYTES, and returns its size. Sets the magic, version and size
// in `header`. `body` is at most a ct_health_record; `text` is truncated to CT_MAX_TEXT_BYTES.
uint32_t ct_record_serialize(uint8_t *record, ct_record_header *header, const void *body, uint32_t body_bytes,
                             const char *text);

// Returns the size of the record, of any version, at the start of `data`; or 0 if there is none with a valid CRC.
uint32_t ct_record_get_valid_size(const uint8_t *data, uint32_t available_bytes);

// Returns the offset of the first valid record at or after `offset`, or `available_bytes` if there is none.
uint32_t ct_record_find_next(const uint8_t *data, uint32_t available_bytes, uint32_t offset);
