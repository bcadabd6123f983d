#include "matmul/problem.h"

#include "base/sized.h"
#include "collective/buffers.h"
#include "device/device.h"

enum { BLOCK_SIDE = 128, MX_GROUP = 32 };

#define refuse(...) fail(PLAIT_ERR_ARG, __VA_ARGS__)
#define NAME(type) plait_matmul_type_name(type)

const char *plait_matmul_type_name(plait_matmul_type type)
{
    static const char *const names[] = {NULL,   "f32",      "f16",  "bf16", "e4m3",
                                        "e5m2", "hifloat8", "e2m1", "i8",   "i4"};
    return (unsigned)type < COUNT_OF(names) ? names[type] : NULL;
}

size_t plait_matmul_type_bits(plait_matmul_type type)
{
    return NAME(type) != NULL ? type_bits(type) : 0;
}

plait_dtype type_stored_as(gemm_type type)
{
    switch (type) {
    case PLAIT_MATMUL_F32:
        return PLAIT_F32;
    case PLAIT_MATMUL_F16:
        return PLAIT_F16;
    case PLAIT_MATMUL_BF16:
        return PLAIT_BF16;
    case PLAIT_MATMUL_E4M3:
        return PLAIT_E4M3;
    case PLAIT_MATMUL_E5M2:
        return PLAIT_E5M2;
    default:
        return type == PLAIT_MATMUL_I8 ? PLAIT_I8 : PLAIT_U8;
    }
}

const char *scaling_name(plait_scaling scaling)
{
    static const char *const names[] = {"no", "tensor", "channel", "block", "MX"};
    return (unsigned)scaling < COUNT_OF(names) ? names[scaling] : "unknown";
}

/* SIZE_MAX, which check_buffer refuses, if it is too many. */
static size_t times(size_t a, size_t b)
{
    ptrdiff_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : (size_t)product;
}

static bool is_fp8(gemm_type type)
{
    return type == PLAIT_MATMUL_E4M3 || type == PLAIT_MATMUL_E5M2;
}

/* ---- The operands ---- */

static plait_status check_side(const char *name, size_t side, size_t least)
{
    return side >= least && side <= PLAIT_MATMUL_MAX_SIDE
               ? PLAIT_OK
               : refuse("`%s` is %zu; it must be from %zu to %d", name, side, least,
                        PLAIT_MATMUL_MAX_SIDE);
}

static plait_status check_type(const char *name, gemm_type type)
{
    return NAME(type) != NULL
               ? PLAIT_OK
               : refuse("`%s` is %d, which is not a type; use one such as PLAIT_MATMUL_BF16", name,
                        (int)type);
}

static plait_status check_pairing(const plait_matmul_args *a)
{
    if (a->x1_type == a->x2_type || (is_fp8(a->x1_type) && is_fp8(a->x2_type)) ||
        (type_is_wide(a->x1_type) && !type_is_wide(a->x2_type)))
        return PLAIT_OK;
    return refuse("`x1` is %s but `x2` is %s; they must share a type, unless e4m3 meets e5m2 or "
                  "only `x2` is quantised",
                  NAME(a->x1_type), NAME(a->x2_type));
}

static plait_status check_even(const char *side, size_t length, const char *name, gemm_type type)
{
    if (type_bits(type) > 4 || length % 2 == 0)
        return PLAIT_OK;
    return refuse("`%s` is %zu, but `%s` holds two %s in a byte; it must be even", side, length,
                  name, NAME(type));
}

static plait_status adopt_weights(plait_matmul_args *a)
{
    const gemm *packed = &a->weights->gemm;
    if (a->x2 != NULL)
        return refuse("both `x2` and `weights` are given; pass one");
    if (a->gather_x2)
        return refuse("packed `weights` cannot be gathered; pass `x2`");
    if (packed->k != a->k || packed->n != a->n)
        return refuse("`weights` are %zu x %zu, but k x n is %zu x %zu; make them equal", packed->k,
                      packed->n, a->k, a->n);
    if (type_is_integer(packed->x1_type) != type_is_integer(a->x1_type))
        return refuse("`weights` were packed for an `x1` of %s; pack them again for one of %s",
                      NAME(packed->x1_type), NAME(a->x1_type));
    a->x2_type = packed->x2_type;
    a->x2_transposed = packed->scales_by_column;
    return PLAIT_OK;
}

static plait_status check_x2_shape(const plait_matmul_args *a)
{
    if (a->x1_type == PLAIT_MATMUL_I8 && a->k > PLAIT_MATMUL_MAX_I8_K)
        return refuse("`k` is %zu, but a sum of more than %d i8 products could overflow; split it",
                      a->k, PLAIT_MATMUL_MAX_I8_K);
    const plait_status status = check_even("k", a->k, "x2", a->x2_type);
    const bool n_is_inner = !a->x2_transposed || (a->gather_x2 && a->gathered != NULL);
    return status == PLAIT_OK && n_is_inner ? check_even("n", a->n, "x2", a->x2_type) : status;
}

plait_status problem_describe_x2(const plait_matmul_args *args, problem *out)
{
    if (sized_check("args", args, sizeof(*args)) != PLAIT_OK)
        return PLAIT_ERR_ARG;
    *out = (problem){.args = *args};
    plait_matmul_args *a = &out->args;
    plait_status status = check_type("x1_type", a->x1_type);
    if (status == PLAIT_OK && a->weights != NULL)
        status = adopt_weights(a);
    if (a->x2_type == PLAIT_MATMUL_UNSET)
        a->x2_type = a->x1_type;
    if (status != PLAIT_OK || (status = check_type("x2_type", a->x2_type)) != PLAIT_OK ||
        (status = check_pairing(a)) != PLAIT_OK ||
        (status = check_side("k", a->k, 1)) != PLAIT_OK ||
        (status = check_side("n", a->n, 0)) != PLAIT_OK || (status = check_x2_shape(a)) != PLAIT_OK)
        return status;

    if (a->weights != NULL) {
        out->gemm = a->weights->gemm;
    } else {
        out->gemm =
            (gemm){gemm_selected(a->x1_type), a->k, a->n, .x2_type = a->x2_type, .x2 = a->x2};
        out->gemm.layout = a->x2_transposed ? STORED_BY_COLUMN : STORED_BY_ROW;
        out->gemm.scales_by_column = a->x2_transposed;
        out->x2_bytes = times(a->n, type_bytes(a->x2_type, a->k));
    }
    out->gemm.x1_type = a->x1_type;
    return check_buffer("x2", a->x2, out->x2_bytes);
}

/* ---- Scales ---- */

#define WAY(scaling) (1U << PLAIT_SCALING_##scaling)

static plait_status check_scaling(const plait_matmul_args *a)
{
    struct {
        unsigned ways;
        const char *words;
    } allowed = {WAY(TENSOR) | WAY(CHANNEL) | WAY(BLOCK) | WAY(MX), "tensor, channel, block or MX"};
    if (type_is_wide(a->x2_type))
        allowed.ways = WAY(NONE), allowed.words = "no";
    else if (type_is_integer(a->x1_type))
        allowed.ways = WAY(CHANNEL), allowed.words = "channel";
    else if (a->x1_type == PLAIT_MATMUL_E2M1)
        allowed.ways = WAY(MX), allowed.words = "MX";
    else if (a->x1_type == PLAIT_MATMUL_HIFLOAT8)
        allowed.ways &= ~WAY(MX), allowed.words = "tensor, channel or block";

    if ((unsigned)a->scaling > PLAIT_SCALING_MX || !(allowed.ways >> a->scaling & 1))
        return refuse("`scaling` asks for %s scales, but %s times %s takes %s scales",
                      scaling_name(a->scaling), NAME(a->x1_type), NAME(a->x2_type), allowed.words);
    if (a->x1_scale != NULL && type_is_wide(a->x1_type))
        return refuse("`x1_scale` is given, but an `x1` of %s has none; leave it out",
                      NAME(a->x1_type));
    if (a->x2_scale != NULL && a->scaling == PLAIT_SCALING_NONE)
        return refuse("`x2_scale` is given, but an `x2` of %s has none; leave it out",
                      NAME(a->x2_type));
    if (a->scaling != PLAIT_SCALING_BLOCK && (a->group_m | a->group_n | a->group_k) != 0)
        return refuse("`group_m`, `group_n` and `group_k` are for block scales; with %s scales "
                      "leave them 0",
                      scaling_name(a->scaling));
    if ((a->group_m | a->group_n | a->group_k) > PLAIT_MATMUL_MAX_SIDE)
        return refuse("`group_m`, `group_n` and `group_k` must be at most %d",
                      PLAIT_MATMUL_MAX_SIDE);
    return check_even("group_k", a->group_k, "x2", a->x2_type);
}

static size_t or_else(size_t given, size_t otherwise)
{
    return given != 0 ? given : otherwise;
}

static void measure_scales(problem *p)
{
    plait_matmul_args *a = &p->args;
    size_t line_bytes = sizeof(float); /* of all the scales along k */
    switch (a->scaling) {
    case PLAIT_SCALING_BLOCK:
        a->group_m = or_else(a->group_m, BLOCK_SIDE);
        a->group_n = or_else(a->group_n, BLOCK_SIDE);
        a->group_k = or_else(a->group_k, BLOCK_SIDE);
        line_bytes *= divide_up(a->k, a->group_k);
        break;
    case PLAIT_SCALING_MX:
        a->group_m = a->group_n = 1, a->group_k = MX_GROUP;
        line_bytes = 2 * divide_up(a->k, 2 * MX_GROUP);
        break;
    case PLAIT_SCALING_CHANNEL:
        a->group_m = a->group_n = 1;
        break;
    default:
        a->group_m = a->group_n = PLAIT_MATMUL_MAX_SIDE;
    }
    const bool is_tensor = a->scaling == PLAIT_SCALING_TENSOR;
    if (!type_is_wide(a->x1_type) && (a->scaling != PLAIT_SCALING_CHANNEL || a->x1_scale != NULL)) {
        p->x1_scale_stride = is_tensor ? 0 : line_bytes;
        p->x1_scale_bytes = times(is_tensor ? 1 : divide_up(a->m, a->group_m), line_bytes);
    }
    if (a->scaling != PLAIT_SCALING_NONE)
        p->x2_scale_bytes = times(is_tensor ? 1 : divide_up(a->n, a->group_n), line_bytes);
}

/* ---- The result ---- */

static plait_status check_y_type(const problem *p)
{
    const plait_matmul_args *a = &p->args;
    if (a->y_type == PLAIT_MATMUL_UNSET)
        return refuse("`y_type` is not set, and `x1` is quantised; name f16, bf16 or f32");
    const plait_status status = check_type("y_type", a->y_type);
    if (status != PLAIT_OK || type_is_wide(a->y_type))
        return status;
    if (problem_reduces(p))
        return refuse("`y_type` is %s, but a sum over ranks needs f16, bf16 or f32",
                      NAME(a->y_type));
    if (type_bits(a->y_type) < 8 || type_is_integer(a->y_type))
        return refuse("`y_type` is %s; it must be a float of at least 8 bits", NAME(a->y_type));
    return PLAIT_OK;
}

static plait_status check_extras(const problem *p)
{
    const plait_matmul_args *a = &p->args;
    const char *unwanted = p->kind == CALL_ALL_GATHER_MATMUL && a->residual != NULL ? "residual"
                           : !problem_reduces(p)                                    ? NULL
                           : a->gathered != NULL                                    ? "gathered"
                           : a->gather_x2                                           ? "gather_x2"
                           : a->y_scale != NULL                                     ? "y_scale"
                           : a->amax != NULL                                        ? "amax"
                                                                                    : NULL;
    if (unwanted != NULL)
        return refuse("this call does not take `%s`; leave it out", unwanted);
    if (a->y_scale == NULL && (a->y_scale_rows | a->y_scale_columns) != 0)
        return refuse("`y_scale_rows` or `y_scale_columns` is set with no `y_scale`; pass one");
    if (p->kind == CALL_MATMUL_REDUCE_SCATTER && a->m % p->size != 0)
        return refuse("`m` is %zu, which %d ranks cannot share equally; make it a multiple", a->m,
                      p->size);
    if (a->slices < 0)
        return refuse("`slices` is %d; give 1 or more, or 0 to have it chosen", a->slices);
    if (a->threads < 0 || a->threads > PLAIT_MATMUL_MAX_THREADS)
        return refuse("`threads` is %d; give 1 to %d, or 0 to have it chosen", a->threads,
                      PLAIT_MATMUL_MAX_THREADS);
    return a->x1_transposed ? check_even("m", a->m, "x1", a->x1_type) : PLAIT_OK;
}

/* Leaves the library's own copy of the name, since the caller's is not borrowed. */
static plait_status check_engine(plait_matmul_args *a)
{
    static const char *const names[] = {"ai_cpu", "ccu", "aiv"};
    const char *given = a->engine == NULL || strcmp(a->engine, "aicpu") == 0 ? names[0] : a->engine;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(given, a->engine = names[i]) == 0)
            return PLAIT_OK;
    return refuse("`engine` (comm_mode) is \"%.40s\"; expected ai_cpu, ccu or aiv", given);
}

static void measure(problem *p)
{
    plait_matmul_args *a = &p->args;
    gemm *g = &p->gemm;
    measure_scales(p);
    p->y_rows = p->kind == CALL_MATMUL_REDUCE_SCATTER                ? a->m / p->size
                : p->kind == CALL_ALL_GATHER_MATMUL && !a->gather_x2 ? a->m * p->size
                                                                     : a->m;
    p->y_columns = a->gather_x2 ? a->n * p->size : a->n;
    p->y_row_bytes = type_bytes(a->y_type, p->y_columns);
    p->x1_row_bytes = type_bytes(a->x1_type, a->k);
    p->x1_bytes = times(a->m, p->x1_row_bytes);
    a->y_scale_rows = min_size(or_else(a->y_scale_rows, SIZE_MAX), max_size(p->y_rows, 1));
    a->y_scale_columns = min_size(or_else(a->y_scale_columns, SIZE_MAX), max_size(p->y_columns, 1));
    p->y_scales_across = divide_up(p->y_columns, a->y_scale_columns);

    g->y_type = a->y_type;
    g->scaling = a->scaling;
    g->x2_scale = a->x2_scale;
    g->group_n = a->group_n, g->group_k = a->group_k;
    g->bias = a->bias;
    g->bias_type = a->scaling == PLAIT_SCALING_NONE ? a->x1_type : PLAIT_MATMUL_F32;
    g->bias_is_early =
        a->scaling == PLAIT_SCALING_TENSOR && !type_is_wide(a->x1_type) && !problem_reduces(p);
    g->y_scale_columns = a->y_scale_columns;
    g->wants_amax = a->amax != NULL;
    p->bias_bytes = a->bias != NULL ? type_bytes(g->bias_type, a->n) : 0;
}

/* ---- Buffers ---- */

typedef struct buffer {
    const char *name;
    const void *start;
    size_t bytes;
} buffer;

static buffer optional(const char *name, const void *start, size_t bytes)
{
    return (buffer){name, start, start != NULL ? bytes : 0};
}

static bool overlap(const buffer *a, const buffer *b)
{
    const uintptr_t first = (uintptr_t)a->start, second = (uintptr_t)b->start;
    return a->bytes > 0 && b->bytes > 0 && first < second + b->bytes && second < first + a->bytes;
}

static const char *place_name(const plait_device *accelerator)
{
    return accelerator != NULL ? accelerator->name : "the host";
}

static plait_status find_device(problem *p, const buffer *all, size_t count)
{
    const char *first = p->args.weights != NULL ? "weights" : NULL;
    for (const buffer *b = all; b < all + count; b++) {
        plait_device *device = b->bytes > 0 ? accelerator_of(b->start) : p->device;
        if (first != NULL && device != p->device)
            return refuse("`%s` is on %s, but `%s` is on %s; put all on one device", first,
                          place_name(p->device), b->name, place_name(device));
        if (first == NULL && b->bytes > 0)
            first = b->name, p->device = device;
    }
    return PLAIT_OK;
}

static plait_status check_buffers(problem *p)
{
    const plait_matmul_args *a = &p->args;
    const size_t gathered_bytes = times(p->size, a->gather_x2 ? p->x2_bytes : p->x1_bytes);
    const size_t tiles = times(divide_up(p->y_rows, a->y_scale_rows), p->y_scales_across);
    if (gathered_bytes == SIZE_MAX || times(a->m, p->y_row_bytes) == SIZE_MAX)
        return refuse("%zu x %zu x %zu on %d ranks overflows the address space; check `m`, `k` and "
                      "`n`",
                      a->m, a->k, a->n, p->size);
    enum { GATHERED = 1, OUTPUTS = 3, X1 = 3 };
    const buffer all[] = {
        {"y", a->y, times(p->y_rows, p->y_row_bytes)},
        [GATHERED] = optional("gathered", a->gathered, gathered_bytes),
        optional("amax", a->amax, sizeof(float)),
        [X1] = {"x1", a->x1, p->x1_bytes},
        {"x2", a->x2, p->x2_bytes},
        {"x1_scale", a->x1_scale, p->x1_scale_bytes},
        {"x2_scale", a->x2_scale, p->x2_scale_bytes},
        {"bias", a->bias, p->bias_bytes},
        optional("residual", a->residual, a->m * p->y_row_bytes),
        optional("y_scale", a->y_scale, times(tiles, sizeof(float))),
    };
    const bool in_place = !a->gather_x2 && !a->x1_transposed &&
                          (uintptr_t)a->x1 == (uintptr_t)a->gathered + p->rank * p->x1_bytes;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const plait_status status = check_buffer(all[i].name, all[i].start, all[i].bytes);
        if (status != PLAIT_OK)
            return status;
        for (size_t output = 0; output < min_size(i, OUTPUTS); output++)
            if (overlap(&all[output], &all[i]) && !(in_place && output == GATHERED && i == X1))
                return refuse("`%s` overlaps `%s`; give it memory of its own", all[output].name,
                              all[i].name);
    }
    return find_device(p, all, COUNT_OF(all));
}

plait_status problem_describe(call_kind kind, int rank, int size, const plait_matmul_args *args,
                              problem *out)
{
    plait_status status = problem_describe_x2(args, out);
    if (status != PLAIT_OK)
        return status;
    out->kind = kind, out->rank = rank, out->size = size;
    plait_matmul_args *a = &out->args;
    if (a->y_type == PLAIT_MATMUL_UNSET && type_is_wide(a->x1_type))
        a->y_type = a->x1_type;
    if ((status = check_side("m", a->m, 0)) != PLAIT_OK ||
        (status = check_scaling(a)) != PLAIT_OK || (status = check_y_type(out)) != PLAIT_OK ||
        (status = check_extras(out)) != PLAIT_OK || (status = check_engine(a)) != PLAIT_OK)
        return status;
    measure(out);
    return check_buffers(out);
}
