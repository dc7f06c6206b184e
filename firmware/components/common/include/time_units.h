// Durations in microseconds, the unit of every uptime and UTC value in the firmware.
#pragma once

#include <stdint.h>

#define CT_MILLISECOND_US UINT64_C(1000)
#define CT_SECOND_US (1000 * CT_MILLISECOND_US)
#define CT_MINUTE_US (60 * CT_SECOND_US)
#define CT_DAY_US (24 * 60 * CT_MINUTE_US)
