/* Matrix products. plait._products has checked the arrays' shapes and types against the sizes. */
#include "binding.h"

static plait_status destroy_weights(void *weights)
{
    plait_weights_free(weights);
    return PLAIT_OK;
}

static const handle_kind weights_kind = {"set of packed weights", .destroy = destroy_weights};

static void *take_data(call *c, const char *name, int access, array *a)
{
    if (take_none(c))
        return NULL;
    take_array(c, name, access, a);
    return a->data;
}

/* (k, n, x1's type, x2's type, whether it is transposed, x2) */
static void take_x2(call *c, plait_matmul_args *a, array *x2)
{
    a->k = take_uint64(c);
    a->n = take_uint64(c);
    a->x1_type = take_int(c);
    a->x2_type = take_int(c);
    a->x2_transposed = take_bool(c);
    a->x2 = take_data(c, "x2", READS, x2);
}

static void pack_weights(call *c)
{
    plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
    plait_weights *weights = NULL;
    array x2;
    take_x2(c, &a, &x2);
    RUN(c, plait_weights_pack(&a, &weights));
    give_handle(c, &weights_kind, weights);
}

/* (which call, communicator or None, the fields below, stream) */
static void multiply(call *c)
{
    static plait_status (*const fused[])(plait_comm *, const plait_matmul_args *,
                                         plait_stream *) = {
        plait_all_gather_matmul, plait_matmul_reduce_scatter, plait_matmul_all_reduce};
    plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
    array arrays[10], *next = arrays;
    const unsigned which = take_int(c);
    require(c, which < COUNT_OF(fused), "%u is not a fused call", which);
    plait_comm *comm = take_none(c) ? NULL : take_comm(c);

    take_x2(c, &a, next++);
    a.weights = take_none(c) ? NULL : take_pointer(c, &weights_kind);
    a.m = take_uint64(c);
    a.x1_transposed = take_bool(c);
    a.x1 = take_data(c, "x1", READS, next++);
    a.scaling = take_int(c);
    a.x1_scale = take_data(c, "x1_scale", READS, next++);
    a.x2_scale = take_data(c, "x2_scale", READS, next++);
    a.group_m = take_uint64(c);
    a.group_n = take_uint64(c);
    a.group_k = take_uint64(c);
    a.bias = take_data(c, "bias", READS, next++);
    a.y_type = take_int(c);
    a.y = take_data(c, "out", WRITES, next++);
    a.residual = take_data(c, "x3", READS, next++);
    a.y_scale = take_data(c, "quant_scale", READS, next++);
    a.y_scale_rows = take_uint64(c);
    a.y_scale_columns = take_uint64(c);
    a.amax = take_data(c, "amax", WRITES, next++);
    a.gathered = take_data(c, "gather_out", WRITES, next++);
    a.gather_x2 = take_bool(c);
    a.slices = take_int(c);
    a.threads = take_int(c);
    a.engine = take_text(c);
    plait_stream *stream = take_stream(c);
    RUN(c, comm != NULL ? fused[which](comm, &a, stream) : plait_matmul(&a, stream));
}

const binding matmul_bindings[] = {
    {"pack_weights", pack_weights},
    {"multiply", multiply},
    {NULL, NULL},
};
