// The vector implementation of ct_nn_apply_affine_column. Each byte is widened into the high half of a 16-bit lane, so every
// product carries a factor of 256 until the last shift.
#include "common.h"

#define low a2
#define factors a3
#define first a4
#define second a5
#define output a6
#define rows a7
#define lanes a8
#define last_shift a9
#define sixteen a10
#define high a11

#define minus_128 q7

// Factors are loaded two multiplications ahead. `loads_bounds` loads the clamp bounds during accumulator stalls.
.macro transform_eight_lanes x, y, rewind=0, loads_bounds=0
    ee.zero.qacc
    ee.vmulas.s16.qacc.ld.ip q4, factors, 16, \x, q4
    ee.vmulas.s16.qacc.ld.ip q5, factors, 16, \y, q5
    ee.vmulas.s16.qacc.ld.ip q4, factors, 16, minus_128, q4
.if \loads_bounds
    ee.vldbc.16 q2, low
.endif
    ee.srcmb.s16.qacc q6, sixteen, 0
    ee.vmulas.s16.qacc.ld.ip q5, factors, 16 - \rewind, \x, q5
    ee.vmulas.s16.qacc.ld.ip q4, factors, 16, \y, q4
    ee.vmulas.s16.qacc.ld.ip q5, factors, 16, minus_128, q5
.if \loads_bounds
    ee.vldbc.16 q6, high
.endif
    ee.srcmb.s16.qacc \x, last_shift, 0
.endm

// a2 settings, a3 factors, a4 first, a5 second, a6 output, a7 rows
BEGIN_KERNEL ct_nn_apply_affine_column
    l32i lanes, a2, AFFINE_LANES
    l32i last_shift, a2, AFFINE_SHIFT
    addi high, a2, AFFINE_HIGH
    addi low, a2, AFFINE_LOW
    addi last_shift, last_shift, -8
    movi sixteen, 16
    slli a12, sixteen, 11
    broadcast_s16 minus_128, a12
    ee.vld.128.ip q4, factors, 16
    ee.vld.128.ip q5, factors, 16
    loopnez rows, 1f
        ee.vld.128.xp q1, first, lanes
        ee.vld.128.xp q3, second, lanes
        ee.zero.q q0
        ee.zero.q q2
        ee.vzip.8 q0, q1
        ee.vzip.8 q2, q3
        transform_eight_lanes q0, q2
        transform_eight_lanes q1, q3, 192, 1
        ee.vmax.s16 q0, q0, q2
        ee.vmax.s16 q1, q1, q2
        ee.vmin.s16 q0, q0, q6
        ee.vmin.s16 q1, q1, q6
        ee.vunzip.8 q0, q1
        ee.vst.128.xp q0, output, lanes
1:  retw
END_KERNEL ct_nn_apply_affine_column
