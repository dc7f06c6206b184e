#include "string_builder.h"

#include "time_units.h"

static void append_char(ct_string_builder *builder, char character) {
    if (builder->next + 1 < builder->end) *builder->next++ = character;
    *builder->next = 0;
}

void ct_string_append_text(ct_string_builder *builder, const char *text) {
    for (; *text; text++) append_char(builder, *text);
}

void ct_string_append_printable(ct_string_builder *builder, const char *text) {
    for (; *text; text++) append_char(builder, (unsigned char)*text < ' ' ? ' ' : *text);
}

void ct_string_append_uint(ct_string_builder *builder, uint64_t value, uint32_t min_digits) {
    if (value >= 10 || min_digits > 1) ct_string_append_uint(builder, value / 10, min_digits ? min_digits - 1 : 0);
    append_char(builder, (char)('0' + value % 10));
}

void ct_string_append_hex(ct_string_builder *builder, const uint8_t *bytes, uint32_t byte_count) {
    static const char HEX_DIGITS[] = "0123456789abcdef";
    for (uint32_t index = 0; index < byte_count; index++) {
        append_char(builder, HEX_DIGITS[bytes[index] >> 4]);
        append_char(builder, HEX_DIGITS[bytes[index] & 15]);
    }
}

static void append_field(ct_string_builder *builder, uint64_t value, uint32_t min_digits, char separator) {
    ct_string_append_uint(builder, value, min_digits);
    append_char(builder, separator);
}

void ct_string_append_millionths(ct_string_builder *builder, uint64_t millionths) {
    append_field(builder, millionths / 1000000, 1, '.');
    ct_string_append_uint(builder, millionths % 1000000, 6);
}

static uint32_t get_days_in_month(uint32_t year, uint32_t month) {
    static const uint8_t DAYS_PER_MONTH[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return DAYS_PER_MONTH[month % 12] +
           (uint32_t)(month % 12 == 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

void ct_string_append_timestamp(ct_string_builder *builder, uint64_t utc_us) {
    const uint32_t minutes = (uint32_t)(utc_us % CT_DAY_US / CT_MINUTE_US);
    uint32_t day = (uint32_t)(utc_us / CT_DAY_US), month = 0;
    for (uint32_t month_days; day >= (month_days = get_days_in_month(1970 + month / 12, month)); month++)
        day -= month_days;
    append_field(builder, 1970 + month / 12, 4, '-');
    append_field(builder, month % 12 + 1, 2, '-');
    append_field(builder, day + 1, 2, 'T');
    append_field(builder, minutes / 60, 2, ':');
    append_field(builder, minutes % 60, 2, ':');
    append_field(builder, utc_us % CT_MINUTE_US / CT_SECOND_US, 2, '.');
    append_field(builder, utc_us % CT_SECOND_US, 6, 'Z');
}
