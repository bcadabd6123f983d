/* Gives a fold the default floating-point mode: round to nearest even, denormals kept, no traps.
 *
 * Writing the control register stalls the pipeline, so it happens only for a caller who has changed
 * the mode. The sticky exception flags are not modes: a fold may raise them, as any arithmetic
 * does. The arithmetic must sit behind a call that the compiler cannot see through, or it could be
 * moved across the switch. */
#ifndef KERNEL_FP_MODE_H
#define KERNEL_FP_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

typedef unsigned fp_mode;

enum { MXCSR_FLAGS = 0x3f, MXCSR_DEFAULT = 0x1f80 };

static inline bool fp_mode_is_default(void)
{
    return (_mm_getcsr() & ~(unsigned)MXCSR_FLAGS) == MXCSR_DEFAULT;
}

static inline fp_mode fp_mode_reset(void)
{
    const fp_mode callers = _mm_getcsr();
    _mm_setcsr(MXCSR_DEFAULT);
    return callers;
}

static inline void fp_mode_restore(fp_mode callers)
{
    _mm_setcsr(callers);
}

#elif defined(__aarch64__)

typedef uint64_t fp_mode;

static inline fp_mode fpcr_read(void)
{
    fp_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void fpcr_write(fp_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline bool fp_mode_is_default(void)
{
    return fpcr_read() == 0;
}

static inline fp_mode fp_mode_reset(void)
{
    const fp_mode callers = fpcr_read();
    fpcr_write(0);
    return callers;
}

static inline void fp_mode_restore(fp_mode callers)
{
    fpcr_write(callers);
}

#else

#include <fenv.h>

typedef fenv_t fp_mode;

/* Standard C can reset every mode but cannot read them all. */
static inline bool fp_mode_is_default(void)
{
    return false;
}

static inline fp_mode fp_mode_reset(void)
{
    fp_mode callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void fp_mode_restore(fp_mode callers)
{
    fesetenv(&callers);
}

#endif
#endif
