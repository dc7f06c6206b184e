// The I2C bus, and the LEDs on its TCA9554 GPIO expander.
#include "board.h"
#include "korvo2.h"

enum {
    OUTPUT_REGISTER = 1,
    DIRECTION_REGISTER = 3,
    RED_PIN = 1 << 6,
    BLUE_PIN = 1 << 7,  // green, according to the user guide
    BUS_HZ = 100000,
    TIMEOUT_MS = 20,
};

static i2c_master_bus_handle_t bus;
static i2c_master_dev_handle_t expander;

// The LEDs are not essential, so errors are ignored.
static void write_register(uint8_t address, uint8_t value) {
    const uint8_t bytes[] = {address, value};
    if (expander) i2c_master_transmit(expander, bytes, sizeof bytes, TIMEOUT_MS);
}

void korvo2_init_i2c_bus(void) {
    static const uint16_t EXPANDER_ADDRESSES[] = {0x20, 0x38};  // boards have a TCA9554 or a TCA9554A
    const i2c_master_bus_config_t bus_config = {
        .i2c_port = I2C_NUM_0,
        .sda_io_num = PIN_I2C_SDA,
        .scl_io_num = PIN_I2C_SCL,
        .clk_source = I2C_CLK_SRC_DEFAULT,
        .glitch_ignore_cnt = 7,
        .flags.enable_internal_pullup = true,
    };
    ESP_ERROR_CHECK(i2c_new_master_bus(&bus_config, &bus));
    for (size_t index = 0; !expander && index < sizeof EXPANDER_ADDRESSES / sizeof *EXPANDER_ADDRESSES; index++) {
        const i2c_device_config_t device_config = {.device_address = EXPANDER_ADDRESSES[index], .scl_speed_hz = BUS_HZ};
        if (i2c_master_probe(bus, device_config.device_address, TIMEOUT_MS) != ESP_OK) continue;
        ESP_ERROR_CHECK(i2c_master_bus_add_device(bus, &device_config, &expander));
    }
    board_set_leds(0);
    write_register(DIRECTION_REGISTER, (uint8_t)~(RED_PIN | BLUE_PIN));
}

i2c_master_bus_handle_t korvo2_get_i2c_bus(void) { return bus; }

void board_set_leds(uint32_t led_mask) {
    write_register(OUTPUT_REGISTER,
                   (led_mask & BOARD_LED_RED ? RED_PIN : 0) | (led_mask & BOARD_LED_BLUE ? BLUE_PIN : 0));
}
