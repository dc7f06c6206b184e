// The vector implementation of copy.c.
#include "common.h"

#define input a3
#define output a4
#define count a5
#define input_stride a6
#define output_stride a7
#define start a8
#define last_start a9
#define source a10
#define destination a11

.macro begin_run
1:  l32i source, start, 0
    l32i destination, start, 4
    addi start, start, 8
    add source, source, input
    add destination, destination, output
.endm

.macro end_run
2:  bne start, last_start, 1b
    retw
.endm

// Copies two units per iteration, so that no store stalls on its load.
.macro copy_vector_runs load, store
    srli a12, count, 1
    begin_run
    bbci count, 0, 3f
    \load q0, source, input_stride
    \store q0, destination, output_stride
3:  loopnez a12, 2f
        \load q0, source, input_stride
        \load q1, source, input_stride
        \store q0, destination, output_stride
        \store q1, destination, output_stride
    end_run
.endm

.macro copy_scalar_runs load, store
    begin_run
    loopnez count, 2f
        \load a12, source, 0
        add source, source, input_stride
        \store a12, destination, 0
        add destination, destination, output_stride
    end_run
.endm

BEGIN_KERNEL ct_nn_copy_runs
    l32i count, a2, COPY_COUNT
    l32i input_stride, a2, COPY_INPUT_STRIDE
    l32i output_stride, a2, COPY_OUTPUT_STRIDE
    l32i last_start, a2, COPY_RUN_COUNT
    l32i start, a2, COPY_STARTS
    l32i a2, a2, COPY_UNIT
    addx8 last_start, last_start, start
    bnei a2, 16, 4f
    copy_vector_runs ee.vld.128.xp, ee.vst.128.xp
4:  bnei a2, 8, 4f
    copy_vector_runs ee.vld.l.64.xp, ee.vst.l.64.xp
4:  bnei a2, 4, 4f
    copy_scalar_runs l32i, s32i
4:  bnei a2, 2, 4f
    copy_scalar_runs l16ui, s16i
4:  copy_scalar_runs l8ui, s8i
END_KERNEL ct_nn_copy_runs
