#include "app.h"

#include <stddef.h>
#include <string.h>

#include "board.h"
#include "framing.h"
#include "model.h"
#include "model_network.h"
#include "profiler.h"

#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "GCC " __VERSION__
#endif

// toolchain/device/build/arena.py reads this member from the simulated ESP32-S3's memory.
_Static_assert(sizeof(void *) != 4 || offsetof(ct_network, ram_bytes) == 16, "arena.py must match ct_network");

static ct_request_handler request_handler;
static ct_network network;
static bool is_network_ready;
static uint32_t setup_ticks;
static ct_stream stream;
static bool is_stream_open;
static uint32_t loaded_bytes;  // contiguous from offset 0

static void append_line(const char *text) {
    for (; *text; text++) ct_framing_append_payload(text, 1);
    ct_framing_append_payload("\n", 1);
}

static ct_status_code handle_identify(const ct_request *request) {
    ct_identify_reply identity = {
        .ticks_per_second = board_get_ticks_per_second(),
        .setup_ticks = setup_ticks,
        .ram_bytes = network.ram_bytes + ct_model.ram_bytes + (ct_model.detector ? (uint32_t)sizeof stream : 0),
        .clip_bytes = ct_model.input_capacity_bytes,
    };
    memcpy(identity.digest, ct_model.digest, sizeof identity.digest);
    ct_framing_begin_reply(request, CT_MSG_IDENTIFY);
    ct_framing_append_payload(&identity, sizeof identity);
    append_line(board_get_name());
    append_line(ct_model.runtime);
    append_line(COMPILER);
    ct_framing_end_reply();
    return CT_OK;
}

static ct_status_code handle_load(const ct_request *request) {
    uint32_t offset;
    if (request->payload_bytes < sizeof offset) return CT_ERR_INVALID_REQUEST;
    memcpy(&offset, request->payload, sizeof offset);
    const uint32_t byte_count = request->payload_bytes - (uint32_t)sizeof offset;
    if (offset > ct_model.input_capacity_bytes || byte_count > ct_model.input_capacity_bytes - offset)
        return CT_ERR_INVALID_REQUEST;
    memcpy((uint8_t *)ct_model.input_buffer + offset, request->payload + sizeof offset, byte_count);
    if (offset <= loaded_bytes) loaded_bytes = offset + byte_count;
    ct_framing_send_reply(request, CT_MSG_LOAD, NULL, 0);
    return CT_OK;
}

static void run_stream(const ct_run_request *parameters) {
    if (parameters->flags & CT_RUN_START)
        ct_stream_init_state(&stream, ct_model.detector, &network, ct_model.stream_memory);
    stream.hook = ct_profiler_record_stage;
    stream.frames.hook = parameters->flags & CT_RUN_DETAILED ? ct_profiler_record_stage : NULL;
    stream.layer_hook = parameters->flags & CT_RUN_DETAILED ? ct_profiler_record_layer : NULL;
    // Results reach the host as traces, so each call starts with an empty results buffer.
    for (uint32_t consumed_count = 0, sample_count = parameters->byte_count / sizeof(int16_t);
         consumed_count < sample_count;) {
        ct_results results = ct_model.results;
        consumed_count += ct_stream_push_samples(&stream, (const int16_t *)ct_model.input_buffer + consumed_count,
                                                 sample_count - consumed_count, &results);
    }
    for (is_stream_open = true; is_stream_open && parameters->flags & CT_RUN_FINISH;) {
        ct_results results = ct_model.results;
        is_stream_open = !ct_stream_flush_results(&stream, &results);
    }
}

static ct_status_code handle_run(const ct_request *request) {
    ct_run_request parameters;
    if (!ct_framing_unpack_payload(request, &parameters, sizeof parameters)) return CT_ERR_INVALID_REQUEST;
    if (!is_network_ready) return CT_ERR_NO_NETWORK;
    if (parameters.byte_count > loaded_bytes) return CT_ERR_INVALID_STATE;
    if (parameters.flags & CT_RUN_NETWORK_ONLY) {
        if (parameters.byte_count != network.input_bytes) return CT_ERR_INVALID_REQUEST;
        memcpy(network.input, ct_model.input_buffer, network.input_bytes);
        ct_profiler_start_run(request, parameters.first_traced_slot);
        network.run(&network, parameters.flags & CT_RUN_DETAILED ? ct_profiler_record_layer : NULL);
        ct_profiler_record_stage(CT_STAGE_NETWORK, network.output, network.output_bytes);
    } else {
        if (!ct_model.detector) return CT_ERR_INVALID_REQUEST;
        if (!is_stream_open && !(parameters.flags & CT_RUN_START)) return CT_ERR_INVALID_STATE;
        ct_profiler_start_run(request, parameters.first_traced_slot);
        run_stream(&parameters);
    }
    ct_profiler_finish_run();
    return CT_OK;
}

static ct_status_code dispatch_request(const ct_request *request) {
    if (request->header.version != CT_PROTOCOL_VERSION) return CT_ERR_UNSUPPORTED_VERSION;
    const ct_status_code status = request_handler ? request_handler(request) : CT_NOT_HANDLED;
    if (status != CT_NOT_HANDLED) return status;
    switch (request->header.kind) {
        case CT_MSG_IDENTIFY:
            return handle_identify(request);
        case CT_MSG_LOAD:
            return handle_load(request);
        case CT_MSG_RUN:
            return handle_run(request);
        default:
            return CT_ERR_INVALID_REQUEST;
    }
}

void ct_app_init(void) {
    const uint32_t start_ticks = board_get_ticks();
    is_network_ready = ct_model_init_network(&network);
    setup_ticks = board_get_ticks() - start_ticks;
}

void ct_app_step(void) {
    ct_request request;
    ct_framing_poll_serial();
    while (ct_framing_receive_request(&request)) {
        if (request.header.kind & CT_MSG_REPLY_FLAG) continue;  // an echoed reply; answering it would loop
        const uint32_t error_code = dispatch_request(&request);
        if (error_code != CT_OK) ct_framing_send_reply(&request, CT_MSG_ERROR, &error_code, sizeof error_code);
    }
}

void ct_app_set_handler(ct_request_handler handler) { request_handler = handler; }

const ct_network *ct_app_acquire_network(void) {
    is_stream_open = false;
    loaded_bytes = 0;
    return is_network_ready ? &network : NULL;
}
