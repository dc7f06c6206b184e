#include "status_led.h"

#include "board.h"
#include "time_units.h"

#define SLOT_US (250 * CT_MILLISECOND_US)

enum { SLOTS_PER_PATTERN = 12, BOTH_LEDS = BOARD_LED_RED | BOARD_LED_BLUE };

typedef struct {
    uint32_t fault, led_mask, blink_count;
} blink_pattern;

static const blink_pattern NO_FAULT_PATTERN = {0, BOARD_LED_BLUE, 1};
static const blink_pattern FAULT_PATTERNS[] = {
    {CT_FAULT_MICROPHONE_DEAD, BOARD_LED_RED, 1},
    {CT_FAULT_MICROPHONE_STUCK, BOARD_LED_RED, 2},
    {CT_FAULT_MICROPHONE_CLIPPING, BOARD_LED_RED, 3},
    {CT_FAULT_MODEL, BOARD_LED_RED, 4},
    {CT_FAULT_CARD_MISSING, BOTH_LEDS, 1},
    {CT_FAULT_CARD_SLOW, BOTH_LEDS, 2},
    {CT_FAULT_CARD_FULL, BOTH_LEDS, 3},
    {CT_FAULT_CARD_UNUSABLE, BOTH_LEDS, 4},
    {CT_FAULT_UNDATED, BOARD_LED_BLUE, 2},
    {CT_FAULT_LOW_BATTERY, BOARD_LED_BLUE, 3},
    {CT_FAULT_FLASH_FULL, BOARD_LED_BLUE, 4},
};
enum { PATTERN_COUNT = sizeof FAULT_PATTERNS / sizeof *FAULT_PATTERNS };

static const blink_pattern *current_pattern = &NO_FAULT_PATTERN;
static uint64_t current_cycle = UINT64_MAX;
static uint32_t pattern_index, current_mask;

static void set_leds(uint32_t led_mask) {
    if (led_mask != current_mask) board_set_leds(led_mask);
    current_mask = led_mask;
}

// Selects among the active faults in round-robin order.
static const blink_pattern *select_next_pattern(uint32_t faults) {
    for (uint32_t index = 0; index < PATTERN_COUNT; index++) {
        pattern_index = (pattern_index + 1) % PATTERN_COUNT;
        if (faults & FAULT_PATTERNS[pattern_index].fault) return &FAULT_PATTERNS[pattern_index];
    }
    return &NO_FAULT_PATTERN;
}

void ct_status_led_update(uint32_t faults, bool is_input_flat, uint64_t now_us) {
    const uint64_t elapsed_slots = now_us / SLOT_US;
    const uint32_t slot_index = (uint32_t)(elapsed_slots % SLOTS_PER_PATTERN);
    if (elapsed_slots / SLOTS_PER_PATTERN != current_cycle) current_pattern = select_next_pattern(faults);
    current_cycle = elapsed_slots / SLOTS_PER_PATTERN;
    const bool is_suppressed = is_input_flat && current_pattern == &NO_FAULT_PATTERN;
    set_leds(!is_suppressed && slot_index % 2 == 0 && slot_index / 2 < current_pattern->blink_count
                 ? current_pattern->led_mask
                 : 0);
}

void ct_status_led_turn_off(void) { set_leds(0); }

uint32_t ct_status_led_get_mask(void) { return current_mask; }
