#include "field.h"

#include <string.h>

#include "app.h"
#include "audio_pipeline.h"
#include "battery.h"
#include "board.h"
#include "clip_buffer.h"
#include "command_handlers.h"
#include "flash_log.h"
#include "health.h"
#include "level_meter.h"
#include "model.h"
#include "record_header.h"
#include "schedule.h"
#include "sd_writer.h"
#include "settings_store.h"
#include "status_led.h"
#include "time_units.h"
#include "utc_clock.h"

#define LED_PERIOD_US (5 * CT_MINUTE_US)  // after power-on; later, the LEDs work only while a host is active
#define MAX_SLEEP_US (10 * CT_SECOND_US)  // the battery reading period; well below the watchdog timeout
#define MIN_SLEEP_US (50 * CT_MILLISECOND_US)

static bool is_scheduled, is_stopped_for_battery;
static uint32_t boot_number;
static uint64_t leds_until_us, next_rtc_save_us;

static void update_battery(uint64_t now_us) {
    ct_battery_update(now_us, ct_settings_store_get_current()->low_battery_mv);
    ct_sd_writer_set_low_battery(ct_battery_is_low());
}

void ct_field_init(void) {
    ct_boot_record boot = {.reset_reason = board_get_reset_reason()};
    memcpy(boot.digest, ct_model.digest, sizeof boot.digest);
    ct_clock_init(boot.reset_reason);
    boot_number = ct_settings_store_open() + 1;
    ct_record_header_init(boot_number);
    ct_settings_store_save(ct_settings_store_get_current());
    ct_flash_log_open();
    ct_flash_log_append_record(CT_RECORD_BOOT, &boot, sizeof boot, ct_model.metadata.name);
    ct_flash_log_append_record(CT_RECORD_SETTINGS, ct_settings_store_get_current(), sizeof(ct_settings), "");
    ct_clip_buffer_init();
    ct_audio_pipeline_init(ct_app_acquire_network);
    ct_sd_writer_init(&ct_clip_buffer_source);
    update_battery(board_get_uptime_us());
    if (boot.reset_reason == CT_RESET_POWER_ON) {
        leds_until_us = LED_PERIOD_US;
        ct_command_extend_awake_deadline();  // stay awake, so that the LEDs show the user any fault
    }
    ct_app_set_handler(ct_command_handle_request);
}

static ct_stop_reason evaluate_stop_reason(uint64_t now_us) {
    if (now_us >= ct_deadlines.phase_until_us) {
        const ct_schedule_phase phase =
            ct_schedule_compute_phase(ct_settings_store_get_current(), ct_clock_get_utc(now_us), now_us, boot_number);
        is_scheduled = phase.is_listening;
        ct_deadlines.phase_until_us = now_us + phase.remaining_us;
    }
    if (ct_battery_is_low()) return CT_STOP_LOW_BATTERY;
    if (now_us < ct_deadlines.paused_until_us) return CT_STOP_HOST;
    return is_scheduled || now_us < ct_deadlines.listen_until_us ? CT_STOP_NONE : CT_STOP_SCHEDULE;
}

static void sleep_until(uint64_t wake_us) {
    const uint64_t now_us = board_get_uptime_us();
    if (wake_us < now_us + MIN_SLEEP_US) return;
    if (board_enter_sleep((uint32_t)(wake_us - now_us < MAX_SLEEP_US ? wake_us - now_us : MAX_SLEEP_US)))
        ct_command_extend_awake_deadline();
    ct_health_add_sleep_time(board_get_uptime_us() - now_us);
}

void ct_field_step(void) {
    const uint64_t now_us = board_get_uptime_us();
    if (!ct_sd_writer_is_hung()) board_feed_watchdog();
    if (now_us >= next_rtc_save_us) {
        board_rtc_save_time(ct_clock_get_utc(now_us));
        next_rtc_save_us = now_us + CT_SECOND_US;
    }
    update_battery(now_us);

    const ct_stop_reason stop_reason = evaluate_stop_reason(now_us);
    if (stop_reason == CT_STOP_NONE) {
        ct_audio_pipeline_step();
    } else {
        ct_audio_pipeline_stop(stop_reason);
    }
    if (stop_reason == CT_STOP_LOW_BATTERY && !is_stopped_for_battery) ct_health_log_record();
    is_stopped_for_battery = stop_reason == CT_STOP_LOW_BATTERY;
    const uint64_t health_due_us = ct_health_step(now_us);

    const bool is_attended = now_us < ct_deadlines.awake_until_us;
    if (is_attended || (now_us < leds_until_us && stop_reason == CT_STOP_NONE)) {
        ct_status_led_update(ct_health_get_faults(),
                             ct_audio_pipeline_get_state()->is_microphone_open && ct_level_meter_is_flat(), now_us);
        return;
    }
    ct_status_led_turn_off();
    if (ct_audio_pipeline_get_state()->is_microphone_open || ct_sd_writer_is_busy()) return;
    sleep_until(health_due_us < ct_deadlines.phase_until_us ? health_due_us : ct_deadlines.phase_until_us);
}
