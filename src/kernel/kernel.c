/* Chooses an instruction set, and shields it from the caller's floating-point modes. */
#include "kernel/fp_mode.h"
#include "kernel/set.h"

#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>

/* The builtin also checks that the system saves the registers, but clang's does not know F16C. */
static bool has_avx2(void)
{
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C) != 0;
}

static bool has_avx512(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#endif

/* Best first. */
static const struct {
    const kernel_set *set;
    bool (*runs_here)(void); /* NULL if it always does */
} candidates[] = {
#if defined(__x86_64__)
    {&kernel_avx512, has_avx512},
    {&kernel_avx2, has_avx2},
#elif defined(__aarch64__)
    {&kernel_neon, NULL},
#endif
    {&kernel_plain, NULL},
};

static const kernel_set *available(int index)
{
    for (size_t i = 0; i < sizeof(candidates) / sizeof(candidates[0]); i++) {
        const bool runs = candidates[i].runs_here == NULL || candidates[i].runs_here();
        if (runs && index-- == 0)
            return candidates[i].set;
    }
    return NULL;
}

/* NULL until first needed. The sets are constants, so reading it needs no ordering. */
static _Atomic(const kernel_set *) chosen;

__attribute__((cold, noinline)) static const kernel_set *choose_best(void)
{
    const kernel_set *best = available(0), *earlier = NULL;
    return atomic_compare_exchange_strong(&chosen, &earlier, best) ? best : earlier;
}

static const kernel_set *current(void)
{
    const kernel_set *set = atomic_load_explicit(&chosen, memory_order_relaxed);
    return set != NULL ? set : choose_best();
}

/* The arithmetic is behind a pointer, so the compiler cannot move it across a change of mode. */
void kernel_fold(const fold *job)
{
    const fp_mode callers = fp_mode_get();
    if (LIKELY(fp_mode_is_default(callers))) {
        current()->fold(job);
        return;
    }
    fp_mode_set_default();
    current()->fold(job);
    fp_mode_set(callers);
}

void kernel_copy_cached(void *dst, const void *src, size_t bytes)
{
    current()->copy_cached(dst, src, bytes);
}

void kernel_copy_streaming(void *dst, const void *src, size_t bytes)
{
    if (bytes > 0)
        current()->copy_streaming(dst, src, bytes);
}

void kernel_copy_many_streaming(const plait_copy *copies, size_t count)
{
    current()->copy_many_streaming(copies, count);
}

void kernel_copy_abreast(const plait_copy *streamed, const plait_copy *cached)
{
    current()->copy_abreast(streamed, cached);
}

bool kernel_select(const char *name)
{
    const kernel_set *set;
    for (int i = 0; (set = available(i)) != NULL; i++) {
        if (strcmp(name, "auto") == 0 || strcmp(name, set->name) == 0) {
            atomic_store(&chosen, set);
            return true;
        }
    }
    return false;
}

const char *kernel_selected(void)
{
    return current()->name;
}

const char *kernel_available(int index)
{
    const kernel_set *set = index >= 0 ? available(index) : NULL;
    return set != NULL ? set->name : NULL;
}
