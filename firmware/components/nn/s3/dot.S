// The vector implementation of ct_nn_accumulate_dot. A pass keeps its taps in q0 to q5 while each lane's weights stream
// through the other registers, so each multiply-accumulate takes one cycle. The 40-bit accumulator cannot overflow.
#include "passes.h"

#define width taps  // reuses the register after the tap count has selected the loop

// Weights are loaded two multiplications before their use. An odd tap count rotates through q5, q6 and q7.
.macro accumulate_two_taps first, second
    ee.vmulas.s8.accx.ld.ip q6, weights, 16, \first, q6
    ee.vmulas.s8.accx.ld.ip q7, weights, 16, \second, q7
.endm

.macro accumulate_three_taps first, second, third
    ee.vmulas.s8.accx.ld.ip q5, weights, 16, \first, q6
    ee.vmulas.s8.accx.ld.ip q6, weights, 16, \second, q7
    ee.vmulas.s8.accx.ld.ip q7, weights, 16, \third, q5
.endm

.macro accumulate_taps count
.if \count == 1
    ee.vmulas.s8.accx.ld.ip q6, weights, 16, q0, q6
.elseif \count == 3
    accumulate_three_taps q0, q1, q2
.else
    accumulate_two_taps q0, q1
.endif
.if \count == 5
    accumulate_three_taps q2, q3, q4
.elseif \count >= 4
    accumulate_two_taps q2, q3
.endif
.if \count == 6
    accumulate_two_taps q4, q5
.endif
.endm

.macro load_step count, aligned, index, step
.if \index < \count - 1
    l32i \step, pass_steps, 4 * \index
.if !\aligned
    addi \step, \step, -16
.endif
.endif
.endm

.macro load_tap count, aligned, index, vector, step
.if \index < \count
.if \aligned
    ee.vld.128.xp \vector, tap, \step
.else
    ee.ld.128.usar.ip \vector, tap, 16
    ee.ld.128.usar.xp q7, tap, \step
    ee.src.q \vector, \vector, q7
.endif
.endif
.endm

.macro accumulate_dot_pixels count, aligned, accumulates
    load_step \count, \aligned, 0, a2
    load_step \count, \aligned, 1, a13
    load_step \count, \aligned, 2, a14
    load_step \count, \aligned, 3, a15
    load_step \count, \aligned, 4, a9
    begin_pixel
    load_tap \count, \aligned, 0, q0, a2
    load_tap \count, \aligned, 1, q1, a13
    load_tap \count, \aligned, 2, q2, a14
    load_tap \count, \aligned, 3, q3, a15
    load_tap \count, \aligned, 4, q4, a9
    load_tap \count, \aligned, 5, q5, a9
    mov weights, pass_weights
    ee.vld.128.ip q6, weights, 16
.if \count > 1
    ee.vld.128.ip q7, weights, 16
.endif
    loopnez width, 2f
.if \accumulates
        ee.ld.accx.ip results, 0
.else
        ee.zero.accx
.endif
        accumulate_taps \count
        ee.st.accx.ip results, 8
2:  addx8 results, results_step, results
    end_pixel
.endm

.macro run_dot_pass count
    beqz a13, 4f
    bnez a14, 3f
    accumulate_dot_pixels \count, 1, 0
3:  accumulate_dot_pixels \count, 1, 1
4:  bnez a14, 3f
    accumulate_dot_pixels \count, 0, 0
3:  accumulate_dot_pixels \count, 0, 1
.endm

BEGIN_KERNEL ct_nn_accumulate_dot, FRAME_BYTES
    begin_passes 8
    mov a15, taps
    l32i width, a2, WINDOWS_WIDTH
    sub results_step, results_step, width
.irp count, 6, 5, 4, 3, 2
    addi a11, a15, -\count
    bnez a11, 5f
    run_dot_pass \count
5:
.endr
    run_dot_pass 1
END_KERNEL ct_nn_accumulate_dot
