// The 64-bit divisions that clang calls. Debian has no compiler runtime for Xtensa; GCC brings its own.
#include <stdint.h>

#ifdef __clang__

uint64_t __udivdi3(uint64_t dividend, uint64_t divisor) {
    if ((dividend | divisor) >> 32 == 0 || divisor == 0) {
        return (uint32_t)dividend / (uint32_t)divisor;
    }
    uint64_t quotient = 0;
    for (int shift = __builtin_clzll(divisor) - __builtin_clzll(dividend | 1); shift >= 0; shift--) {
        quotient <<= 1;
        if (dividend >= divisor << shift) {
            dividend -= divisor << shift;
            quotient |= 1;
        }
    }
    return quotient;
}

uint64_t __umoddi3(uint64_t dividend, uint64_t divisor) { return dividend - __udivdi3(dividend, divisor) * divisor; }

static uint64_t get_magnitude(int64_t value) { return value < 0 ? -(uint64_t)value : (uint64_t)value; }

int64_t __divdi3(int64_t dividend, int64_t divisor) {
    const uint64_t quotient = __udivdi3(get_magnitude(dividend), get_magnitude(divisor));
    return (int64_t)((dividend < 0) != (divisor < 0) ? -quotient : quotient);
}

int64_t __moddi3(int64_t dividend, int64_t divisor) {
    const uint64_t remainder = __umoddi3(get_magnitude(dividend), get_magnitude(divisor));
    return (int64_t)(dividend < 0 ? -remainder : remainder);
}

#endif
