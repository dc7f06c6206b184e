// Compiled twice, to mark the start and end of the firmware's .bss and .data sections.
#include <stdint.h>

uint64_t BSS_MARKER, DATA_MARKER = 1;
