#include "command_handlers.h"

#include <stddef.h>
#include <string.h>

#include "audio_pipeline.h"
#include "board.h"
#include "flash_log.h"
#include "health.h"
#include "model.h"
#include "record_header.h"
#include "sd_writer.h"
#include "settings_store.h"
#include "status_led.h"
#include "time_units.h"
#include "utc_clock.h"

#define AWAKE_PERIOD_US (30 * CT_SECOND_US)
#define PAUSE_PERIOD_US (10 * CT_SECOND_US)
#define LISTEN_PERIOD_US (5 * CT_SECOND_US)
#define MAX_CLOCK_STEP_US CT_SECOND_US  // a larger step ends the run, whose events are dated from its start

ct_host_deadlines ct_deadlines;

void ct_command_extend_awake_deadline(void) { ct_deadlines.awake_until_us = board_get_uptime_us() + AWAKE_PERIOD_US; }

static void pause_listening(void) {
    ct_audio_pipeline_stop(CT_STOP_HOST);
    ct_deadlines.paused_until_us = board_get_uptime_us() + PAUSE_PERIOD_US;
}

static ct_status_code send_status(const ct_request *request) {
    uint32_t flags;
    if (!ct_framing_unpack_payload(request, &flags, sizeof flags)) return CT_ERR_INVALID_REQUEST;
    if (flags & CT_STATUS_LISTEN) {
        ct_deadlines.listen_until_us = board_get_uptime_us() + LISTEN_PERIOD_US;
        ct_deadlines.paused_until_us = 0;
    }
    if (flags & CT_STATUS_TEST) {
        ct_health_log_record();
        ct_sd_writer_retry_mount();
    }
    const ct_audio_pipeline_state *pipeline = ct_audio_pipeline_get_state();
    ct_status_reply status = {
        .header = ct_record_header_create(CT_RECORD_HEALTH),
        .health = ct_health_get_snapshot(),
        .settings = *ct_settings_store_get_current(),
        .is_listening = pipeline->is_running,
        .is_writing = ct_sd_writer_is_busy(),
        .led_mask = ct_status_led_get_mask(),
        .reset_reason = board_get_reset_reason(),
    };
    status.header.sequence = ct_flash_log_get_next_sequence();
    ct_framing_begin_reply(request, CT_MSG_GET_STATUS);
    ct_framing_append_payload(&status, sizeof status);
    if (pipeline->latest_scores)
        ct_framing_append_payload(pipeline->latest_scores, ct_model.detector->event_rules.labels);
    ct_framing_end_reply();
    return CT_OK;
}

static ct_status_code set_clock(const ct_request *request) {
    const uint64_t now_us = board_get_uptime_us();
    const ct_clock_record record = {ct_clock_get_utc(now_us)};
    uint64_t utc_us;
    if (!ct_framing_unpack_payload(request, &utc_us, sizeof utc_us) || !ct_clock_set_utc(utc_us, now_us))
        return CT_ERR_INVALID_REQUEST;
    board_rtc_save_time(utc_us);
    const ct_run_state *run = &ct_audio_pipeline_get_state()->run;
    const uint64_t step_us = ct_clock_get_utc(run->start_uptime_us) - run->start_utc_us;
    // `step_us` is signed, modulo 2^64: this tests its magnitude.
    if (ct_audio_pipeline_get_state()->is_running && step_us + MAX_CLOCK_STEP_US > 2 * MAX_CLOCK_STEP_US)
        ct_audio_pipeline_stop(CT_STOP_CLOCK);
    ct_flash_log_append_record(CT_RECORD_CLOCK, &record, sizeof record, "");
    ct_deadlines.phase_until_us = 0;
    return CT_OK;
}

static ct_status_code set_settings(const ct_request *request) {
    ct_settings settings;
    if (!ct_framing_unpack_payload(request, &settings, sizeof settings) || ct_settings_validate(&settings))
        return CT_ERR_INVALID_REQUEST;
    if (memcmp(&settings, ct_settings_store_get_current(), sizeof settings) == 0) return CT_OK;
    ct_audio_pipeline_stop(CT_STOP_SETTINGS);
    if (!ct_settings_store_save(&settings)) return CT_ERR_FLASH_WRITE;
    ct_flash_log_append_record(CT_RECORD_SETTINGS, &settings, sizeof settings, "");
    ct_deadlines.phase_until_us = 0;
    return CT_OK;
}

static ct_status_code acknowledge_on_success(const ct_request *request, ct_status_code status) {
    if (status == CT_OK) ct_framing_send_reply(request, request->header.kind, NULL, 0);
    return status;
}

ct_status_code ct_command_handle_request(const ct_request *request) {
    uint32_t page;
    ct_command_extend_awake_deadline();
    switch (request->header.kind) {
        case CT_MSG_GET_STATUS:
            return send_status(request);
        case CT_MSG_SET_CLOCK:
            return acknowledge_on_success(request, set_clock(request));
        case CT_MSG_SET_SETTINGS:
            return acknowledge_on_success(request, set_settings(request));
        case CT_MSG_READ_LOG:
            if (!ct_framing_unpack_payload(request, &page, sizeof page)) return CT_ERR_INVALID_REQUEST;
            ct_flash_log_send_page(request, page);
            return CT_OK;
        case CT_MSG_RELEASE_LOG:
            if (!ct_framing_unpack_payload(request, &page, sizeof page)) return CT_ERR_INVALID_REQUEST;
            ct_flash_log_release_pages(page);
            return acknowledge_on_success(request, CT_OK);
        case CT_MSG_PAUSE:
            pause_listening();
            ct_health_log_record();
            return acknowledge_on_success(request, CT_OK);
        case CT_MSG_LOAD:
        case CT_MSG_RUN:
            pause_listening();  // these requests use the audio pipeline's buffers
            return CT_NOT_HANDLED;
        default:
            return CT_NOT_HANDLED;
    }
}
