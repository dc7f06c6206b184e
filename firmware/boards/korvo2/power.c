// Sleep, the battery voltage, the watchdog, and the time saved across a reset.
#include <sys/time.h>

#include "board.h"
#include "driver/gpio.h"
#include "driver/uart.h"
#include "esp_adc/adc_cali_scheme.h"
#include "esp_adc/adc_oneshot.h"
#include "esp_attr.h"
#include "esp_rtc_time.h"
#include "esp_sleep.h"
#include "esp_system.h"
#include "esp_task_wdt.h"
#include "esp_timer.h"
#include "korvo2.h"
#include "sdkconfig.h"
#include "soc/uart_pins.h"

#define SERIAL_PORT CONFIG_ESP_CONSOLE_UART_NUM
#define BATTERY_CHANNEL ADC_CHANNEL_5  // GPIO 6

enum {
    BATTERY_DIVIDER = 4,
    BATTERY_READING_COUNT = 16,
    WAKEUP_EDGE_COUNT = 3,
    TRANSMIT_TIMEOUT_MS = 100,
    MICROSECONDS_PER_SECOND = 1000000,
    MAX_RESTART_US = 4 * BOARD_WATCHDOG_TIMEOUT_S * MICROSECONDS_PER_SECOND,
};

_Static_assert(CONFIG_ESP_TASK_WDT_TIMEOUT_S == BOARD_WATCHDOG_TIMEOUT_S,
               "sdkconfig.defaults must match BOARD_WATCHDOG_TIMEOUT_S");

static adc_oneshot_unit_handle_t adc_unit;
static adc_cali_handle_t calibration;

// After a reset, ESP-IDF's system time would include all drift of the RTC oscillator since power-on.
static RTC_NOINIT_ATTR struct {
    uint64_t utc_us, rtc_us, checksum;
} saved_time;

void korvo2_init_power(void) {
    const adc_oneshot_chan_cfg_t channel = {.atten = ADC_ATTEN_DB_12, .bitwidth = ADC_BITWIDTH_DEFAULT};
    const adc_cali_curve_fitting_config_t curve = {
        .unit_id = ADC_UNIT_1, .chan = BATTERY_CHANNEL, .atten = channel.atten, .bitwidth = channel.bitwidth};
    ESP_ERROR_CHECK(adc_oneshot_new_unit(&(adc_oneshot_unit_init_cfg_t){.unit_id = ADC_UNIT_1}, &adc_unit));
    ESP_ERROR_CHECK(adc_oneshot_config_channel(adc_unit, BATTERY_CHANNEL, &channel));
    ESP_ERROR_CHECK_WITHOUT_ABORT(adc_cali_create_scheme_curve_fitting(&curve, &calibration));

    // In sleep, ESP-IDF floats every pin that is not exempted.
    ESP_ERROR_CHECK(gpio_config(&(gpio_config_t){.pin_bit_mask = 1ull << PIN_AMPLIFIER, .mode = GPIO_MODE_OUTPUT}));
    ESP_ERROR_CHECK(gpio_set_level(PIN_AMPLIFIER, 0));
    ESP_ERROR_CHECK(gpio_sleep_sel_dis(PIN_AMPLIFIER));
    ESP_ERROR_CHECK(gpio_sleep_sel_dis(U0RXD_GPIO_NUM));
    ESP_ERROR_CHECK(gpio_sleep_sel_dis(U0TXD_GPIO_NUM));
    ESP_ERROR_CHECK(uart_set_wakeup_threshold(SERIAL_PORT, WAKEUP_EDGE_COUNT));
    ESP_ERROR_CHECK(esp_sleep_enable_uart_wakeup(SERIAL_PORT));
}

uint64_t board_get_uptime_us(void) { return (uint64_t)esp_timer_get_time(); }

// Light sleep retains RAM and advances the uptime. Deep sleep would save 0.4 mA, but needs a boot at each wake-up.
bool board_enter_sleep(uint32_t duration_us) {
    uart_wait_tx_done(SERIAL_PORT, pdMS_TO_TICKS(TRANSMIT_TIMEOUT_MS));
    ESP_ERROR_CHECK(esp_sleep_enable_timer_wakeup(duration_us));
    return esp_light_sleep_start() == ESP_OK && esp_sleep_get_wakeup_cause() == ESP_SLEEP_WAKEUP_UART;
}

uint32_t board_read_battery_mv(void) {
    uint32_t total_mv = 0;
    for (int index = 0, millivolts; index < BATTERY_READING_COUNT; index++) {
        if (!calibration) return 0;
        if (adc_oneshot_get_calibrated_result(adc_unit, calibration, BATTERY_CHANNEL, &millivolts) != ESP_OK) return 0;
        total_mv += (uint32_t)millivolts;
    }
    return total_mv * BATTERY_DIVIDER / BATTERY_READING_COUNT;
}

void korvo2_subscribe_watchdog(void) { ESP_ERROR_CHECK(esp_task_wdt_add(NULL)); }

void board_feed_watchdog(void) { esp_task_wdt_reset(); }

ct_reset_reason board_get_reset_reason(void) {
    switch (esp_reset_reason()) {
        case ESP_RST_POWERON:
            return CT_RESET_POWER_ON;
        case ESP_RST_BROWNOUT:
            return CT_RESET_BROWNOUT;
        case ESP_RST_PANIC:
            return CT_RESET_PANIC;
        case ESP_RST_INT_WDT:
        case ESP_RST_TASK_WDT:
        case ESP_RST_WDT:
            return CT_RESET_WATCHDOG;
        default:
            return CT_RESET_OTHER;
    }
}

void board_rtc_save_time(uint64_t utc_us) {
    saved_time.utc_us = utc_us;
    saved_time.rtc_us = esp_rtc_get_time_us();
    saved_time.checksum = ~(saved_time.utc_us + saved_time.rtc_us);
    settimeofday(&(struct timeval){.tv_sec = (time_t)(utc_us / MICROSECONDS_PER_SECOND)}, NULL);  // for file timestamps
}

uint64_t board_rtc_restore_time(void) {
    const uint64_t elapsed_us = esp_rtc_get_time_us() - saved_time.rtc_us;  // underflows if the RTC was reset too
    const bool is_valid = saved_time.utc_us && saved_time.checksum == ~(saved_time.utc_us + saved_time.rtc_us) &&
                          elapsed_us < MAX_RESTART_US;
    return is_valid ? saved_time.utc_us + elapsed_us : 0;
}
