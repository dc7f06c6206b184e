#include "environment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"
#include "capture_buffer.h"

enum { CHUNK_SAMPLES = 512, MICROSECONDS_PER_SECOND = 1000000 };

typedef struct {
    void *data;
    uint64_t count, read_index;
} payload;

environment_state environment = {
    .microphone = MICROPHONE_WORKING, .card = CARD_INSERTED, .card_space_bytes = UINT64_MAX};

static payload serial_input, audio_input;
static uint64_t repeat_count, samples_played;
static uint32_t audio_sample_rate = 1, random_state;
static bool is_microphone_open;

static void read_payload(payload *destination, uint64_t count, size_t item_bytes) {
    *destination = (payload){.data = realloc(destination->data, count * item_bytes + 1), .count = count};
    if (!destination->data || fread(destination->data, item_bytes, count, stdin) != count) exit(EXIT_FAILURE);
}

static void read_message(void) {
    static const struct {
        const char *keyword;
        uint64_t *value;
    } VARIABLES[] = {
        {"repeat", &repeat_count},
        {"battery", &environment.battery_mv},
        {"microphone", &environment.microphone},
        {"card", &environment.card},
        {"space", &environment.card_space_bytes},
        {"stall", &environment.stall_ms},
        {"freeze", &environment.freeze_ms},
        {"cut", &environment.writes_until_cut},
    };
    char keyword[16];
    uint64_t number;
    if (scanf("%15s %" SCNu64, keyword, &number) != 2 || getchar() != '\n') exit(!feof(stdin));
    if (strcmp(keyword, "line") == 0) read_payload(&serial_input, number, 1);
    if (strcmp(keyword, "sound") == 0) read_payload(&audio_input, number, sizeof(int16_t));
    if (strcmp(keyword, "reset") == 0) host_reset_board((ct_reset_reason)number);
    if (strcmp(keyword, "card") == 0 && number != environment.card) environment.is_card_stale = true;
    for (size_t index = 0; index < sizeof VARIABLES / sizeof *VARIABLES; index++) {
        if (strcmp(keyword, VARIABLES[index].keyword) == 0) *VARIABLES[index].value = number;
    }
}

static uint64_t min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }

void environment_init(uint32_t sample_rate) { audio_sample_rate = sample_rate; }

void environment_advance_time(uint64_t max_duration_us) {
    if (environment_has_serial_input()) return;
    if (audio_input.read_index == audio_input.count && repeat_count > 0) {
        repeat_count--;
        audio_input.read_index = 0;
    }
    if (audio_input.read_index == audio_input.count) {
        read_message();
        return;
    }
    const uint64_t max_skipped_count =
        (max_duration_us * audio_sample_rate + MICROSECONDS_PER_SECOND - 1) / MICROSECONDS_PER_SECOND;
    const uint64_t count = min_u64(audio_input.count - audio_input.read_index,
                                   is_microphone_open ? min_u64(CHUNK_SAMPLES, audio_sample_rate) : max_skipped_count);
    static const int16_t SILENCE[CHUNK_SAMPLES];
    const int16_t *samples = environment.microphone == MICROPHONE_MUTED
                                 ? SILENCE
                                 : (const int16_t *)audio_input.data + audio_input.read_index;
    if (is_microphone_open && environment.microphone != MICROPHONE_STOPPED)
        ct_capture_write_samples(samples, (uint32_t)count);
    audio_input.read_index += count;
    samples_played += count;
}

bool environment_has_serial_input(void) { return serial_input.read_index < serial_input.count; }

bool environment_should_cut_power(void) {
    random_state = random_state * 31 + (uint32_t)environment.writes_until_cut;
    return environment.writes_until_cut > 0 && --environment.writes_until_cut == 0;
}

uint8_t environment_get_random_byte(void) {
    random_state = random_state * 1664525 + 1013904223;
    return (uint8_t)(random_state >> 24);
}

uint32_t board_serial_read(uint8_t *bytes, uint32_t capacity) {
    const uint64_t count = min_u64(capacity, serial_input.count - serial_input.read_index);
    if (count) memcpy(bytes, (const uint8_t *)serial_input.data + serial_input.read_index, count);
    serial_input.read_index += count;
    return (uint32_t)count;
}

uint64_t board_get_uptime_us(void) { return samples_played * MICROSECONDS_PER_SECOND / audio_sample_rate; }

bool board_enter_sleep(uint32_t duration_us) {
    const uint64_t until_us = board_get_uptime_us() + duration_us;
    while (board_get_uptime_us() < until_us && !environment_has_serial_input())
        environment_advance_time(until_us - board_get_uptime_us());
    return environment_has_serial_input();
}

uint32_t board_read_battery_mv(void) { return (uint32_t)environment.battery_mv; }

bool board_microphone_supports_rate(uint32_t sample_rate) { return sample_rate == audio_sample_rate; }

bool board_microphone_open(uint32_t sample_rate, uint32_t gain_db) {
    (void)sample_rate, (void)gain_db;  // a recording is played without gain
    return is_microphone_open = board_microphone_reset();
}

bool board_microphone_reset(void) {
    if (environment.microphone == MICROPHONE_MUTED) environment.microphone = MICROPHONE_WORKING;
    return true;
}

void board_microphone_close(void) { is_microphone_open = false; }
