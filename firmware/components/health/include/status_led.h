// Displays faults as LED blink patterns, which docs/field.md lists.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Sets the LEDs for uptime `now_us`, cycling through the ct_fault bits in `faults`. Call several times a second.
// `is_input_flat` suppresses the no-fault pattern, since the microphone may yet prove dead.
void ct_status_led_update(uint32_t faults, bool is_input_flat, uint64_t now_us);

void ct_status_led_turn_off(void);

// Returns the BOARD_LED_* bits of the LEDs that are on.
uint32_t ct_status_led_get_mask(void);
