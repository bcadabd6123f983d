#include "trial.h"

#include "support/check.h"
#include "support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MODE(x1, x2, scaling)                                                                      \
    {                                                                                              \
        TYPE(x1), TYPE(x2), PLAIT_SCALING_##scaling                                                \
    }
#define F32_SCALED(x1, x2) MODE(x1, x2, TENSOR), MODE(x1, x2, CHANNEL), MODE(x1, x2, BLOCK)
#define ANY_SCALED(x1, x2) F32_SCALED(x1, x2), MODE(x1, x2, MX)

const pairing modes[] = {
    MODE(F32, F32, NONE),       MODE(F16, F16, NONE),           MODE(BF16, BF16, NONE),
    MODE(I8, I8, CHANNEL),      MODE(I4, I4, CHANNEL),          MODE(E2M1, E2M1, MX),
    ANY_SCALED(E4M3, E4M3),     ANY_SCALED(E4M3, E5M2),         ANY_SCALED(E5M2, E4M3),
    ANY_SCALED(E5M2, E5M2),     F32_SCALED(HIFLOAT8, HIFLOAT8), ANY_SCALED(BF16, I8),
    ANY_SCALED(F16, I4),        ANY_SCALED(F32, E4M3),          ANY_SCALED(F16, E5M2),
    ANY_SCALED(BF16, HIFLOAT8), ANY_SCALED(BF16, E2M1),
};
const size_t mode_count = COUNT_OF(modes);

static size_t parts(size_t length, size_t part)
{
    return (length + part - 1) / part;
}

static bool is_wide(plait_matmul_type type)
{
    return bits_of(type) >= 16;
}

static bool reduces(const plan *p)
{
    return p->call == REDUCE_SCATTER || p->call == ALL_REDUCE;
}

plan plan_at_random(uint64_t seed, fusion call, pairing mode, size_t m, size_t k, size_t n,
                    int ranks)
{
    static const size_t groups[] = {0, 0, 2, 6, 32, 100, 300, 5000};
    uint64_t state = mix(seed, 1);
#define MAYBE (random_below(&state, 2) == 1)
    plan p = {call, m, k, n, mode, .seed = seed};
    p.y_type = TYPE(F32) + random_below(&state, reduces(&p) || MAYBE ? 3 : 6);
    if (reduces(&p) && p.y_type == TYPE(F16) && mode.x2_type == TYPE(I8))
        p.y_type = TYPE(BF16); /* or whether it overflows would depend on the order of the sum */
    p.x1_transposed = MAYBE, p.x2_transposed = MAYBE, p.bias = MAYBE;
    p.specials = random_below(&state, 4) == 0;
    p.no_x1_scale = mode.scaling == PLAIT_SCALING_CHANNEL && MAYBE;
    if (mode.scaling == PLAIT_SCALING_BLOCK) {
        p.group_m = groups[random_below(&state, COUNT_OF(groups))] / 2;
        p.group_n = groups[random_below(&state, COUNT_OF(groups))] / 2;
        p.group_k = groups[random_below(&state, COUNT_OF(groups))];
        p.group_k += bits_of(mode.x2_type) > 4 && MAYBE;
    }
    if (call == ALL_GATHER)
        p.gathered = MAYBE, p.gather_x2 = random_below(&state, 3) == 0;
    else
        p.residual = MAYBE && is_wide(p.y_type);
    if (!reduces(&p))
        p.amax = MAYBE, p.y_scale = MAYBE;
    if (p.y_scale && MAYBE)
        p.y_scale_rows = random_below(&state, 9), p.y_scale_columns = random_below(&state, 40);

    const size_t unit = call == REDUCE_SCATTER ? ranks : 1;
    p.m = parts(m, unit) * unit;
    if (bits_of(mode.x1_type) == 4 && p.x1_transposed && p.m % 2 == 1)
        p.m += unit;
    if (bits_of(mode.x2_type) == 4)
        p.k += k % 2, p.n += p.x2_transposed && !p.gather_x2 ? 0 : n % 2;
    return p;
}

/* ---- Any rank's operands ---- */

typedef enum operand { X1, X2, X1_SCALE, X2_SCALE, BIAS, RESIDUAL, Y_SCALE } operand;

static uint64_t noise(const plan *p, int rank, operand which, size_t i, size_t j)
{
    return mix(p->seed * 64 + (uint64_t)rank * 8 + which, (uint64_t)i << 32 | j);
}

static uint32_t element(const plan *p, plait_matmul_type type, uint64_t random, bool may_be_special)
{
    /* Infinity, or failing that NaN; then NaN. */
    static const uint32_t specials[][2] = {[TYPE(F32)] = {0x7f800000, 0xffc00001},
                                           [TYPE(F16)] = {0xfc00, 0x7c01},
                                           [TYPE(BF16)] = {0x7f80, 0xffff},
                                           [TYPE(E4M3)] = {0x7f, 0xff},
                                           [TYPE(E5M2)] = {0xfc, 0x7d},
                                           [TYPE(HIFLOAT8)] = {0x6f, 0x80}};
    if (may_be_special && p->specials && type < COUNT_OF(specials) &&
        (random >> 40) % (8 * p->k) == 0)
        return specials[type][random % 2];
    const uint32_t bits = (uint32_t)random;
    switch (type) { /* floats stay below 16, so that no term drowns the others */
    case TYPE(F32):
        return (bits & 0x81ffffff) | 0x3e000000;
    case TYPE(F16):
        return (bits & 0x8fff) | 0x3000;
    case TYPE(BF16):
        return (bits & 0x81ff) | 0x3e00;
    case TYPE(E4M3):
    case TYPE(E5M2):
    case TYPE(HIFLOAT8):
        return bits & 0xbf;
    default:
        return bits % (1U << bits_of(type));
    }
}

static uint32_t x1_code(const plan *p, int rank, size_t i, size_t t)
{
    return element(p, p->mode.x1_type, noise(p, rank, X1, i, t), true);
}

static uint32_t x2_code(const plan *p, int rank, size_t t, size_t j)
{
    return element(p, p->mode.x2_type, noise(p, rank, X2, t, j), true);
}

static plait_matmul_type bias_type(const plan *p)
{
    return p->mode.scaling == PLAIT_SCALING_NONE ? p->mode.x1_type : TYPE(F32);
}

static uint32_t bias_code(const plan *p, int rank, size_t j)
{
    return element(p, bias_type(p), noise(p, rank, BIAS, 0, j), false);
}

static uint32_t residual_code(const plan *p, int rank, size_t i, size_t j)
{
    return element(p, p->y_type, noise(p, rank, RESIDUAL, i, j), false);
}

static bool is_mx(const plan *p, operand which)
{
    return p->mode.scaling == PLAIT_SCALING_MX && which != Y_SCALE;
}

static uint32_t scale_code(const plan *p, int rank, operand which, size_t line, size_t group)
{
    const uint64_t random = noise(p, rank, which, line, group);
    if (!is_mx(p, which))
        return element(p, TYPE(F32), random, false);
    return p->specials && (random >> 8) % p->k == 0 ? 0xff : 124 + random % 4;
}

static double scale_value(const plan *p, int rank, operand which, size_t line, size_t group)
{
    const uint32_t code = scale_code(p, rank, which, line, group);
    return !is_mx(p, which) ? value_of(TYPE(F32), code)
           : code == 0xff   ? NAN
                            : ldexp(1, (int)code - 127);
}

static bool is_scaled(const plan *p, operand which)
{
    return which == X1_SCALE ? !is_wide(p->mode.x1_type) && !p->no_x1_scale
                             : p->mode.scaling != PLAIT_SCALING_NONE;
}

#define ALL ((size_t)1 << 40)

static size_t lines_per_scale(const plan *p, operand which)
{
    const size_t given = which == X1_SCALE ? p->group_m : p->group_n;
    if (p->mode.scaling == PLAIT_SCALING_BLOCK)
        return given > 0 ? given : 128;
    return p->mode.scaling == PLAIT_SCALING_TENSOR ? ALL : 1;
}

static size_t depth_per_scale(const plan *p)
{
    if (p->mode.scaling == PLAIT_SCALING_BLOCK)
        return p->group_k > 0 ? p->group_k : 128;
    return p->mode.scaling == PLAIT_SCALING_MX ? 32 : ALL;
}

static size_t y_rows(const trial *t)
{
    const plan *p = &t->plan;
    return p->call == REDUCE_SCATTER                ? p->m / t->ranks
           : p->call == ALL_GATHER && !p->gather_x2 ? p->m * t->ranks
                                                    : p->m;
}

static size_t y_columns(const trial *t)
{
    return t->plan.n * (t->plan.gather_x2 ? t->ranks : 1);
}

static size_t tile_side(size_t given)
{
    return given > 0 ? given : ALL;
}

/* ---- Buffers. Each ends at a page that faults, or a byte short of it, and follows a canary. ----
 */

enum { CANARY = 0xa5, CANARY_BYTES = 256 };

typedef struct guarded {
    struct guarded *next;
    uint8_t *map, *start, *end, *wall;
} guarded;

static void *guard(trial *t, size_t count, int bits)
{
    const size_t page = sysconf(_SC_PAGESIZE), bytes = count * bits / 8;
    const size_t room = parts(bytes + CANARY_BYTES + 1, page) * page;
    guarded *g = allocate(1, sizeof(*g));
    g->map = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(g->map != MAP_FAILED);
    g->wall = g->map + room;
    CHECK(mprotect(g->wall, page, PROT_NONE) == 0);
    memset(g->map, CANARY, room);
    g->end = g->wall - t->plan.seed % 2;
    g->start = g->end - bytes;
    g->next = t->buffers;
    t->buffers = g;
    return g->start;
}

static void check_guards(const trial *t)
{
    for (const guarded *g = t->buffers; g != NULL; g = g->next) {
        for (const uint8_t *byte = g->start - CANARY_BYTES; byte < g->start; byte++)
            CHECK_EQUAL(*byte, CANARY);
        CHECK(g->end == g->wall || *g->end == CANARY);
    }
}

size_t matmul_trial_bytes(const trial *t, const void *buffer)
{
    const guarded *g = t->buffers;
    while (g->start != buffer)
        g = g->next;
    return g->end - g->start;
}

void matmul_trial_free(const trial *t)
{
    for (guarded *g = t->buffers, *next; g != NULL; g = next) {
        next = g->next;
        munmap(g->map, g->wall - g->map + sysconf(_SC_PAGESIZE));
        free(g);
    }
}

static void *make_scales(trial *t, operand which, size_t length, bool lines_first)
{
    const plan *p = &t->plan;
    if (!is_scaled(p, which))
        return NULL;
    const size_t inner = is_mx(p, which) ? 2 : 1, groups = parts(p->k, depth_per_scale(p));
    const size_t outer = parts(groups, inner);
    const size_t lines =
        p->mode.scaling == PLAIT_SCALING_TENSOR ? 1 : parts(length, lines_per_scale(p, which));
    const plait_matmul_type stored = is_mx(p, which) ? TYPE(I8) : TYPE(F32);
    void *scales = guard(t, lines * outer * inner, bits_of(stored));
    for (size_t line = 0; line < lines; line++) {
        for (size_t g = 0; g < outer * inner; g++) {
            const size_t pair = lines_first ? line * outer + g / inner : g / inner * lines + line;
            set_code(stored, scales, pair * inner + g % inner,
                     g < groups ? scale_code(p, t->rank, which, line, g) : 0xff);
        }
    }
    return scales;
}

static void make_operands(trial *t)
{
    const plan *p = &t->plan;
    void *x1 = guard(t, p->m * p->k, bits_of(p->mode.x1_type));
    void *x2 = guard(t, p->k * p->n, bits_of(p->mode.x2_type));
    for (size_t d = 0; d < p->k; d++) {
        for (size_t i = 0; i < p->m; i++)
            set_code(p->mode.x1_type, x1, p->x1_transposed ? d * p->m + i : i * p->k + d,
                     x1_code(p, t->rank, i, d));
        for (size_t j = 0; j < p->n; j++)
            set_code(p->mode.x2_type, x2, p->x2_transposed ? j * p->k + d : d * p->n + j,
                     x2_code(p, t->rank, d, j));
    }
    t->args.x1 = x1, t->args.x2 = x2;
    t->args.x1_scale = make_scales(t, X1_SCALE, p->m, true);
    t->args.x2_scale = make_scales(t, X2_SCALE, p->n, p->x2_transposed);
}

static void make_addends(trial *t)
{
    const plan *p = &t->plan;
    void *bias = p->bias ? guard(t, p->n, bits_of(bias_type(p))) : NULL;
    for (size_t j = 0; p->bias && j < p->n; j++)
        set_code(bias_type(p), bias, j, bias_code(p, t->rank, j));
    void *residual = p->residual ? guard(t, p->m * p->n, bits_of(p->y_type)) : NULL;
    for (size_t i = 0; p->residual && i < p->m * p->n; i++)
        set_code(p->y_type, residual, i, residual_code(p, t->rank, i / p->n, i % p->n));
    const size_t across = parts(y_columns(t), tile_side(p->y_scale_columns));
    const size_t tiles = parts(y_rows(t), tile_side(p->y_scale_rows)) * across;
    void *y_scale = p->y_scale ? guard(t, tiles, 32) : NULL;
    for (size_t i = 0; p->y_scale && i < tiles; i++)
        set_code(TYPE(F32), y_scale, i, scale_code(p, t->rank, Y_SCALE, i / across, i % across));
    t->args.bias = bias, t->args.residual = residual, t->args.y_scale = y_scale;
}

static size_t gathered_count(const trial *t)
{
    return t->ranks * t->plan.k * (t->plan.gather_x2 ? t->plan.n : t->plan.m);
}

static plait_matmul_type gathered_type(const plan *p)
{
    return p->gather_x2 ? p->mode.x2_type : p->mode.x1_type;
}

static void note_plan(const plan *p)
{
    note("seed %llu: call %d, %zu x %zu x %zu, types %d %d %d, scaling %d (%zu %zu %zu), "
         "transposed %d %d, gather_x2 %d",
         (unsigned long long)p->seed, p->call, p->m, p->k, p->n, p->mode.x1_type, p->mode.x2_type,
         p->y_type, p->mode.scaling, p->group_m, p->group_n, p->group_k, p->x1_transposed,
         p->x2_transposed, p->gather_x2);
}

trial matmul_trial_prepare(plan p, int rank, int ranks)
{
    note_plan(&p);
    trial t = {p, rank, ranks, .args = PLAIT_MATMUL_ARGS_INIT};
    plait_matmul_args *a = &t.args;
    a->m = p.m, a->k = p.k, a->n = p.n;
    a->x1_type = p.mode.x1_type, a->x2_type = p.mode.x2_type, a->y_type = p.y_type;
    a->x1_transposed = p.x1_transposed, a->x2_transposed = p.x2_transposed;
    a->scaling = p.mode.scaling;
    a->group_m = p.group_m, a->group_n = p.group_n, a->group_k = p.group_k;
    a->y_scale_rows = p.y_scale_rows, a->y_scale_columns = p.y_scale_columns;
    a->gather_x2 = p.gather_x2;
    make_operands(&t);
    make_addends(&t);
    t.x1_bytes = p.m * p.k * bits_of(p.mode.x1_type) / 8;
    t.y_bytes = y_rows(&t) * y_columns(&t) * bits_of(p.y_type) / 8;
    a->y = guard(&t, t.y_bytes, 8);
    a->amax = p.amax ? guard(&t, 1, 32) : NULL;
    a->gathered = p.gathered ? guard(&t, gathered_count(&t), bits_of(gathered_type(&p))) : NULL;
    return t;
}

/* ---- The reference ---- */

/* Where the true value lies, once f32 has had its say. Both ends are NaN, or neither. */
typedef struct range {
    double low, high;
} range;

/* The lines of one rank's x1 or x2, with the scales of `scaler` applied. */
static double *dequantize(const plan *p, operand which, int rank, int scaler)
{
    const operand scale = which == X1 ? X1_SCALE : X2_SCALE;
    const size_t lines = which == X1 ? p->m : p->n, depth = depth_per_scale(p);
    double *values = allocate(lines * p->k + 1, sizeof(double)), factor = 1;
    for (size_t line = 0; line < lines; line++) {
        for (size_t d = 0; d < p->k; d++) {
            if (d % depth == 0 && is_scaled(p, scale))
                factor = scale_value(p, scaler, scale, line / lines_per_scale(p, scale), d / depth);
            values[line * p->k + d] =
                factor * (which == X1 ? value_of(p->mode.x1_type, x1_code(p, rank, line, d))
                                      : value_of(p->mode.x2_type, x2_code(p, rank, d, line)));
        }
    }
    return values;
}

/* The product of two ranks' operands, with the second one's bias. */
typedef struct factors {
    int x1_scaler, x2_rank;
    double *x1, *x2;
} factors;

__attribute__((no_sanitize("address", "undefined"))) static range
sum_products(const double *a, const double *b, size_t k, double addend, double addend_size)
{
    double sum = addend, size = addend_size;
    for (size_t d = 0; d < k; d++)
        sum += a[d] * b[d], size += fabs(a[d] * b[d]);
    const double slack = isfinite(sum) ? (sqrt((double)k) + 6) * 0x1p-24 * size : 0;
    return (range){sum - slack, sum + slack};
}

static range expect(const plan *p, const factors *f, size_t i, size_t j)
{
    double bias = p->bias ? value_of(bias_type(p), bias_code(p, f->x2_rank, j)) : 0;
    if (p->mode.scaling == PLAIT_SCALING_TENSOR && is_scaled(p, X1_SCALE) && !reduces(p))
        bias *= scale_value(p, f->x1_scaler, X1_SCALE, 0, 0) *
                scale_value(p, f->x2_rank, X2_SCALE, 0, 0);
    const double residual =
        p->residual ? value_of(p->y_type, residual_code(p, f->x2_rank, i, j)) : 0;
    return sum_products(f->x1 + i * p->k, f->x2 + j * p->k, p->k, bias + residual,
                        fabs(bias) + fabs(residual));
}

static void check_within(const char *what, size_t row, size_t column, double got, range r)
{
    if (isnan(r.low) ? !isnan(got) : !(got >= r.low && got <= r.high))
        FAIL("%s[%zu, %zu] is %.9g, not from %.9g to %.9g", what, row, column, got, r.low, r.high);
}

static range round_range(plait_matmul_type type, range r, double factor)
{
    return (range){rounded_to(type, (factor < 0 ? r.high : r.low) * factor),
                   rounded_to(type, (factor < 0 ? r.low : r.high) * factor)};
}

static double y_at(const trial *t, size_t row, size_t column)
{
    return value_of(t->plan.y_type,
                    get_code(t->plan.y_type, t->args.y, row * y_columns(t) + column));
}

static void raise_amax(range *amax, range r)
{
    if (isnan(r.low) || isnan(amax->low))
        *amax = (range){NAN, NAN};
    else
        *amax =
            (range){fmax(amax->low, fmax(r.low, -r.high)), fmax(amax->high, fmax(r.high, -r.low))};
}

static void check_shard(const trial *t, const factors *f, size_t top, size_t left, range *amax)
{
    const plan *p = &t->plan;
    for (size_t i = top; i < top + p->m; i++) {
        for (size_t j = left; j < left + p->n; j++) {
            const range exact = expect(p, f, i - top, j - left);
            const double factor =
                p->y_scale ? scale_value(p, t->rank, Y_SCALE, i / tile_side(p->y_scale_rows),
                                         j / tile_side(p->y_scale_columns))
                           : 1;
            check_within("y", i, j, y_at(t, i, j), round_range(p->y_type, exact, factor));
            raise_amax(amax, exact);
        }
    }
}

static void check_gather(const trial *t)
{
    const plan *p = &t->plan;
    double *own = dequantize(p, p->gather_x2 ? X1 : X2, t->rank, t->rank);
    range amax = {0, 0};
    for (int r = 0; r < t->ranks; r++) {
        const int scaler = p->gather_x2 || p->mode.scaling == PLAIT_SCALING_TENSOR ? t->rank : r;
        double *theirs = p->gather_x2 ? dequantize(p, X2, r, r) : dequantize(p, X1, r, scaler);
        if (p->gather_x2)
            check_shard(t, &(factors){scaler, r, own, theirs}, 0, r * p->n, &amax);
        else
            check_shard(t, &(factors){scaler, t->rank, theirs, own}, r * p->m, 0, &amax);
        free(theirs);
    }
    free(own);
    if (p->amax)
        check_within("amax", 0, 0, value_of(TYPE(F32), get_code(TYPE(F32), t->args.amax, 0)), amax);

    const size_t width = p->gather_x2 ? y_columns(t) : p->k;
    for (size_t e = 0; p->gathered && e < gathered_count(t); e++) {
        const size_t i = e / width, j = e % width;
        CHECK_EQUAL(get_code(gathered_type(p), t->args.gathered, e),
                    p->gather_x2 ? x2_code(p, (int)(j / p->n), i, j % p->n)
                                 : x1_code(p, (int)(i / p->m), i % p->m, j));
    }
}

static void check_sum(const trial *t)
{
    const plan *p = &t->plan;
    const size_t count = y_rows(t) * p->n, top = p->call == ALL_REDUCE ? 0 : t->rank * y_rows(t);
    /* Hosts combine as a tree, which rounds at each of up to three levels. */
    const double unit = p->y_type == TYPE(BF16)  ? 0x1p-8
                        : p->y_type == TYPE(F16) ? 0x1p-11
                                                 : 0x1p-23;
    range *sums = allocate(count + 1, sizeof(range));
    for (int r = 0; r < t->ranks; r++) {
        const factors f = {r, r, dequantize(p, X1, r, r), dequantize(p, X2, r, r)};
        for (size_t e = 0; e < count; e++) {
            const range addend = round_range(p->y_type, expect(p, &f, top + e / p->n, e % p->n), 1);
            const double size = fmax(fabs(addend.low), fabs(addend.high));
            const double slack = t->ranks > 2 && isfinite(size) ? 3 * unit * size : 0;
            sums[e].low += addend.low - slack, sums[e].high += addend.high + slack;
        }
        free(f.x1), free(f.x2);
    }
    for (size_t e = 0; e < count; e++)
        check_within("y", e / p->n, e % p->n, y_at(t, e / p->n, e % p->n),
                     round_range(p->y_type, sums[e], 1));
    free(sums);
}

void matmul_trial_check(const trial *t)
{
    note_plan(&t->plan);
    (reduces(&t->plan) ? check_sum : check_gather)(t);
    check_guards(t);
}
