// Assembly macros that the kernels share.
// clang-format off
#pragma once

#include "struct_offsets.h"

.macro BEGIN_KERNEL name, frame=32
    .text
    .balign 4
    .global \name
    .type \name, @function
\name:
    entry a1, \frame
.endm

.macro END_KERNEL name
    .size \name, . - \name
.endm

// Sets every 16-bit lane of `vector` to the low half of `value`. Clobbers the first word of the stack frame.
.macro broadcast_s16 vector, value
    s16i \value, a1, 0
    ee.vldbc.16 \vector, a1
.endm
