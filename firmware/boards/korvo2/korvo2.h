// The ESP32-S3-Korvo-2, under ESP-IDF.
#pragma once

#include "driver/i2c_master.h"

// From the board's user guide. Both of Espressif's board support packages agree with it.
enum {
    PIN_I2C_SDA = 17,
    PIN_I2C_SCL = 18,
    PIN_I2S_MCLK = 16,
    PIN_I2S_BCLK = 9,
    PIN_I2S_WS = 45,
    PIN_I2S_IN = 10,
    PIN_AMPLIFIER = 48,
    PIN_CARD_CLK = 15,
    PIN_CARD_CMD = 7,
    PIN_CARD_D0 = 4,
};

// Call once, before any function of board.h. The calling core services the UART interrupt.
void korvo2_init_board(void);

// The mutex that board.h requires: a task runs application code only while it holds it. It is not recursive.
void board_lock(void);
void board_unlock(void);

// Subscribes the calling task to the task watchdog.
void korvo2_subscribe_watchdog(void);

// Called by korvo2_init_board.
void korvo2_init_flash(void);
void korvo2_init_power(void);
void korvo2_init_i2c_bus(void);

// Returns the bus that the codecs share with the LEDs' GPIO expander.
i2c_master_bus_handle_t korvo2_get_i2c_bus(void);
