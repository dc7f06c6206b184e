#include "board.h"

#include <inttypes.h>

#include "driver/uart.h"
#include "esp_attr.h"
#include "esp_cpu.h"
#include "esp_flash.h"
#include "esp_heap_caps.h"
#include "esp_log.h"
#include "esp_mac.h"
#include "esp_psram.h"
#include "esp_random.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "korvo2.h"
#include "sdkconfig.h"

// The console UART, which is wired to the USB bridge.
#define SERIAL_PORT CONFIG_ESP_CONSOLE_UART_NUM

enum {
    RECEIVE_BUFFER_BYTES = 8192,
    // Half of the hardware FIFO. The driver's default would leave 87 us to service the interrupt.
    RECEIVE_INTERRUPT_BYTES = 64,
    READ_TIMEOUT_MS = 20,
};

static SemaphoreHandle_t task_mutex;

// The board's user guide does not specify which module is fitted.
static void log_memory_sizes(void) {
    uint32_t flash_bytes = 0;
    ESP_ERROR_CHECK_WITHOUT_ABORT(esp_flash_get_physical_size(NULL, &flash_bytes));
    ESP_LOGI("korvo2", "%" PRIu32 " MB of flash, %zu MB of PSRAM", flash_bytes >> 20, esp_psram_get_size() >> 20);
}

void korvo2_init_board(void) {
    const uart_config_t uart_config = {
        .baud_rate = CONFIG_ESP_CONSOLE_UART_BAUDRATE,
        .data_bits = UART_DATA_8_BITS,
        .parity = UART_PARITY_DISABLE,
        .stop_bits = UART_STOP_BITS_1,
        .flow_ctrl = UART_HW_FLOWCTRL_DISABLE,
        .source_clk = UART_SCLK_DEFAULT,
    };
    ESP_ERROR_CHECK(uart_driver_install(SERIAL_PORT, RECEIVE_BUFFER_BYTES, 0, 0, NULL, ESP_INTR_FLAG_IRAM));
    ESP_ERROR_CHECK(uart_param_config(SERIAL_PORT, &uart_config));
    ESP_ERROR_CHECK(uart_set_rx_full_threshold(SERIAL_PORT, RECEIVE_INTERRUPT_BYTES));
    static StaticSemaphore_t mutex_storage;
    task_mutex = xSemaphoreCreateMutexStatic(&mutex_storage);
    korvo2_init_flash();
    korvo2_init_power();
    korvo2_init_i2c_bus();
    log_memory_sizes();
    // Log output bypasses the driver, so it could corrupt a frame. Panics are still printed.
    esp_log_level_set("*", ESP_LOG_NONE);
}

void board_lock(void) { xSemaphoreTake(task_mutex, portMAX_DELAY); }

void board_unlock(void) { xSemaphoreGive(task_mutex); }

const char *board_get_name(void) { return "korvo2"; }

uint32_t board_serial_read(uint8_t *bytes, uint32_t capacity) {
    // The driver blocks until it has the full requested length, so wait for one byte only.
    board_unlock();
    const bool has_input = capacity > 0 && uart_read_bytes(SERIAL_PORT, bytes, 1, pdMS_TO_TICKS(READ_TIMEOUT_MS)) == 1;
    board_lock();
    if (!has_input) return 0;
    const int extra_count = uart_read_bytes(SERIAL_PORT, bytes + 1, capacity - 1, 0);
    return extra_count > 0 ? 1 + (uint32_t)extra_count : 1;
}

void board_serial_write(const uint8_t *bytes, uint32_t byte_count) { uart_write_bytes(SERIAL_PORT, bytes, byte_count); }

uint32_t IRAM_ATTR board_get_ticks(void) { return esp_cpu_get_cycle_count(); }

uint32_t board_get_ticks_per_second(void) { return CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ * 1000000u; }

void board_get_device_id(uint8_t id[CT_DEVICE_ID_BYTES]) { ESP_ERROR_CHECK(esp_efuse_mac_get_default(id)); }

// The bootloader seeds the generator from the ADC's noise.
uint32_t board_get_random_u32(void) { return esp_random(); }

uint32_t board_get_min_free_heap_bytes(void) { return heap_caps_get_minimum_free_size(MALLOC_CAP_INTERNAL); }

int16_t *board_allocate_clip_buffer(void) {
    return heap_caps_malloc(BOARD_CLIP_BUFFER_SAMPLES * sizeof(int16_t), MALLOC_CAP_SPIRAM);
}
