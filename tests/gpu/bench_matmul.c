/* The fused all-gather and product, beside cuBLAS on an operand that is gathered already. Operands
 * are zeroes and ones, so every order of summing gives the same bits. */
#include "bench.h"
#include "doubles/use.h"
#include "support/random.h"

#include <stdlib.h>

#define GOAL (1 / 1.15)

enum { BF16_ONE = 0x3f80 };

typedef struct layer {
    const rig *rig;
    plait_comm *comm;
    cublasHandle_t cublas;
    plait_matmul_args args;
    size_t rows; /* of all ranks */
    unsigned char *x1, *plain_y;
} layer;

static void our_product(void *work)
{
    const layer *l = work;
    if (l->comm != NULL)
        OK(plait_all_gather_matmul(l->comm, &l->args, l->rig->stream));
}

/* cuBLAS stores by columns, so it is given the product of the transposes. */
static void plain_product(void *work)
{
    const layer *l = work;
    const float one = 1, zero = 0;
    const int n = (int)l->args.n, k = (int)l->args.k;
    if (l->comm != NULL)
        CHECK_EQUAL(vendor.cublasGemmEx(l->cublas, CUBLAS_OP_N, CUBLAS_OP_N, n, (int)l->rows, k,
                                        &one, l->args.x2, CUDA_R_16BF, n, l->x1, CUDA_R_16BF, k,
                                        &zero, l->plain_y, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F,
                                        CUBLAS_GEMM_DEFAULT),
                    0);
}

static unsigned char *new_operand(const rig *r, size_t count, uint64_t seed)
{
    uint16_t *values = allocate(count, 2);
    for (size_t i = 0; i < count; i++)
        values[i] = random_below(&seed, 8) == 0 ? BF16_ONE : 0;
    unsigned char *memory = new_memory(r->device, 2 * count);
    OK(plait_device_copy(r->device, memory, 2 * count, values, 2 * count, PLAIT_COPY_AUTO, NULL));
    free(values);
    return memory;
}

/* With a NULL communicator this rank only keeps step. */
static void measure(layer *l, plait_comm *comm, const char *name)
{
    const size_t bytes = 2 * l->rows * l->args.n;
    plait_device *device = l->rig->device;
    l->comm = comm;
    if (comm != NULL) {
        l->args.m = l->rows / plait_comm_size(comm);
        l->args.x1 = l->x1 + 2 * l->args.m * l->args.k * plait_comm_rank(comm);
        OK(plait_device_fill(device, l->args.y, 0xff, bytes, NULL));
    }
    compare(l->rig, name, GOAL, our_product, plain_product, l);
    if (comm == NULL)
        return;
    void *expected = allocate(bytes, 1);
    OK(plait_device_copy(device, expected, bytes, l->plain_y, bytes, PLAIT_COPY_AUTO, NULL));
    check_holds(device, l->args.y, expected, bytes);
    free(expected);
}

void bench_matmul(const rig *r)
{
    if (is_rehearsal)
        use_double("libcublasLt.so.13");
    const size_t side = is_rehearsal ? 32 : 8192, count = side * side;
    layer l = {r, .args = PLAIT_MATMUL_ARGS_INIT, .rows = side};
    l.args.k = l.args.n = side;
    l.args.x1_type = PLAIT_MATMUL_BF16;
    l.x1 = new_operand(r, count, 1);
    l.args.x2 = new_operand(r, count, 2 + r->me->rank);
    l.args.y = new_memory(r->device, 2 * count);
    l.plain_y = new_memory(r->device, 2 * count);
    CHECK_EQUAL(vendor.cublasCreate_v2(&l.cublas), 0);
    CHECK_EQUAL(vendor.cublasSetStream_v2(l.cublas, plait_stream_native(r->stream)), 0);

    plait_comm *alone;
    OK(plait_comm_split(r->comm, r->me->rank == 0 ? 0 : PLAIT_NO_COLOR, 0, NULL, &alone));
    measure(&l, alone, "fused bf16 product, 8192 cubed, one rank");
    measure(&l, r->comm, "fused bf16 product, 8192 cubed, two ranks");
    OK(plait_comm_destroy(alone));
}
