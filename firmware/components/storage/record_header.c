#include "record_header.h"

#include <string.h>

#include "board.h"
#include "model.h"
#include "utc_clock.h"

static ct_record_header header_template;

void ct_record_header_init(uint32_t boot_number) {
    header_template = (ct_record_header){.boot = boot_number, .nonce = board_get_random_u32()};
    board_get_device_id(header_template.device);
    memcpy(header_template.model, ct_model.digest, sizeof header_template.model);
}

ct_record_header ct_record_header_create(ct_record_kind kind) {
    ct_record_header header = header_template;
    header.kind = (uint8_t)kind;
    header.uptime_us = board_get_uptime_us();
    header.utc_us = ct_clock_get_utc(header.uptime_us);
    return header;
}
