#include "health.h"

#include "audio_pipeline.h"
#include "battery.h"
#include "board.h"
#include "clip_buffer.h"
#include "flash_log.h"
#include "level_meter.h"
#include "sd_writer.h"
#include "string_builder.h"
#include "time_units.h"
#include "utc_clock.h"

#define LISTENING_PERIOD_US (10 * CT_MINUTE_US)
#define REDUCED_PERIOD_US (60 * CT_MINUTE_US)  // while asleep, or with no writable SD card

enum { CARD_FAULTS = CT_FAULT_CARD_MISSING | CT_FAULT_CARD_FULL | CT_FAULT_CARD_UNUSABLE };

// The values at the previous record.
static struct {
    uint64_t uptime_us;
    uint32_t lost_samples, clips_missed, records_dropped, microphone_fault_s;
} last_logged;

static uint32_t latched_faults;
static uint64_t slept_us;

uint32_t ct_health_get_faults(void) {
    return ct_audio_pipeline_get_faults() | ct_sd_writer_get_faults() |
           (ct_clock_get_utc(board_get_uptime_us()) ? 0u : CT_FAULT_UNDATED) |
           (ct_battery_is_low() ? CT_FAULT_LOW_BATTERY : 0u) | (ct_flash_log_is_full() ? CT_FAULT_FLASH_FULL : 0u);
}

ct_health_record ct_health_get_snapshot(void) {
    ct_health_record health = {
        .run = ct_audio_pipeline_get_state()->run,
        .levels = ct_level_meter_get_latest(),
        .card_free_bytes = ct_sd_writer_get_free_bytes(),
        .faults = ct_health_get_faults(),
        .battery_mv = ct_battery_get_mv(),
        .slept_ms = (uint32_t)(slept_us / CT_MILLISECOND_US),
        .lost_samples = ct_audio_pipeline_get_state()->lost_samples - last_logged.lost_samples,
        .slowest_write_ms = ct_sd_writer_get_slowest_write_ms(),
        .clips_missed = ct_clip_buffer_get_missed_count() - last_logged.clips_missed,
        .records_dropped = ct_flash_log_get_dropped_count() - last_logged.records_dropped,
        .free_memory_bytes = board_get_min_free_heap_bytes(),
    };
    return health;
}

void ct_health_log_record(void) {
    ct_health_record health = ct_health_get_snapshot();
    health.levels = ct_level_meter_collect_totals();
    health.faults |= latched_faults;
    const uint32_t microphone_fault_s = ct_level_meter_get_fault_seconds() + ct_audio_pipeline_get_state()->stalled_s;
    char duration_text[sizeof "4294967295"] = "";
    if (health.faults & (CT_FAULT_MICROPHONE_DEAD | CT_FAULT_MICROPHONE_STUCK)) {
        ct_string_builder builder = {duration_text, duration_text + sizeof duration_text};
        ct_string_append_uint(&builder, microphone_fault_s - last_logged.microphone_fault_s, 1);
        last_logged.microphone_fault_s = microphone_fault_s;
    }
    ct_flash_log_append_record(CT_RECORD_HEALTH, &health, sizeof health, duration_text);
    last_logged.uptime_us = board_get_uptime_us();
    last_logged.lost_samples += health.lost_samples;
    last_logged.clips_missed += health.clips_missed;
    // If this record was dropped too, the next one must report the count.
    if (!ct_flash_log_is_full()) last_logged.records_dropped += health.records_dropped;
    latched_faults = 0;
    slept_us = 0;
    ct_sd_writer_reset_write_time();
}

uint64_t ct_health_step(uint64_t now_us) {
    const uint32_t faults = ct_health_get_faults();
    const uint64_t period_us = ct_audio_pipeline_get_state()->is_microphone_open && !(faults & CARD_FAULTS)
                                   ? LISTENING_PERIOD_US
                                   : REDUCED_PERIOD_US;
    latched_faults |= faults & ~(uint32_t)CT_FAULT_UNDATED;  // record headers already show a missing date
    if (now_us >= last_logged.uptime_us + period_us) ct_health_log_record();
    return last_logged.uptime_us + period_us;
}

void ct_health_add_sleep_time(uint64_t duration_us) { slept_us += duration_us; }
