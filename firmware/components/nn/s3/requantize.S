// The vector implementation of requantize.c.
//
// With a right shift s and a multiplier m, TFLM's two roundings of x = sum + bias equal one floor division:
//     (x * m + 2^30 + 2^(30 + s) - (x < 0 ? 2^31 : 0)) >> (31 + s)
// Lanes differ in s but the vector unit has one shift amount, so each lane's terms are scaled to a common shift of
// 48 + packed_shift bits. The product is a long multiplication of two 16-bit limbs of x by three of the factor, in the
// 40-bit accumulators. Shifting them right carries from one limb to the next, and the last shift saturates.
//
// For each group of eight lanes, `packed` holds these vectors:
//     bias + 2^15 (two vectors of int32); the 2^15 lets the low limb of x be signed
//     lower bound, factor limb 0, factor limb 1, upper bound
//     the 2^31 term of negative values, divided by 2^15 (only with has_negative_outputs)
//     the 2^30 term, divided by -2^15
//     factor limb 2
//     the 2^(30 + s) term and the zero point, divided by -2^15
#include "common.h"

#define sixteen a2
#define first_sums a3
#define first_output a4
#define middle_rows a5  // the row count, excluding the first and the last
#define lanes a6
#define constants a7
#define last_shift a8
#define sums_step a9
#define sums a10
#define output a11
#define remaining_lanes a12

#define x_low q0
#define x_high q1
#define result q2
#define sign_bit q7  // -2^15 in every lane

// Requantizes eight sums. The previous eight are clamped and stored during accumulator stalls.
.macro requantize_eight_lanes signed, stores_previous, loads_next
    ee.vadds.s32.ld.incp q6, constants, x_low, x_low, q5
    ee.vadds.s32.ld.incp q4, constants, x_high, x_high, q4
    ee.vunzip.16 x_low, x_high
    ee.xorq x_low, x_low, sign_bit
    ee.vmul.s16.ld.incp q5, constants, q3, x_low, q4
    ee.vmax.s16.ld.incp q6, constants, result, result, q6
    ee.mov.s16.qacc q3
    ee.vmulas.s16.qacc.ld.ip q4, constants, 16, x_high, q4
.if \signed
    ee.zero.q q3
    ee.vcmp.lt.s16 q3, x_low, q3
    ee.vadds.s16 q3, q3, x_high
    ee.andq q3, q3, sign_bit
    ee.vmulas.s16.qacc.ld.ip q4, constants, 16, q3, q4
.endif
    ee.vmulas.s16.qacc.ld.ip q3, constants, 16, x_low, q5
    ee.vmulas.s16.qacc.ld.ip q4, constants, -128 - 16 * \signed, sign_bit, q4
    ee.vmin.s16 result, result, q6
    ee.srcmb.s16.qacc q6, sixteen, 0

    ee.vmulas.s16.qacc.ld.ip q5, constants, 16, x_high, q5
.if \loads_next
    ee.vmulas.s16.qacc.ld.ip x_low, sums, 16, x_low, q3
.else
    ee.vmulas.s16.qacc x_low, q3
.endif
    ee.vmulas.s16.qacc.ld.ip q4, constants, 16, sign_bit, q4
    ee.vunzip.8 result, q6
    ee.srcmb.s16.qacc q6, sixteen, 0

.if \loads_next
    ee.vmulas.s16.qacc.ld.xp x_high, sums, sums_step, x_high, q3
.else
    ee.vmulas.s16.qacc x_high, q3
.endif
.if \stores_previous
    ee.vst.l.64.xp result, output, lanes
.endif
    ee.srcmb.s16.qacc result, last_shift, 0
.endm

.macro requantize_rows signed
1:  mov sums, first_sums
    mov output, first_output
    ee.vld.128.ip q5, constants, 16
    ee.vld.128.ip q4, constants, 16
    ee.vld.128.ip x_low, sums, 16
    ee.vld.128.xp x_high, sums, sums_step
    bgez middle_rows, 2f
    requantize_eight_lanes \signed, 0, 0
    j 4f
2:  requantize_eight_lanes \signed, 0, 1
    loopnez middle_rows, 3f
        requantize_eight_lanes \signed, 1, 1
3:  requantize_eight_lanes \signed, 1, 0
4:  ee.vld.128.ip q5, constants, 48
    ee.vld.128.ip q6, constants, 64 + 16 * \signed
    ee.vmax.s16 result, result, q5
    ee.vmin.s16 result, result, q6
    ee.vunzip.8 result, q6
    ee.vst.l.64.ip result, output, 0
    addi first_sums, first_sums, 32
    addi first_output, first_output, 8
    addi remaining_lanes, remaining_lanes, -8
    bnez remaining_lanes, 1b
    retw
.endm

BEGIN_KERNEL ct_nn_requantize_packed
    l32i lanes, a2, REQUANTIZATION_LANES
    l32i constants, a2, REQUANTIZATION_PACKED
    l32i last_shift, a2, REQUANTIZATION_PACKED_SHIFT
    l32i a13, a2, REQUANTIZATION_HAS_NEGATIVE_OUTPUTS
    movi sixteen, 16
    slli a14, sixteen, 11
    broadcast_s16 sign_bit, a14
    ssai 16
    addi middle_rows, middle_rows, -2
    slli sums_step, lanes, 2
    addi sums_step, sums_step, -16
    mov remaining_lanes, lanes
    bnez a13, 5f
    requantize_rows 0
5:  requantize_rows 1
END_KERNEL ct_nn_requantize_packed

// a2 sums, a3 plane_sums, a4 planes
BEGIN_KERNEL ct_nn_max_pool_s32
    slli a5, a3, 2
    addi a5, a5, -64
    addi a4, a4, -2
1:  mov a6, a2
.irp vector, q0, q1, q2, q3
    ee.vld.128.ip \vector, a6, 16
.endr
    add a6, a6, a5
.irp vector, q4, q5, q6, q7
    ee.vld.128.ip \vector, a6, 16
.endr
    loopnez a4, 2f
        add a6, a6, a5
        ee.vmax.s32.ld.incp q4, a6, q0, q0, q4
        ee.vmax.s32.ld.incp q5, a6, q1, q1, q5
        ee.vmax.s32.ld.incp q6, a6, q2, q2, q6
        ee.vmax.s32.ld.incp q7, a6, q3, q3, q7
2:  ee.vmax.s32 q0, q0, q4
    ee.vmax.s32.st.incp q0, a2, q1, q1, q5
    ee.vmax.s32.st.incp q1, a2, q2, q2, q6
    ee.vmax.s32.st.incp q2, a2, q3, q3, q7
    ee.vst.128.ip q3, a2, 16
    addi a3, a3, -16
    bgei a3, 1, 1b
    retw
END_KERNEL ct_nn_max_pool_s32

// a2 sums, a3 count
BEGIN_KERNEL ct_nn_narrow_sums
    mov a4, a2
    srli a3, a3, 3
    loopnez a3, 1f
.irp vector, q0, q1, q2, q3
        ee.vld.128.ip \vector, a4, 16
.endr
        ee.vunzip.32 q0, q1
        ee.vunzip.32 q2, q3
        ee.vst.128.ip q0, a2, 16
        ee.vst.128.ip q2, a2, 16
1:  retw
END_KERNEL ct_nn_narrow_sums
