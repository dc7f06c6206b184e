// The vector implementation of elementwise_rows.c. A row is 16 values.
#include "common.h"

// Gathers int32 `table` entries at the eight 16-bit `indices` into the vectors `low` and `high`.
.macro gather_words table, indices, low, high
.irp word, 0, 1, 2, 3
    ee.ldxq.32 \low, \indices, \table, \word, \word
    ee.ldxq.32 \high, \indices, \table, \word, \word + 4
.endr
.endm

// a2 table, a3 input, a4 output, a5 rows
BEGIN_KERNEL ct_nn_look_up_rows
    loopnez a5, 1f
        ee.vld.128.ip q0, a3, 16
        ee.zero.q q1
        ee.vzip.8 q0, q1
        gather_words a2, q0, q2, q3
        gather_words a2, q1, q4, q5
        ee.vunzip.16 q2, q3
        ee.vunzip.16 q4, q5
        ee.vunzip.8 q2, q4
        ee.vst.128.ip q2, a4, 16
1:  retw
END_KERNEL ct_nn_look_up_rows

.macro add_eight_lanes first, second
    gather_words a7, \first, q4, q5
    gather_words a2, \second, q6, q7
    ee.vadds.s32 q4, q4, q6
    ee.vadds.s32.st.incp q4, a5, q5, q5, q7
    ee.vst.128.ip q5, a5, 16
.endm

// a2 settings, a3 first, a4 second, a5 sums, a6 rows
BEGIN_KERNEL ct_nn_add_rows
    l32i a7, a2, BINARY_FIRST_OPERAND
    l32i a2, a2, BINARY_SECOND_OPERAND
    loopnez a6, 1f
        ee.vld.128.ip q0, a3, 16
        ee.vld.128.ip q2, a4, 16
        ee.zero.q q1
        ee.zero.q q3
        ee.vzip.8 q0, q1
        ee.vzip.8 q2, q3
        add_eight_lanes q0, q2
        add_eight_lanes q1, q3
1:  retw
END_KERNEL ct_nn_add_rows

// a2 settings, a3 first, a4 second, a5 sums, a6 rows. A product has 17 bits, so its halves are computed separately.
BEGIN_KERNEL ct_nn_multiply_rows
    l32i a7, a2, BINARY_FIRST_OPERAND
    l32i a2, a2, BINARY_SECOND_OPERAND
    broadcast_s16 q6, a7
    broadcast_s16 q7, a2
    ee.zero.q q5
    ssai 16
    loopnez a6, 1f
        ee.vld.128.ip q0, a3, 16
        ee.vld.128.ip q2, a4, 16
        ee.vcmp.lt.s8 q1, q0, q5
        ee.vcmp.lt.s8 q3, q2, q5
        ee.vzip.8 q0, q1
        ee.vzip.8 q2, q3
        ee.vsubs.s16 q0, q0, q6
        ee.vsubs.s16 q1, q1, q6
        ee.vsubs.s16 q2, q2, q7
        ee.vsubs.s16 q3, q3, q7
        ee.vmul.s16 q4, q0, q2
        ssai 0
        ee.vmul.s16 q0, q0, q2
        ee.vmul.s16 q2, q1, q3
        ssai 16
        ee.vmul.s16 q1, q1, q3
        ee.vzip.16 q0, q4
        ee.vzip.16 q2, q1
.irp vector, q0, q4, q2, q1
        ee.vst.128.ip \vector, a5, 16
.endr
1:  retw
END_KERNEL ct_nn_multiply_rows
