// Assembly macros that the kernels share. Arguments are in a2 to a7.
// clang-format off
#pragma once

.macro BEGIN_KERNEL name
    .text
    .balign 4
    .global \name
    .type \name, @function
\name:
    entry a1, 32
.endm

.macro END_KERNEL name
    .size \name, . - \name
.endm

// Fills `vector` with the low 16 or 32 bits of `value`. Clobbers the first word of the stack frame.
.macro broadcast_scalar bits, vector, value
    s32i \value, a1, 0
    ee.vldbc.\bits \vector, a1
.endm
