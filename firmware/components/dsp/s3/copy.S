// Copies samples at any alignment; see kernels.h.
#include "function.h"

.macro copy_scalar_samples count
    loopnez \count, 1f
        l16ui a7, a3, 0
        addi a3, a3, 2
        s16i a7, a2, 0
        addi a2, a2, 2
1:
.endm

// a2 destination, a3 source, a4 count
BEGIN_KERNEL ct_dsp_copy_samples_s3
    neg a5, a2
    extui a5, a5, 1, 3                      // samples until `destination` is aligned
    minu a5, a5, a4
    sub a4, a4, a5
    copy_scalar_samples a5
    srli a5, a4, 3
    beqz a5, 3f
    ee.ld.128.usar.ip q0, a3, 16
    loopnez a5, 2f
        ee.ld.128.usar.ip q1, a3, 16
        ee.src.q.qup q2, q0, q1
        ee.vst.128.ip q2, a2, 16
2:  addi a3, a3, -16
3:  extui a5, a4, 0, 3
    copy_scalar_samples a5
    retw
END_KERNEL ct_dsp_copy_samples_s3
