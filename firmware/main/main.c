#include "app.h"
#include "field.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "korvo2.h"
#include "sd_writer.h"

// The application task is pinned, because each core has its own cycle counter and vector registers. Core 0 runs the
// UART interrupt and the SD task.
enum { APP_CORE = 1, SD_CORE = 0, TASK_PRIORITY = 5, APP_STACK_BYTES = 12 * 1024, SD_STACK_BYTES = 6 * 1024 };
enum { SD_POLL_PERIOD_MS = 50 };

// The stacks always fit: the heap includes over 64 KB that the linker cannot assign to a model.
static void start_task(TaskFunction_t function, const char *name, uint32_t stack_bytes, BaseType_t core) {
    const BaseType_t result = xTaskCreatePinnedToCore(function, name, stack_bytes, NULL, TASK_PRIORITY, NULL, core);
    ESP_ERROR_CHECK(result == pdPASS ? ESP_OK : ESP_ERR_NO_MEM);
}

static void run_sd_task(void *unused) {
    (void)unused;
    for (;;) {
        board_lock();
        const bool has_worked = ct_sd_writer_step();
        board_unlock();
        if (!has_worked) vTaskDelay(pdMS_TO_TICKS(SD_POLL_PERIOD_MS));
    }
}

static void run_application_task(void *unused) {
    (void)unused;
    korvo2_subscribe_watchdog();
    board_lock();  // released while board_serial_read blocks
    ct_app_init();
    ct_field_init();
    start_task(run_sd_task, "card", SD_STACK_BYTES, SD_CORE);
    for (;;) {
        ct_app_step();
        ct_field_step();
    }
}

void app_main(void) {
    korvo2_init_board();
    start_task(run_application_task, "calltrap", APP_STACK_BYTES, APP_CORE);
}
