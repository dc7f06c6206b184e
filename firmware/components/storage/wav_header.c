#include "wav_header.h"

#include <string.h>

#include "record_header.h"
#include "string_builder.h"
#include "time_units.h"

typedef struct {
    char name[4];
    uint32_t byte_count;
} chunk_header;

// The metadata precedes the samples, so that a truncated clip still has it.
typedef struct {
    chunk_header riff;
    char wave[4];
    chunk_header format;
    uint16_t encoding, channel_count;
    uint32_t sample_rate, bytes_per_second;
    uint16_t bytes_per_sample, bits_per_sample;
    chunk_header guano;
} wav_prefix;

_Static_assert(sizeof(wav_prefix) == 44, "wav_prefix must have no padding");

enum {
    FORMAT_PCM = 1,
    FORMAT_CHUNK_BYTES = 16,
    GUANO_BYTES = CT_WAV_HEADER_BYTES - sizeof(wav_prefix) - sizeof(chunk_header)
};

static chunk_header create_chunk_header(const char *name, uint32_t byte_count) {
    chunk_header header = {.byte_count = byte_count};
    memcpy(header.name, name, sizeof header.name);
    return header;
}

static uint64_t convert_score_to_millionths(ct_score score) {
    const uint32_t shift = 1023 - (uint32_t)(score >> 52);
    uint32_t score_q31 = shift < 32 ? ((uint32_t)(score >> 21) | 1u << 31) >> shift : 0;
    return (score_q31 * UINT64_C(1000000) + (1u << 30)) >> 31;
}

static void append_uint_field(ct_string_builder *builder, const char *name, uint64_t value) {
    ct_string_append_text(builder, name);
    ct_string_append_uint(builder, value, 1);
}

static void append_decimal_field(ct_string_builder *builder, const char *name, uint64_t value) {
    ct_string_append_text(builder, name);
    ct_string_append_millionths(builder, value);
}

static void append_guano_metadata(ct_string_builder *builder, const ct_clip *clip) {
    const ct_run_state *run = &clip->event.run;
    const ct_record_header record_header = ct_record_header_create(CT_RECORD_EVENT);
    const uint64_t offset_us = clip->start_sample * CT_SECOND_US / run->sample_rate;
    ct_string_append_text(builder, "GUANO|Version: 1.0\nMake: Calltrap\nSerial: ");
    ct_string_append_hex(builder, record_header.device, sizeof record_header.device);
    if (run->start_utc_us) {
        ct_string_append_text(builder, "\nTimestamp: ");
        ct_string_append_timestamp(builder, run->start_utc_us + offset_us);
    }
    append_uint_field(builder, "\nSamplerate: ", run->sample_rate);
    append_decimal_field(builder, "\nLength: ", clip->sample_count * CT_SECOND_US / run->sample_rate);
    ct_string_append_text(builder, "\nSpecies Auto ID: ");
    ct_string_append_printable(builder, clip->label);
    append_decimal_field(builder, "\nCalltrap|Score: ", convert_score_to_millionths(clip->event.score));
    ct_string_append_text(builder, "\nCalltrap|Model: ");
    ct_string_append_hex(builder, record_header.model, sizeof record_header.model);
    append_uint_field(builder, "\nCalltrap|Gain: ", clip->gain_db);
    append_uint_field(builder, "\nCalltrap|Boot: ", record_header.boot);
    append_decimal_field(builder, "\nCalltrap|Uptime: ", run->start_uptime_us + offset_us);
    append_uint_field(builder, "\nCalltrap|Run: ", run->number);
    append_uint_field(builder, "\nCalltrap|First Sample: ", clip->start_sample);
    ct_string_append_text(builder, "\n");
}

void ct_wav_write_header(uint8_t header[CT_WAV_HEADER_BYTES], const ct_clip *clip) {
    const uint32_t data_bytes = clip->sample_count * (uint32_t)sizeof(int16_t),
                   sample_rate = clip->event.run.sample_rate;
    const wav_prefix prefix = {
        .riff = create_chunk_header("RIFF", CT_WAV_HEADER_BYTES - (uint32_t)sizeof(chunk_header) + data_bytes),
        .wave = {'W', 'A', 'V', 'E'},
        .format = create_chunk_header("fmt ", FORMAT_CHUNK_BYTES),
        .encoding = FORMAT_PCM,
        .channel_count = 1,
        .sample_rate = sample_rate,
        .bytes_per_second = sample_rate * (uint32_t)sizeof(int16_t),
        .bytes_per_sample = sizeof(int16_t),
        .bits_per_sample = 16,
        .guano = create_chunk_header("guan", GUANO_BYTES),
    };
    const chunk_header data = create_chunk_header("data", data_bytes);
    char *const guano = (char *)header + sizeof prefix;
    ct_string_builder builder = {guano, guano + GUANO_BYTES};
    memcpy(header, &prefix, sizeof prefix);
    append_guano_metadata(&builder, clip);
    memset(builder.next, ' ', (uint32_t)(builder.end - builder.next));
    memcpy(builder.end, &data, sizeof data);
}
