/* The floating-point control register. Its default is what the kernels need: round to nearest even,
 * denormals kept, no traps. The sticky exception flags are not modes; a fold may raise them, as any
 * arithmetic does. */
#ifndef KERNEL_FP_MODE_H
#define KERNEL_FP_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t fp_mode;

static inline fp_mode fp_mode_get(void)
{
    fp_mode mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void fp_mode_set(fp_mode mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

enum { MXCSR_FLAGS = 0x3f, MXCSR_DEFAULT = 0x1f80 };

static inline bool fp_mode_is_default(fp_mode mode)
{
    return (mode & ~(fp_mode)MXCSR_FLAGS) == MXCSR_DEFAULT;
}

static inline void fp_mode_set_default(void)
{
    fp_mode_set(MXCSR_DEFAULT);
}

#elif defined(__aarch64__)

typedef uint64_t fp_mode;

static inline fp_mode fp_mode_get(void)
{
    fp_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void fp_mode_set(fp_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline bool fp_mode_is_default(fp_mode mode)
{
    return mode == 0;
}

static inline void fp_mode_set_default(void)
{
    fp_mode_set(0);
}

#else

#include <fenv.h>

typedef fenv_t fp_mode;

static inline fp_mode fp_mode_get(void)
{
    fp_mode mode;
    fegetenv(&mode);
    return mode;
}

static inline void fp_mode_set(fp_mode mode)
{
    fesetenv(&mode);
}

/* Standard C can reset every mode, but cannot tell them all apart. */
static inline bool fp_mode_is_default(fp_mode mode)
{
    (void)mode;
    return false;
}

static inline void fp_mode_set_default(void)
{
    fesetenv(FE_DFL_ENV);
}

#endif
#endif
