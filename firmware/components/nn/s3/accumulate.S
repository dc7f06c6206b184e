// The vector implementation of the inner loops in accumulate.c that compute 16 lanes at once.
#include "passes.h"

#define accumulator_dump a2
#define steps a13
#define step a14
#define tap_upper_half a15

#define bytes q0
#define fifteen q6
#define eight q7

.macro begin_taps aligned
    l32i step, pass_steps, 0
    mov steps, pass_steps
.if !\aligned
    addi tap_upper_half, tap, 16
.endif
.endm

.macro load_tap aligned
.if \aligned
    ee.vld.128.xp bytes, tap, step
    l32i step, steps, 4
.else
    ee.ld.128.usar.xp bytes, tap, step
    ee.ld.128.usar.xp q3, tap_upper_half, step
    l32i step, steps, 4
    ee.src.q bytes, bytes, q3
.endif
    addi steps, steps, 4
.endm

.macro accumulate_mix_taps aligned
    begin_taps \aligned
    ee.vld.128.ip q1, weights, 16
    ee.vld.128.ip q2, weights, 16
    loopnez taps, 2f
        load_tap \aligned
.irp byte, 0, 2, 4, 6, 8, 10, 12, 14
        ee.vsmulas.s8.qacc.ld.incp q1, weights, q1, bytes, \byte
        ee.vsmulas.s8.qacc.ld.incp q2, weights, q2, bytes, \byte + 1
.endr
2:
.endm

.macro accumulate_depthwise_taps aligned
    begin_taps \aligned
    ee.vld.128.ip q1, weights, 16
    loopnez taps, 2f
        load_tap \aligned
        ee.vmulas.s8.qacc.ld.ip q1, weights, 16, bytes, q1
2:
.endm

#define next_column a13
#define next_row a9

// Loads one tap of a regular grid, overlapped with the multiplication of the `previous` tap if there is one.
.macro load_grid_tap aligned, vector, advance, previous, previous_weights, next_weights
.if \aligned
    ee.vld.128.xp \vector, tap, \advance
.else
    ee.ld.128.usar.xp \vector, tap, \advance
    ee.ld.128.usar.xp q3, tap_upper_half, \advance
.endif
.ifnb \previous
    ee.vmulas.s8.qacc.ld.ip \next_weights, weights, 16, \previous, \previous_weights
.endif
.if !\aligned
    ee.src.q \vector, \vector, q3
.endif
.endm

// `taps` holds the row count. Weights are loaded two multiplications ahead; row_taps is odd, so they rotate
// through q1, q2 and q5.
.macro accumulate_grid_taps row_taps, aligned
.if !\aligned
    addi tap_upper_half, tap, 16
.endif
    ee.vld.128.ip q1, weights, 16
    ee.vld.128.ip q2, weights, 16
    loopnez taps, 2f
        load_grid_tap \aligned, q0, next_column
.rept (\row_taps - 3) / 2
        load_grid_tap \aligned, q4, next_column, q0, q1, q1
        load_grid_tap \aligned, q0, next_column, q4, q2, q2
.endr
        load_grid_tap \aligned, q4, next_column, q0, q1, q5
        load_grid_tap \aligned, q0, next_row, q4, q2, q1
        ee.vmulas.s8.qacc.ld.ip q2, weights, 16, q0, q5
2:
.endm

// No instruction widens the 20-bit accumulator lanes, so this dumps the accumulators to memory and unpacks them to
// int32. Each half of the dump holds four pairs of lanes, five bytes per pair.
.macro store_sums accumulates
    addi a15, accumulator_dump, 5                      // loading from this address sets the byte shift of ee.src.q to one pair
    ee.st.qacc_l.l.128.ip accumulator_dump, 16
    ee.st.qacc_l.h.32.ip accumulator_dump, 16
    ee.st.qacc_h.l.128.ip accumulator_dump, 16
    ee.st.qacc_h.h.32.ip accumulator_dump, -48
    ee.ld.128.usar.ip q0, a15, 16
    ee.ld.128.usar.ip q1, a15, 16
    ee.ld.128.usar.ip q2, a15, 16
    ee.ld.128.usar.ip q3, a15, 0
    movi a14, 32
    ee.src.q q1, q0, q1
    ee.src.q q3, q2, q3
    ee.vzip.16 q0, q1
    ee.vzip.16 q2, q3
    ee.vzip.32 q0, q2
    ee.vzip.32 q1, q3
    ee.srci.2q q3, q1, 7
    ee.vzip.32 q0, q1                       // q0: bits 0-15 of each pair; q1: bits 16-31
    ee.srcmb.s16.qacc q4, a14, 0            // bits 32-39, sign-extended
.if \accumulates
    mov a15, results
    ee.vld.128.ip q3, a15, 16
    ee.vld.128.ip q5, a15, 16
.endif
    ee.andq q2, q1, fifteen
    ee.xorq q2, q2, eight
    ee.vsubs.s16 q2, q2, eight              // bits 16-19, sign-extended
    ee.vzip.16 q0, q2                       // the even lanes
    ee.vzip.16 q1, q4
    ee.vsr.32 q1, q1                        // the odd lanes
    ee.vsr.32 q4, q4
    ee.vzip.32 q0, q1
    ee.vzip.32 q2, q4
.if \accumulates
    ee.vadds.s32.ld.incp q3, a15, q0, q0, q3
    ee.vadds.s32.ld.incp q5, a15, q1, q1, q5
    ee.vadds.s32.st.incp q0, results, q2, q2, q3
    ee.vadds.s32.st.incp q1, results, q4, q4, q5
.else
    ee.vst.128.ip q0, results, 16
    ee.vst.128.ip q1, results, 16
.endif
    ee.vst.128.ip q2, results, 16
    ee.vst.128.xp q4, results, results_step
.endm

.macro accumulate_pixels accumulates, accumulate_taps, arguments:vararg
    begin_pixel
    mov weights, pass_weights
    ee.zero.qacc
    \accumulate_taps \arguments
    store_sums \accumulates
    end_pixel
.endm

.macro begin_sums
    movi a5, 15
    broadcast_s16 fifteen, a5
    movi a5, 8
    broadcast_s16 eight, a5
    ssai 4
    begin_passes 4
    slli results_step, results_step, 2
    addi results_step, results_step, -48
.endm

.macro run_pass accumulate_taps
    mov accumulator_dump, a1
    beqz a13, 4f
    bnez a14, 3f
    accumulate_pixels 0, \accumulate_taps, 1
3:  accumulate_pixels 1, \accumulate_taps, 1
4:  bnez a14, 3f
    accumulate_pixels 0, \accumulate_taps, 0
3:  accumulate_pixels 1, \accumulate_taps, 0
.endm

// a15 holds row_taps.
.macro run_grid_pass row_taps
    mov accumulator_dump, a1
    quou taps, taps, a15
    mov a14, a13
    l32i next_column, pass_steps, 0
    l32i next_row, pass_steps, 4 * (\row_taps - 1)
    beqz a14, 4f
    accumulate_pixels 0, accumulate_grid_taps, \row_taps, 1
4:  accumulate_pixels 0, accumulate_grid_taps, \row_taps, 0
.endm

BEGIN_KERNEL ct_nn_accumulate_mix, FRAME_BYTES
    begin_sums
    run_pass accumulate_mix_taps
END_KERNEL ct_nn_accumulate_mix

BEGIN_KERNEL ct_nn_accumulate_depthwise, FRAME_BYTES
    begin_sums
    l32i a15, a2, WINDOWS_ROW_TAPS
.irp row_taps, 3, 5, 7
    addi a11, a15, -\row_taps
    bnez a11, 5f
    run_grid_pass \row_taps
5:
.endr
    run_pass accumulate_depthwise_taps
END_KERNEL ct_nn_accumulate_depthwise

.macro max_pool_pixels aligned
    begin_pixel
    begin_taps \aligned
    ee.orq q4, q1, q1
    loopnez taps, 2f
        load_tap \aligned
        ee.vmax.s8 q4, q4, bytes
2:  ee.vmin.s8 q4, q4, q2
    ee.vst.128.xp q4, results, results_step
    end_pixel
.endm

BEGIN_KERNEL ct_nn_max_pool_s8, FRAME_BYTES
    begin_passes 1
    ee.vld.128.ip q1, pass_weights, 16
    ee.vld.128.ip q2, pass_weights, 16
    beqz a13, 4f
    max_pool_pixels 1
4:  max_pool_pixels 0
END_KERNEL ct_nn_max_pool_s8
