/* The loops that touch every byte: reductions and copies, in the best instruction set at hand.
 * Every set gives the same bits. */
#ifndef KERNEL_KERNEL_H
#define KERNEL_KERNEL_H

#include <plait/device_memory.h>
#include <plait/types.h>

#include <string.h>

/* dst[i] = ((src[0][i] op src[1][i]) op src[2][i]) ..., for any number of sources from 1 up.
 *
 * 8- and 16-bit floats accumulate in f32 and round once, to nearest even; fp8 saturates. There is
 * no FMA contraction, the caller's floating-point modes do not matter, and any NaN result is the
 * type's canonical one. No pointer needs alignment. `dst` and `mirror` may each be equal to a
 * source; nothing else overlaps. */
typedef struct fold {
    plait_dtype type;
    plait_op op; /* a built-in other than PLAIT_AVG, which is a sum with a divisor */
    int sources;
    const void *const *src;
    size_t count;
    void *dst;
    void *mirror;       /* NULL, or a second place for the result, written through the cache */
    const void *scales; /* NULL, or for a sum one element per source to multiply it by first */
    int divisor;        /* above 1, divides a sum before it is rounded; integers toward zero */
    bool streaming;     /* write `dst` around the cache; fenced before the call returns */
} fold;

void kernel_fold(const fold *job);

/* memcpy for a source or a destination that is not in this core's cache. */
void kernel_copy_cached(void *dst, const void *src, size_t bytes);

/* Writing a destination this large through the cache would only evict what is useful. */
#define STREAMING_BYTES ((size_t)5 << 20)

/* memcpy that writes around the cache, fenced before it returns. */
void kernel_copy_streaming(void *dst, const void *src, size_t bytes);

/* Likewise for scattered runs, each fetched while the one before is written. */
void kernel_copy_many_streaming(const plait_copy *copies, size_t count);

/* Two copies from memory in one pass, the first written around the cache. One alone leaves a core
 * waiting for its loads or for its stores, but not for both. They may share a source. */
void kernel_copy_abreast(const plait_copy *streamed, const plait_copy *cached);

static inline void kernel_copy(void *dst, const void *src, size_t bytes, bool streaming)
{
    enum { LONG_COPY_BYTES = 4096 };
    if (streaming)
        kernel_copy_streaming(dst, src, bytes);
    else if (bytes >= LONG_COPY_BYTES)
        kernel_copy_cached(dst, src, bytes);
    else
        memcpy(dst, src, bytes);
}

/* Uses the named instruction set from now on: "plain", "avx2", "avx512", "neon", or "auto" for the
 * best, which is also what runs until this is called. False if this CPU or build lacks it. */
bool kernel_select(const char *name);

/* The set in use. */
const char *kernel_selected(void);

/* The sets that this CPU can run, best first; NULL past the last. */
const char *kernel_available(int index);

#endif
