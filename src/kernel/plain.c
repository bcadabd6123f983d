/* The kernels in plain C: the definition of the right bits, and the set that runs anywhere.
 *
 * A block of each source is widened to one of three kinds of number, so that a type needs only a
 * load and a store, and an operator only one loop per kind. */
#include "base/dtype.h"
#include "kernel/minifloat.h"
#include "kernel/set.h"

enum { BLOCK = 128 };

typedef union block {
    uint64_t integer[BLOCK]; /* sign- or zero-extended */
    float f32[BLOCK];
    double f64[BLOCK];
} block;

/* Cuts `value` down to the width of an integer type, and extends it again. */
static uint64_t wrap(plait_dtype type, uint64_t value)
{
    const size_t spare = 64 - 8 * dtype_size(type);
    value <<= spare;
    return is_signed_integer(type) ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

static inline uint64_t read_bits(const char *from, size_t size, size_t i)
{
    uint64_t bits = 0;
    memcpy(&bits, from + i * size, size);
    return bits;
}

static inline void write_bits(char *to, size_t size, size_t i, uint64_t bits)
{
    memcpy(to + i * size, &bits, size);
}

static inline void load_integers(plait_dtype type, size_t size, block *to, const char *from,
                                 size_t n)
{
    for (size_t i = 0; i < n; i++)
        to->integer[i] = wrap(type, read_bits(from, size, i));
}

static inline void load_minifloats(minifloat format, block *to, const char *from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        to->f32[i] = minifloat_widen(format, (uint32_t)read_bits(from, format.bits / 8, i));
}

static void load(plait_dtype type, block *to, const char *from, size_t n)
{
    switch (type) {
    case PLAIT_I8:
    case PLAIT_U8:
        load_integers(type, 1, to, from, n);
        break;
    case PLAIT_I16:
    case PLAIT_U16:
        load_integers(type, 2, to, from, n);
        break;
    case PLAIT_I32:
    case PLAIT_U32:
        load_integers(type, 4, to, from, n);
        break;
    case PLAIT_F16:
        load_minifloats(format_f16, to, from, n);
        break;
    case PLAIT_BF16:
        load_minifloats(format_bf16, to, from, n);
        break;
    case PLAIT_E4M3:
        load_minifloats(format_e4m3, to, from, n);
        break;
    case PLAIT_E5M2:
        load_minifloats(format_e5m2, to, from, n);
        break;
    default:
        memcpy(to, from, n * dtype_size(type));
    }
}

static inline void store_integers(size_t size, char *to, const block *from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        write_bits(to, size, i, from->integer[i]);
}

static inline void store_minifloats(minifloat format, char *to, const block *from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        write_bits(to, format.bits / 8, i, minifloat_narrow(format, from->f32[i]));
}

static void store(plait_dtype type, char *to, const block *from, size_t n)
{
    switch (type) {
    case PLAIT_I8:
    case PLAIT_U8:
        store_integers(1, to, from, n);
        break;
    case PLAIT_I16:
    case PLAIT_U16:
        store_integers(2, to, from, n);
        break;
    case PLAIT_I32:
    case PLAIT_U32:
        store_integers(4, to, from, n);
        break;
    case PLAIT_I64:
    case PLAIT_U64:
        store_integers(8, to, from, n);
        break;
    case PLAIT_F16:
        store_minifloats(format_f16, to, from, n);
        break;
    case PLAIT_BF16:
        store_minifloats(format_bf16, to, from, n);
        break;
    case PLAIT_E4M3:
        store_minifloats(format_e4m3, to, from, n);
        break;
    case PLAIT_E5M2:
        store_minifloats(format_e5m2, to, from, n);
        break;
    case PLAIT_F32:
        for (size_t i = 0; i < n; i++)
            write_bits(to, 4, i, isnan(from->f32[i]) ? F32_NAN : f32_to_bits(from->f32[i]));
        break;
    case PLAIT_F64:
        for (size_t i = 0; i < n; i++)
            write_bits(to, 8, i, isnan(from->f64[i]) ? F64_NAN : from->integer[i]);
        break;
    }
}

static inline uint64_t combine_integers(plait_op op, bool has_sign, uint64_t a, uint64_t b)
{
    const bool less = has_sign ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return less ? a : b;
    case PLAIT_MAX:
        return less ? b : a;
    case PLAIT_BAND:
        return a & b;
    case PLAIT_BOR:
        return a | b;
    case PLAIT_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

/* Whether min or max, given `a` and `b`, keeps `a`. */
static inline bool keeps_first(plait_op op, double a, double b)
{
    if (isunordered(a, b))
        return isnan(b);
    const bool less = a == b ? signbit(a) != 0 : a < b;
    return less == (op == PLAIT_MIN);
}

static inline float combine_f32(plait_op op, float a, float b)
{
    if (op == PLAIT_MIN || op == PLAIT_MAX)
        return keeps_first(op, a, b) ? a : b;
    return op == PLAIT_PROD ? a * b : a + b;
}

static inline double combine_f64(plait_op op, double a, double b)
{
    if (op == PLAIT_MIN || op == PLAIT_MAX)
        return keeps_first(op, a, b) ? a : b;
    return op == PLAIT_PROD ? a * b : a + b;
}

static void combine(plait_dtype type, plait_op op, block *total, const block *next, size_t n)
{
    if (!dtypes[type].is_float) {
        const bool has_sign = is_signed_integer(type);
        for (size_t i = 0; i < n; i++)
            total->integer[i] = combine_integers(op, has_sign, total->integer[i], next->integer[i]);
    } else if (type == PLAIT_F64) {
        for (size_t i = 0; i < n; i++)
            total->f64[i] = combine_f64(op, total->f64[i], next->f64[i]);
    } else {
        for (size_t i = 0; i < n; i++)
            total->f32[i] = combine_f32(op, total->f32[i], next->f32[i]);
    }
}

static void scale(plait_dtype type, block *values, const char *element, size_t n)
{
    block factor;
    load(type, &factor, element, 1);
    for (size_t i = 0; i < n; i++) {
        if (!dtypes[type].is_float)
            values->integer[i] *= factor.integer[0];
        else if (type == PLAIT_F64)
            values->f64[i] *= factor.f64[0];
        else
            values->f32[i] *= factor.f32[0];
    }
}

static void divide(plait_dtype type, block *sums, int divisor, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        if (type == PLAIT_F64)
            sums->f64[i] /= divisor;
        else if (dtypes[type].is_float)
            sums->f32[i] /= (float)divisor;
        else if (is_signed_integer(type))
            sums->integer[i] = (uint64_t)((int64_t)wrap(type, sums->integer[i]) / divisor);
        else
            sums->integer[i] = wrap(type, sums->integer[i]) / (uint64_t)divisor;
    }
}

static void load_source(const fold *job, int source, size_t first, block *to, size_t n)
{
    const size_t size = dtype_size(job->type);
    load(job->type, to, (const char *)job->src[source] + first * size, n);
    if (job->scales != NULL)
        scale(job->type, to, (const char *)job->scales + (size_t)source * size, n);
}

static void plain_fold(const fold *job)
{
    const size_t size = dtype_size(job->type);
    for (size_t first = 0; first < job->count; first += BLOCK) {
        const size_t n = job->count - first < BLOCK ? job->count - first : BLOCK;
        block total, next;
        load_source(job, 0, first, &total, n);
        for (int source = 1; source < job->sources; source++) {
            load_source(job, source, first, &next, n);
            combine(job->type, job->op, &total, &next, n);
        }
        if (job->divisor > 1)
            divide(job->type, &total, job->divisor, n);

        char *dst = (char *)job->dst + first * size;
        store(job->type, dst, &total, n);
        if (job->mirror != NULL)
            memmove((char *)job->mirror + first * size, dst, n * size);
    }
}

/* C has no streaming store, though memcpy may choose one for a large copy. */
static void plain_copy(void *dst, const void *src, size_t bytes)
{
    memcpy(dst, src, bytes);
}

static void plain_copy_many(const plait_copy *copies, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(copies[i].to, copies[i].from, copies[i].bytes);
}

static void plain_copy_abreast(const plait_copy *streamed, const plait_copy *cached)
{
    plain_copy_many(cached, 1);
    plain_copy_many(streamed, 1);
}

const kernel_set kernel_plain = {"plain",    plain_fold,      plain_copy,
                                 plain_copy, plain_copy_many, plain_copy_abreast};
