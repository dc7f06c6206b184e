// Log-mel values, band means and quantization; see kernels.h.
#include "function.h"

#define LOG_MEL_FLOOR -8504  // CT_LOG_MEL_FLOOR

// a2 spectrum, a3 table, a4 weights, a5 bands, a6 full_scale, a7 log_mel
BEGIN_KERNEL ct_dsp_compute_log_mel_s3
    addmi a12, a4, 256                      // the weights follow the fractions
    ee.vld.128.ip q2, a12, 16
    ee.vld.128.ip q3, a12, 16
    movi a8, 1                              // the initial value of each band's power
    movi a9, 0
    s32i a8, a1, 0
    s32i a9, a1, 4
    movi a13, LOG_MEL_FLOOR
    addx2 a5, a5, a7
    l16ui a10, a3, 0
1:  l16ui a8, a3, 2
    add a10, a10, a2
    ee.vld.128.ip q0, a10, 16
    ee.vld.128.ip q1, a10, 16
    ee.ld.accx.ip a1, 0
    ssai 15
    loopnez a8, 2f
        ee.vmul.s16.ld.incp q2, a12, q4, q0, q2
        ee.vmul.s16.ld.incp q3, a12, q5, q1, q3
        ee.vmulas.s16.accx.ld.ip q0, a10, 16, q4, q0
        ee.vmulas.s16.accx.ld.ip q1, a10, 16, q5, q1
2:  l16si a11, a3, 4
    addi a3, a3, 6
    ee.srs.accx a8, a9, 0
    nsau a14, a8
    ssl a14
    sll a8, a8
    extui a8, a8, 23, 8
    add a8, a8, a4
    l8ui a8, a8, 0
    slli a14, a14, 8
    add a11, a11, a6
    sub a11, a11, a14
    add a11, a11, a8
    max a11, a11, a13
    l16ui a10, a3, 0
    s16i a11, a7, 0
    addi a7, a7, 2
    bne a7, a5, 1b
    retw
END_KERNEL ct_dsp_compute_log_mel_s3

// Loads eight int16 values from any even `address`, and advances it by step + 16 bytes.
.macro load_unaligned_vector vector, address, step
    ee.ld.128.usar.ip \vector, \address, 16
    ee.ld.128.usar.xp q2, \address, \step
    ee.src.q \vector, \vector, q2
.endm

// a2 log_mel, a3 frames, a4 bands, a5 factor, a6 shift, a7 means
BEGIN_KERNEL ct_dsp_compute_band_means_s3
    broadcast_scalar 16, q1, a5
    slli a5, a4, 1                          // bytes per frame
    addi a9, a5, -16
1:  mov a8, a2
    ee.zero.qacc
    extui a10, a4, 0, 3
    bnez a10, 3f
    loopnez a3, 2f
        ee.vld.128.xp q0, a8, a5
        ee.vmulas.s16.qacc q0, q1
2:  j 4f
3:  loopnez a3, 4f
        load_unaligned_vector q0, a8, a9
        ee.vmulas.s16.qacc q0, q1
4:  addi a2, a2, 16
    addi a4, a4, -8
    ee.srcmb.s16.qacc q0, a6, 0
    ee.vst.128.ip q0, a7, 16
    bgei a4, 1, 1b
    retw
END_KERNEL ct_dsp_compute_band_means_s3

// Quantizes the log-mel values in q0, leaving each result in the low byte of its lane.
.macro quantize_lanes
    ee.vsubs.s16 q0, q0, q4
    ee.vmul.s16 q0, q0, q5
    ee.vmin.s16 q0, q0, q6
    ee.vmax.s16 q0, q0, q7
.endm

// a2 log_mel, a3 frames, a4 bands, a5 origins, a6 gain, a7 output
BEGIN_KERNEL ct_dsp_quantize_frames_s3
    ssai 16
    broadcast_scalar 16, q5, a6
    movi a6, 127
    broadcast_scalar 16, q6, a6
    ee.notq q7, q6                          // -128
    slli a6, a4, 1                          // bytes per log-mel frame
    extui a10, a4, 0, 3
    bnez a10, 3f
    add a10, a2, a6
1:  ee.vld.128.ip q4, a5, 16
    mov a8, a2
    mov a9, a7
    loopnez a3, 2f
        ee.vld.128.xp q0, a8, a6
        quantize_lanes
        ee.vunzip.8 q0, q1                  // keeps each lane's low byte
        ee.vst.l.64.xp q0, a9, a4
2:  addi a2, a2, 16
    addi a7, a7, 8
    bne a2, a10, 1b
    retw

    // Frames are unaligned. Process eight bands at a time from the last band down; the final group may overlap.
3:  addi a6, a6, -16
    mov a10, a4
    movi a13, 8
4:  max a10, a10, a13
    addi a10, a10, -8
    addx2 a8, a10, a5
    load_unaligned_vector q4, a8, a6
    addx2 a8, a10, a2
    add a9, a10, a7
    loopnez a3, 5f
        load_unaligned_vector q0, a8, a6
        quantize_lanes
.irp pair, 0, 1, 2, 3
        ee.movi.32.a q0, a11, \pair
        s8i a11, a9, 2 * \pair
        extui a11, a11, 16, 8
        s8i a11, a9, 2 * \pair + 1
.endr
        add a9, a9, a4
5:  bnez a10, 4b
    retw
END_KERNEL ct_dsp_quantize_frames_s3
