/* Floating-point modes that a caller might have set, and a swap that returns the previous one. */
#ifndef TESTS_KERNEL_HOSTILE_MODES_H
#define TESTS_KERNEL_HOSTILE_MODES_H

#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

/* Rounding down, up and toward zero; flush to zero; denormals are zero; all traps; all at once. */
static const uint64_t hostile_modes[] = {0x3f80, 0x5f80, 0x7f80, 0x9f80, 0x1fc0, 0, 0xe040};

static inline uint64_t swap_mode(uint64_t mode)
{
    const uint64_t old = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return old;
}

#elif defined(__aarch64__)

/* Rounding up, down and toward zero; flush to zero; default NaN; another f16 format; all traps. */
static const uint64_t hostile_modes[] = {1 << 22, 2 << 22, 3 << 22, 1 << 24 | 1 << 19,
                                         1 << 25, 1 << 26, 0x9f00};

static inline uint64_t swap_mode(uint64_t mode)
{
    uint64_t old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
    return old;
}

#else

#include <fenv.h>

static const uint64_t hostile_modes[] = {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};

static inline uint64_t swap_mode(uint64_t mode)
{
    const int old = fegetround();
    fesetround((int)mode);
    return (uint64_t)old;
}

#endif
#endif
