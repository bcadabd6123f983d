/* The few primitives that an instruction set defines on vectors of VECTOR_BYTES bytes.
 *
 * The vector kernels are written once, in the vector_*.h headers. A set's file defines
 * VECTOR_BYTES, includes vector_fold.h and vector_copy.h, and supplies the primitives. Every
 * function is inlined, so a `type` or `op` that is a constant leaves only its own case behind. */
#ifndef KERNEL_VECTOR_H
#define KERNEL_VECTOR_H

#include "base/claim.h"
#include "kernel/set.h"
#include "kernel/vector_types.h"

#include <string.h>

enum {
    CACHE_LINE = 64,
    /* The hardware alone keeps too few lines in flight from a distant core's cache: asking this far
     * ahead nearly doubles the rate. Never past the end, where that core may still be writing. */
    PREFETCH_BYTES = 3072,
    CLAIM_BYTES = 1536, /* likewise, for the lines that are written */
};

/* The primitives. */

/* To f32 and back, rounding to nearest even. */
INLINE vf32 f16_widen(half_vec codes);
INLINE vu16 f16_narrow(vf32 low, vf32 high);

/* Rounds to nearest even and interleaves. Arithmetic on bf16 leaves the low half of a NaN
 * zero, so rounding does not disturb one. */
INLINE vu16 bf16_narrow(vf32 even, vf32 odd);

INLINE bool any_nan(vf32 a, vf32 b);

/* Each lane of `mask` is all ones or all zeros. */
INLINE vec choose(vec mask, vec if_set, vec if_clear);

/* Stores around the cache, at an aligned address; the fence orders that before later stores. */
INLINE void stream(char *to, vec value);
INLINE void stream_fence(void);

/* Built on the compiler alone. */

INLINE uint64_t load_word(const char *from, size_t bytes)
{
    uint64_t word = 0;
    memcpy(&word, from, bytes);
    return word;
}

INLINE vec load_ends(const char *from, size_t bytes, size_t word)
{
    return (vec)(vu64){load_word(from, word), load_word(from + bytes - word, word)};
}

INLINE void store_ends(char *to, size_t bytes, size_t word, vec value)
{
    const uint64_t first = ((vu64)value)[0], last = ((vu64)value)[1];
    memcpy(to, &first, word);
    memcpy(to + bytes - word, &last, word);
}

/* `load` and `store` move a whole vector, or 1 to SHORT_BYTES bytes as a first and a last word. The
 * words may overlap: an element in both is computed twice, to the same result. Unlike a masked
 * access, this never reaches into the next cache line, which another core may be writing. */
enum { SHORT_BYTES = 16 };

INLINE vec load(const char *from, size_t bytes)
{
    if (bytes == VECTOR_BYTES) {
        vec whole;
        memcpy(&whole, from, sizeof(whole));
        return whole;
    }
    if (bytes >= 8)
        return load_ends(from, bytes, 8);
    if (bytes >= 4)
        return load_ends(from, bytes, 4);
    return bytes >= 2 ? load_ends(from, bytes, 2) : load_ends(from, bytes, 1);
}

INLINE void store(char *to, size_t bytes, vec value)
{
    if (bytes == VECTOR_BYTES)
        memcpy(to, &value, sizeof(value));
    else if (bytes >= 8)
        store_ends(to, bytes, 8, value);
    else if (bytes >= 4)
        store_ends(to, bytes, 4, value);
    else if (bytes >= 2)
        store_ends(to, bytes, 2, value);
    else
        store_ends(to, bytes, 1, value);
}

/* One element of `bytes` bytes, in every lane. */
INLINE vec load_splat(const char *from, size_t bytes)
{
    const uint64_t element = load_word(from, bytes);
    switch (bytes) {
    case 1:
        return (vec)((vu8){0} + (uint8_t)element);
    case 2:
        return (vec)((vu16){0} + (uint16_t)element);
    case 4:
        return (vu32){0} + (uint32_t)element;
    default:
        return (vec)((vu64){0} + element);
    }
}

INLINE size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE void prefetch(const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(from + at);
}

INLINE size_t bytes_to_next_line(const void *address)
{
    return -(uintptr_t)address % CACHE_LINE;
}

#endif
