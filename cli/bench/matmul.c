/* Times a fused call beside its two halves, and checks a sample of its results. */
#include "matmul.h"

#include "clock.h"
#include "rank.h"

#include <string.h>

enum { SAMPLES = 256 };
enum { FUSED, PRODUCT, COLLECTIVE, WAYS };

#define BUDGET_S 0.5

/* Every type holds these exactly. */
static const int values[] = {1, -1, 2, -3};
static const uint32_t codes[][4] = {
    [PLAIT_MATMUL_F32] = {0x3f800000, 0xbf800000, 0x40000000, 0xc0400000},
    [PLAIT_MATMUL_F16] = {0x3c00, 0xbc00, 0x4000, 0xc200},
    [PLAIT_MATMUL_BF16] = {0x3f80, 0xbf80, 0x4000, 0xc040},
    [PLAIT_MATMUL_E4M3] = {0x38, 0xb8, 0x40, 0xc4},
    [PLAIT_MATMUL_E5M2] = {0x3c, 0xbc, 0x40, 0xc2},
    [PLAIT_MATMUL_HIFLOAT8] = {0x08, 0x88, 0x10, 0x94},
    [PLAIT_MATMUL_E2M1] = {0x2, 0xa, 0x4, 0xd},
    [PLAIT_MATMUL_I8] = {0x01, 0xff, 0x02, 0xfd},
    [PLAIT_MATMUL_I4] = {0x1, 0xf, 0x2, 0xd},
};

typedef struct run {
    const matmul_case *c;
    plait_comm *comm;
    int rank, ranks;
    plait_matmul_args whole, fused; /* the product alone, and the call */
    void *gathered;
    void *owned[7];
    size_t owned_count;
    plait_status status;
} run;

static size_t bytes_of(plait_matmul_type type, size_t count)
{
    return count * plait_matmul_type_bits(type) / 8;
}

/* A byte more, for an odd number of 4-bit elements. */
static void *take_memory(run *r, size_t bytes)
{
    void *memory = r->status == PLAIT_OK ? buffer_create(r->c->shared, bytes + 1) : NULL;
    if (r->status == PLAIT_OK && memory == NULL)
        r->status = PLAIT_ERR_NOMEM;
    return r->owned[r->owned_count++] = memory != NULL ? memset(memory, 0, bytes) : NULL;
}

/* Which of the values an element has. All ranks gather the same x1. */
static size_t pick(const run *r, int rank, bool is_x2, size_t line, size_t depth)
{
    const uint64_t owner = is_x2 || r->c->call != GATHERING ? 2 * rank + is_x2 : 0;
    uint64_t hash = (owner << 48 ^ (uint64_t)line << 24 ^ depth) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 62;
}

static void *make_operand(run *r, bool is_x2, plait_matmul_type type, size_t lines, bool by_line)
{
    const size_t k = r->c->k, bits = plait_matmul_type_bits(type);
    const size_t outer = by_line ? lines : k, inner = by_line ? k : lines;
    uint8_t *matrix = take_memory(r, bytes_of(type, lines * k + 1));
    for (size_t i = 0, bit = 0; matrix != NULL && i < outer; i++) {
        for (size_t j = 0; j < inner; j++, bit += bits) {
            const uint32_t code =
                codes[type][pick(r, r->rank, is_x2, by_line ? i : j, by_line ? j : i)];
            for (size_t done = 0; done < bits; done += 8)
                matrix[(bit + done) / 8] |= code >> done << bit % 8;
        }
    }
    return matrix;
}

/* All are 1, and there are enough for any mode. */
static void *make_scales(run *r)
{
    const matmul_case *c = r->c;
    const size_t count = (c->m > c->n ? c->m : c->n) * (c->k / 128 + 1);
    const uint32_t one = c->mode->scaling == PLAIT_SCALING_MX ? 0x7f7f7f7f : 0x3f800000;
    uint32_t *scales = take_memory(r, count * sizeof(one));
    for (size_t i = 0; scales != NULL && i < count; i++)
        scales[i] = one;
    return scales;
}

static void prepare(run *r)
{
    const matmul_case *c = r->c;
    const matmul_mode *mode = c->mode;
    plait_matmul_args *a = &r->whole;
    *a = (plait_matmul_args){sizeof(*a), c->m, c->k, c->n, .threads = c->threads};
    a->x1_type = mode->x1_type, a->x2_type = mode->x2_type, a->scaling = mode->scaling;
    a->y_type = mode->x1_type == PLAIT_MATMUL_F32 ? PLAIT_MATMUL_F32 : PLAIT_MATMUL_BF16;
    a->x2_transposed = c->transposed;
    a->x1 = make_operand(r, false, a->x1_type, c->m, true);
    a->x2 = make_operand(r, true, a->x2_type, c->n, c->transposed);
    if (a->scaling != PLAIT_SCALING_NONE)
        a->x2_scale = make_scales(r);
    if (plait_matmul_type_bits(a->x1_type) < 16)
        a->x1_scale = a->x2_scale;
    a->y = take_memory(r, bytes_of(a->y_type, c->m * c->n));
    if (c->packed && r->status == PLAIT_OK) {
        plait_weights *weights;
        r->status = plait_weights_pack(a, &weights);
        a->weights = weights, a->x2 = NULL;
    }

    r->fused = *a;
    r->fused.y = take_memory(r, bytes_of(a->y_type, c->m * c->n));
    if (c->call == GATHERING && r->status == PLAIT_OK) {
        r->fused.m = c->m / r->ranks;
        r->fused.x1 = (const char *)a->x1 + bytes_of(a->x1_type, r->rank * r->fused.m * c->k);
        r->gathered = take_memory(r, bytes_of(a->x1_type, c->m * c->k));
    }
}

static plait_status call(const run *r, int way)
{
    const plait_matmul_args *a = &r->fused;
    const plait_dtype summed = a->y_type == PLAIT_MATMUL_F32 ? PLAIT_F32 : PLAIT_BF16;
    if (way == PRODUCT)
        return plait_matmul(&r->whole, NULL);
    switch (r->c->call) {
    case GATHERING:
        return way == FUSED ? plait_all_gather_matmul(r->comm, a, NULL)
                            : plait_all_gather(r->comm, a->x1, r->gathered,
                                               bytes_of(a->x1_type, a->m * a->k), PLAIT_U8, NULL);
    case SCATTERING:
        return way == FUSED ? plait_matmul_reduce_scatter(r->comm, a, NULL)
                            : plait_reduce_scatter(r->comm, r->whole.y, a->y,
                                                   a->m * a->n / r->ranks, summed, PLAIT_SUM, NULL);
    default:
        return way == FUSED ? plait_matmul_all_reduce(r->comm, a, NULL)
                            : plait_all_reduce(r->comm, r->whole.y, a->y, a->m * a->n, summed,
                                               PLAIT_SUM, NULL);
    }
}

static double time_call(run *r, int way)
{
    if (r->status == PLAIT_OK)
        r->status = plait_barrier(r->comm, NULL);
    const double start_s = now_s();
    if (r->status == PLAIT_OK)
        r->status = call(r, way);
    double took_s = now_s() - start_s;
    if (r->status == PLAIT_OK)
        r->status = plait_all_reduce(r->comm, &took_s, &took_s, 1, PLAIT_F64, PLAIT_MAX, NULL);
    return took_s;
}

static bool is_right(const run *r, size_t row, size_t column)
{
    const matmul_case *c = r->c;
    const size_t source_row = row + (c->call == SCATTERING ? r->rank * (c->m / r->ranks) : 0);
    double expected = 0, size = 0;
    for (int rank = 0; rank < r->ranks; rank++) {
        double sum = 0;
        for (size_t t = 0; t < c->k && (c->call != GATHERING || rank == r->rank); t++)
            sum += values[pick(r, rank, false, source_row, t)] *
                   values[pick(r, rank, true, column, t)];
        expected += sum, size += fabs(sum);
    }
    const size_t bytes = bytes_of(r->fused.y_type, 1);
    float got = 0; /* a bf16 is its top half */
    memcpy((char *)(&got + 1) - bytes, (char *)r->fused.y + (row * c->n + column) * bytes, bytes);
    return fabs(got - expected) <= size * r->ranks * (bytes == 2 ? 0x1p-8 : 0x1p-23);
}

static uint64_t count_wrong(run *r)
{
    const size_t rows = r->c->call == SCATTERING ? r->c->m / r->ranks : r->c->m;
    uint64_t wrong = 0;
    for (size_t i = 0; i < SAMPLES && r->status == PLAIT_OK; i++)
        wrong += !is_right(r, (rows - 1) * i / (SAMPLES - 1), i * 7919 % r->c->n);
    if (r->status == PLAIT_OK)
        r->status = plait_all_reduce(r->comm, &wrong, &wrong, 1, PLAIT_U64, PLAIT_SUM, NULL);
    return wrong;
}

plait_status measure_matmul(plait_comm *comm, const matmul_case *c, matmul_result *out)
{
    run r = {c, comm, .rank = plait_comm_rank(comm), .ranks = plait_comm_size(comm)};
    prepare(&r);
    const double warm_up_s = time_call(&r, FUSED);
    out->wrong = count_wrong(&r);

    const double fitting = BUDGET_S / 2 / warm_up_s;
    const int count = c->iterations > 0 ? c->iterations
                      : fitting < 3     ? 3
                      : fitting > 99    ? 99
                                        : (int)fitting;
    double times[WAYS][MOST_ITERATIONS];
    for (int i = 0; i < count; i++)
        for (int way = 0; way < WAYS; way++)
            times[way][i] = time_call(&r, way);
    out->fused_s = median(times[FUSED], count);
    out->product_s = median(times[PRODUCT], count);
    out->collective_s = median(times[COLLECTIVE], count);

    plait_weights_free((plait_weights *)r.whole.weights);
    for (size_t i = 0; i < r.owned_count; i++)
        buffer_destroy(c->shared, r.owned[i]);
    return r.status;
}
