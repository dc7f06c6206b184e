// The loops over passes and pixels that accumulate.S and dot.S share. Arguments: a2 windows, a3 input, a4 results.
// clang-format off
#pragma once

#include "common.h"

// Stack frame offsets. The first 64 bytes are scratch.
#define SAVED_WINDOWS 64
#define SAVED_INPUT 68
#define SAVED_RESULTS 72
#define SAVED_PASS 76
#define SAVED_LAST_PASS 80
#define FRAME_BYTES 112

#define pass_input a3
#define next_pixel a4
#define pixel_offset a5
#define results a6
#define results_step a7
#define pass_weights a8
#define pass_steps a9
#define taps a10
#define tap a11
#define weights a12

// Starts the loop over passes. On exit a2 is the ct_tile_windows, a13 is `aligned`, a14 is CT_PASS_ACCUMULATES, and results_step
// is `lanes`.
.macro begin_passes result_bytes
    l32i a15, a2, WINDOWS_PASSES
    l32i a5, a2, WINDOWS_PASS_COUNT
    s32i a2, a1, SAVED_WINDOWS
    s32i a3, a1, SAVED_INPUT
    s32i a4, a1, SAVED_RESULTS
    addx2 a5, a5, a5
    addx8 a5, a5, a15
    s32i a5, a1, SAVED_LAST_PASS
    j 9f
8:  l32i a15, a1, SAVED_PASS
    l32i a5, a1, SAVED_LAST_PASS
    l32i a2, a1, SAVED_WINDOWS
    bne a15, a5, 9f
    retw
9:  l32i pass_input, a1, SAVED_INPUT
    l32i a11, a15, PASS_OFFSET
    l32i results, a1, SAVED_RESULTS
    l32i a12, a15, PASS_LANE
    l32i pass_weights, a2, WINDOWS_WEIGHTS
    l32i a13, a15, PASS_WEIGHTS
    l32i pass_steps, a2, WINDOWS_STEPS
    l32i a14, a15, PASS_STEPS
    l32i next_pixel, a2, WINDOWS_PIXELS
    add pass_input, pass_input, a11
.if \result_bytes == 4
    addx4 results, a12, results
.elseif \result_bytes == 1
    add results, a12, results
.endif
    add pass_weights, pass_weights, a13
    addx4 pass_steps, a14, pass_steps
    l32i pixel_offset, next_pixel, 0
    l32i results_step, a2, WINDOWS_LANES
    l32i taps, a15, PASS_TAPS
    l32i a13, a2, WINDOWS_ALIGNED
    l32i a14, a15, PASS_ACCUMULATES
    addi a15, a15, PASS_BYTES
    s32i a15, a1, SAVED_PASS
.endm

.macro begin_pixel
1:  add tap, pass_input, pixel_offset
    l32i pixel_offset, next_pixel, 4
    addi next_pixel, next_pixel, 4
.endm

.macro end_pixel
    bgez pixel_offset, 1b
    j 8b
.endm
