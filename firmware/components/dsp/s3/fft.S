// The FFT passes and the real-input split; see kernels.h. A vector holds four complex values, and ee.cmul multiplies
// two of them. Loads and stores are fused into arithmetic instructions, with loads one step ahead of their use.
#include "function.h"

#define HALF q6     // 1/2 in every lane
#define MINUS_J q7  // -j in every complex lane

#define LOW 0             // ee.cmul selector: the first two products
#define HIGH 1            // the last two products
#define CONJUGATE_LOW 2   // the same, with the first factor conjugated
#define CONJUGATE_HIGH 3

// In every pass, a2 is the input pointer, a5 the output pointer, a3 the twiddle pointer and a4 the point count.
.macro start_pass
    mov a2, a11
    mov a5, a12
.endm

.macro swap_buffers
    mov a9, a11
    mov a11, a12
    mov a12, a9
.endm

.macro run_radix2_pass
    addx2 a6, a4, a2
    ee.vld.128.ip q0, a2, 16
    ee.vld.128.ip q1, a6, 16
    srli a9, a4, 3
    loopnez a9, 1f
        ee.vadds.s16.ld.incp q2, a3, q3, q0, q1
        ee.vsubs.s16.ld.incp q0, a2, q4, q0, q1
        ee.cmul.s16.ld.incp q1, a6, q5, q4, q2, LOW
        ee.vmul.s16 q3, q3, HALF
        ee.cmul.s16 q5, q4, q2, HIGH
        ee.vst.128.ip q3, a5, 16
        ee.vst.128.ip q5, a5, 16
1:
.endm

// a2, a6, a7 and a8 point to the butterfly inputs a, b, c and d.
.macro run_radix4_pass
    add a6, a2, a4
    add a7, a6, a4
    add a8, a7, a4
    ee.vld.128.ip q1, a2, 16
    ee.vld.128.ip q2, a7, 16
    ee.vld.128.ip q4, a6, 16
    ee.vsubs.s16.ld.incp q3, a8, q0, q1, q2
    ee.vadds.s16 q2, q1, q2
    loopnez a14, 1f                                      // q0 a - c, q2 a + c, q4 b, q3 d
        ee.vsubs.s16 q1, q4, q3
        ee.vadds.s16 q3, q4, q3                          // b + d
        ee.cmul.s16 q4, q1, MINUS_J, LOW
        ee.cmul.s16.ld.incp q5, a3, q4, q1, MINUS_J, HIGH    // -j (b - d)
        ee.vsubs.s16 q1, q2, q3
        ee.vadds.s16 q2, q2, q3
        ee.vmul.s16 q2, q2, HALF                         // output 0
        ee.cmul.s16 q3, q1, q5, LOW
        ee.cmul.s16.ld.incp q5, a3, q3, q1, q5, HIGH     // output 2
        ee.vadds.s16.st.incp q2, a5, q1, q0, q4
        ee.vsubs.s16.st.incp q3, a5, q0, q0, q4
        ee.cmul.s16.ld.incp q4, a3, q3, q1, q5, LOW
        ee.cmul.s16.ld.incp q1, a2, q3, q1, q5, HIGH     // output 1
        ee.cmul.s16.ld.incp q2, a7, q5, q0, q4, LOW
        ee.cmul.s16.ld.incp q4, a6, q5, q0, q4, HIGH     // output 3
        ee.vst.128.ip q3, a5, 16
        ee.vsubs.s16.ld.incp q3, a8, q0, q1, q2
        ee.vadds.s16.st.incp q5, a5, q2, q1, q2
1:
.endm

// a13 points to `order`, and a5 to a8 point to outputs 0 to 3.
.macro run_final_pass
    add a6, a5, a4
    add a7, a6, a4
    add a8, a7, a4
    loopnez a14, 1f
        l16ui a10, a13, 0
        addi a13, a13, 2
        add a10, a10, a2
        ee.vld.128.xp q0, a10, a4
        ee.vld.128.xp q2, a10, a4
        ee.vld.128.xp q1, a10, a4
        ee.vld.128.ip q3, a10, 0
        ee.vzip.32 q0, q2                                // transposes, so that q0 to q3 are a, b, c, d
        ee.vzip.32 q1, q3
        ee.vzip.32 q0, q1
        ee.vzip.32 q2, q3
        ee.vsubs.s16 q4, q1, q3
        ee.cmul.s16 q5, q4, MINUS_J, LOW
        ee.cmul.s16 q5, q4, MINUS_J, HIGH                // -j (b - d)
        ee.vadds.s16 q1, q1, q3                          // b + d
        ee.vadds.s16 q3, q0, q2                          // a + c
        ee.vsubs.s16 q0, q0, q2                          // a - c
        ee.vadds.s16 q2, q3, q1
        ee.vsubs.s16.st.incp q2, a5, q3, q3, q1
        ee.vadds.s16.st.incp q3, a7, q1, q0, q5
        ee.vsubs.s16.st.incp q1, a6, q0, q0, q5
        ee.vst.128.ip q0, a8, 16
1:
.endm

// a2 data, a3 scratch, a4 twiddles, a5 order, a6 points
BEGIN_KERNEL ct_dsp_compute_fft_s3
    mov a11, a2
    mov a12, a3
    mov a13, a5
    mov a3, a4
    mov a4, a6
    srli a14, a4, 4                                      // butterflies in a radix-4 pass
    mov a15, a4                                          // the remaining transform length
    ssai 15
    movi a9, 1
    slli a10, a9, 14
    broadcast_scalar 16, HALF, a10
    slli a10, a9, 31
    broadcast_scalar 32, MINUS_J, a10
    nsau a9, a4
    bbsi a9, 0, 2f
    start_pass
    run_radix2_pass
    swap_buffers
    srli a15, a15, 1
2:  start_pass
    run_radix4_pass
    swap_buffers
    srli a15, a15, 2
    addi a9, a15, -4
    bnez a9, 2b
    start_pass
    run_final_pass
    mov a2, a12
    retw
END_KERNEL ct_dsp_compute_fft_s3

// a2 z, a3 mirror, a4 factors, a5 bins, a6 output
BEGIN_KERNEL ct_dsp_split_real_spectrum_s3
    ssai 15
    movi a7, 4                                           // eight mirror values start one complex value past an aligned address
    wur.sar_byte a7
    ee.vld.128.ip q0, a3, -16
    ee.vld.128.ip q1, a3, -16
    ee.vld.128.ip q4, a2, 16
    ee.vld.128.ip q5, a4, 16
    ee.src.q q7, q1, q0
    srli a5, a5, 3
    loopnez a5, 1f                                       // q7 the upper four mirror values, q4 z, q5 a
        ee.vld.128.ip q0, a3, -16
        ee.cmul.s16 q6, q4, q5, LOW
        ee.cmul.s16.ld.incp q5, a4, q6, q4, q5, HIGH
        ee.src.q q3, q0, q1
        ee.vzip.32 q7, q3                                // three zips reverse eight values
        ee.vzip.32 q3, q7
        ee.vzip.32 q7, q3
        ee.cmul.s16.ld.incp q4, a2, q2, q7, q5, CONJUGATE_LOW
        ee.cmul.s16.ld.incp q5, a4, q2, q7, q5, CONJUGATE_HIGH
        ee.vld.128.ip q1, a3, -16
        ee.vadds.s16.ld.incp q7, a4, q2, q6, q2
        ee.cmul.s16.st.incp q2, a6, q6, q4, q5, LOW
        ee.cmul.s16.ld.incp q4, a2, q6, q4, q5, HIGH
        ee.cmul.s16.ld.incp q5, a4, q2, q3, q7, CONJUGATE_LOW
        ee.cmul.s16 q2, q3, q7, CONJUGATE_HIGH
        ee.src.q q7, q1, q0
        ee.vadds.s16 q2, q6, q2
        ee.vst.128.ip q2, a6, 16
1:  retw
END_KERNEL ct_dsp_split_real_spectrum_s3
