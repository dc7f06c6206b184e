// The state machine of unattended operation. board.h specifies how it shares the board with the SD task.
#pragma once

// Opens the stores and logs the boot. Call once, after ct_app_init and before the SD task starts.
void ct_field_init(void);

// Listens or sleeps as the schedule and battery require, and updates the health log and LEDs. May sleep for 10 s.
// Call after each ct_app_step.
void ct_field_step(void);
