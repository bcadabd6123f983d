/* The fold itself, for any vector width. One step reads a few vectors of every source into
 * registers and only then stores, which is why a destination may be a source. */
#ifndef KERNEL_VECTOR_LOOP_H
#define KERNEL_VECTOR_LOOP_H

#include "kernel/vector_ops.h"

enum { ACCUMULATORS = 4 };

/* A job as the loops see it. It lives in registers, where no store can be suspected of changing it,
 * and a field set to a constant specialises the loop. */
typedef struct plan {
    plait_dtype type; /* unsigned for every integer */
    plait_op op;
    bool has_sign, streaming;
    int sources, divisor;
    size_t prefetch_bytes;
    const void *const *src;
    const char *scales;
    char *dst, *mirror;
} plan;

/* What one step covers: `vectors` times `width` bytes, from offset `at`. */
typedef struct span {
    size_t at, vectors, width;
    size_t ahead; /* the offset to prefetch as much from; `at` if there is nothing to ask for */
} span;

INLINE void read_source(const plan *p, int source, span s, vec *out)
{
    const char *const base = p->src[source];
    UNROLLED
    for (size_t v = 0; v < s.vectors; v++) {
        if (v * VECTOR_BYTES % CACHE_LINE == 0)
            __builtin_prefetch(base + s.ahead + v * VECTOR_BYTES);
        load_widened(p->type, base + s.at + v * s.width, s.width, out + v * spread(p->type));
    }

    if (p->op == PLAIT_SUM && p->scales != NULL) {
        const size_t size = element_size(p->type);
        vec scale[ACCUMULATORS];
        widen(p->type, load_splat(p->scales + (size_t)source * size, size), scale);
        UNROLLED
        for (size_t i = 0; i < s.vectors * spread(p->type); i++)
            out[i] = multiply(accumulator_type(p->type), out[i], scale[0]);
    }
}

INLINE void divide(const plan *p, span s, vec *sums)
{
    UNROLLED
    for (size_t i = 0; i < s.vectors * spread(p->type); i++)
        sums[i] = is_integer(p->type) ? divide_integers(p->type, p->has_sign, sums[i], p->divisor)
                                      : divide_floats(p->type, sums[i], p->divisor);
}

INLINE void store_all(char *base, bool streaming, span s, const vec *results)
{
    UNROLLED
    for (size_t v = 0; v < s.vectors; v++) {
        if (streaming && s.width == VECTOR_BYTES)
            stream(base + s.at + v * s.width, results[v]);
        else
            store(base + s.at + v * s.width, s.width, results[v]);
    }
}

INLINE void fold_step(const plan *p, span s)
{
    vec total[ACCUMULATORS], next[ACCUMULATORS], results[ACCUMULATORS];

    read_source(p, 0, s, total);
    for (int source = 1; source < p->sources; source++) {
        read_source(p, source, s, next);
        UNROLLED
        for (size_t i = 0; i < s.vectors * spread(p->type); i++)
            total[i] = combine(accumulator_type(p->type), p->op, p->has_sign, total[i], next[i]);
    }
    if (p->op == PLAIT_SUM && p->divisor > 1)
        divide(p, s, total);

    UNROLLED
    for (size_t v = 0; v < s.vectors; v++)
        results[v] = narrow(p->type, total + v * spread(p->type));
    store_all(p->dst, p->streaming, s, results);
    if (p->mirror != NULL)
        store_all(p->mirror, false, s, results);
}

/* Takes as many full steps as fit, and returns where they ended. */
INLINE size_t fold_bulk(plan p, plait_op op, size_t at, size_t end)
{
    const size_t vectors = ACCUMULATORS / spread(p.type), stride = vectors * VECTOR_BYTES;
    p.op = op;
    if (end - at < stride)
        return at;
    for (const size_t last = end - stride; at <= last; at += stride) {
        if (!p.streaming)
            claim_lines(p.dst + smaller(at + CLAIM_BYTES, last), stride);
        fold_step(&p, (span){at, vectors, VECTOR_BYTES, smaller(at + p.prefetch_bytes, last)});
    }
    return at;
}

INLINE void fold_rest(plan p, size_t at, size_t end)
{
    while (at < end) {
        const size_t left = end - at;
        const size_t width = left >= VECTOR_BYTES ? VECTOR_BYTES : smaller(left, SHORT_BYTES);
        fold_step(&p, (span){at, 1, width, at});
        at += width;
    }
}

#endif
