// Energy and windowing; see kernels.h. Each iteration interleaves two vectors to avoid result stalls.
#include "function.h"

// Sets SAR_BYTE to the last sample of a vector, so that ee.src.q gives each lane its preceding sample.
.macro select_previous_sample scratch
    movi \scratch, 14
    wur.sar_byte \scratch
.endm

.macro return_energy
    movi a5, 8
    nop                                     // the last product takes two cycles to reach ACCX
    ee.srs.accx a2, a5, 0
    retw
.endm

// a2 samples, a3 hann, a4 count
BEGIN_KERNEL ct_dsp_compute_energy_s3
    ssai 16
    ee.zero.accx
    ee.vld.128.ip q0, a2, 16
    ee.vld.128.ip q2, a3, 16
    ee.vld.128.ip q1, a2, 16
    ee.vld.128.ip q3, a3, 16
    srli a4, a4, 4
    loopnez a4, 1f
        ee.vmul.s16.ld.incp q0, a2, q4, q0, q2
        ee.vmul.s16.ld.incp q2, a3, q5, q1, q3
        ee.vmulas.s16.accx.ld.ip q1, a2, 16, q4, q4
        ee.vmulas.s16.accx.ld.ip q3, a3, 16, q5, q5
1:  return_energy
END_KERNEL ct_dsp_compute_energy_s3

// a2 samples, a3 hann, a4 count
BEGIN_KERNEL ct_dsp_compute_preemphasized_energy_s3
    ssai 16
    select_previous_sample a5
    ee.zero.accx
    ee.vld.128.ip q0, a2, 16
    ee.vld.128.ip q2, a3, 16
    ee.zero.q q1
    srli a4, a4, 4
    loopnez a4, 1f
        ee.src.q q4, q1, q0
        ee.vsubs.s16.ld.incp q1, a2, q4, q0, q4
        ee.vmul.s16.ld.incp q3, a3, q4, q4, q2
        ee.src.q q5, q0, q1
        ee.vsubs.s16.ld.incp q0, a2, q5, q1, q5
        ee.vmul.s16.ld.incp q2, a3, q5, q5, q3
        ee.vmulas.s16.accx q4, q4
        ee.vmulas.s16.accx q5, q5
1:  return_energy
END_KERNEL ct_dsp_compute_preemphasized_energy_s3

// a2 samples, a3 hann, a4 count, a5 shift, a6 output
BEGIN_KERNEL ct_dsp_apply_window_s3
    ssr a5
    ee.vld.128.ip q0, a2, 16
    ee.vld.128.ip q2, a3, 16
    srli a4, a4, 4
    loopnez a4, 1f
        ee.vld.128.ip q1, a2, 16
        ee.vld.128.ip q3, a3, 16
        ee.vmul.s16.ld.incp q0, a2, q4, q0, q2
        ee.vmul.s16.ld.incp q2, a3, q5, q1, q3
        ee.vst.128.ip q4, a6, 16
        ee.vst.128.ip q5, a6, 16
1:  retw
END_KERNEL ct_dsp_apply_window_s3

.macro begin_preemphasis
    ssr a5
    select_previous_sample a5
    ee.vld.128.ip q0, a2, 16
    ee.zero.q q1
    srli a4, a4, 4
    addi a4, a4, -1
.endm

// Loads the next samples into `previous`, and stores the preceding step's result.
.macro subtract_then_window previous, current, result, pending_result, store=1
    ee.src.q.ld.ip q2, a3, 16, \previous, \current
    ee.vsubs.s16.ld.incp \previous, a2, \result, \current, \previous
.if \store
    ee.vmul.s16.st.incp \pending_result, a6, \result, \result, q2
.else
    ee.vmul.s16 \result, \result, q2
.endif
.endm

// a2 samples, a3 hann, a4 count, a5 shift, a6 output
BEGIN_KERNEL ct_dsp_apply_preemphasized_window_s3
    begin_preemphasis
    subtract_then_window q1, q0, q4, q5, 0
    loopnez a4, 1f
        subtract_then_window q0, q1, q5, q4
        subtract_then_window q1, q0, q4, q5
1:  subtract_then_window q0, q1, q5, q4
    ee.vst.128.ip q5, a6, 16
    retw
END_KERNEL ct_dsp_apply_preemphasized_window_s3

// As subtract_then_window, except that the preceding step left its two products in q4 and q5.
.macro window_then_subtract previous, current, store=1
    ee.src.q.ld.ip q2, a3, 16, \previous, \current
    ee.vsubs.s16 q6, q5, q4
    ee.vmul.s16.ld.incp \previous, a2, q4, \previous, q2
.if \store
    ee.vmul.s16.st.incp q6, a6, q5, \current, q2
.else
    ee.vmul.s16 q5, \current, q2
.endif
.endm

// a2 samples, a3 hann, a4 count, a5 shift, a6 output
BEGIN_KERNEL ct_dsp_apply_preemphasized_window_wide_s3
    begin_preemphasis
    window_then_subtract q1, q0, 0
    loopnez a4, 1f
        window_then_subtract q0, q1
        window_then_subtract q1, q0
1:  window_then_subtract q0, q1
    ee.vsubs.s16 q6, q5, q4
    ee.vst.128.ip q6, a6, 16
    retw
END_KERNEL ct_dsp_apply_preemphasized_window_wide_s3
