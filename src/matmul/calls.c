/* The public products, and packed weights. */
#include "device/stream.h"
#include "matmul/fused.h"
#include "matmul/ondevice/ondevice.h"
#include "matmul/scratch.h"

static plait_status call(const char *entry, call_kind kind, plait_comm *comm,
                         const plait_matmul_args *args, plait_stream *stream)
{
    problem p;
    plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK)
        status = problem_describe(kind, comm->rank, comm->size, args, &p);
    if (status != PLAIT_OK)
        return api_result(entry, status);
    return (p.device != NULL ? device_product : fused_submit)(entry, comm, &p, stream);
}

plait_status plait_all_gather_matmul(plait_comm *comm, const plait_matmul_args *args,
                                     plait_stream *stream)
{
    return call(__func__, CALL_ALL_GATHER_MATMUL, comm, args, stream);
}

plait_status plait_matmul_reduce_scatter(plait_comm *comm, const plait_matmul_args *args,
                                         plait_stream *stream)
{
    return call(__func__, CALL_MATMUL_REDUCE_SCATTER, comm, args, stream);
}

plait_status plait_matmul_all_reduce(plait_comm *comm, const plait_matmul_args *args,
                                     plait_stream *stream)
{
    return call(__func__, CALL_MATMUL_ALL_REDUCE, comm, args, stream);
}

/* ---- With no communicator ---- */

/* Making a communicator does this too. It is too slow for every call. */
static plait_status apply_options_once(void)
{
    static atomic_bool has_applied;
    const plait_status status = has_applied ? PLAIT_OK : comm_apply_options();
    if (status == PLAIT_OK)
        has_applied = true;
    return status;
}

typedef struct queued_product {
    stream_task task;
    problem problem;
} queued_product;

static plait_status run_queued(stream_task *task)
{
    const plait_status status =
        task->abandoned ? fail(PLAIT_ERR_DEVICE, "the stream failed before it came to the call")
                        : fused_run_alone(&((queued_product *)task)->problem);
    free(task);
    return api_result("plait_matmul", status);
}

static plait_status queue_alone(const problem *p, plait_stream *stream)
{
    const plait_status status = stream_check(stream);
    if (status != PLAIT_OK)
        return status;
    queued_product *queued = allocate(sizeof(*queued));
    if (queued == NULL)
        return PLAIT_ERR_NOMEM;
    *queued = (queued_product){{.run = run_queued}, *p};
    stream_enqueue(stream, &queued->task);
    return PLAIT_OK;
}

plait_status plait_matmul(const plait_matmul_args *args, plait_stream *stream)
{
    problem p;
    plait_status status = apply_options_once();
    if (status == PLAIT_OK)
        status = problem_describe(CALL_LOCAL_MATMUL, 0, 1, args, &p);
    if (status == PLAIT_OK && p.device != NULL)
        return device_product(__func__, NULL, &p, stream);
    if (status == PLAIT_OK)
        status = stream != NULL ? queue_alone(&p, stream) : fused_run_alone(&p);
    return api_result(__func__, status);
}

static plait_status pack(const plait_matmul_args *args, plait_weights **out)
{
    problem p;
    plait_status status = apply_options_once();
    if (status != PLAIT_OK || (status = problem_describe_x2(args, &p)) != PLAIT_OK)
        return status;
    if (args->weights != NULL)
        return fail(PLAIT_ERR_ARG, "`weights` are packed already; pass `x2`");
    if (p.x2_bytes > 0 && accelerator_of(args->x2) != NULL)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "only weights in host memory are packed; pass `x2` as it is");

    const size_t bytes = gemm_packed_bytes(&p.gemm);
    char *panels = allocate_huge(bytes);
    if (panels == NULL || (*out = allocate(sizeof(**out))) == NULL) {
        free(panels);
        return PLAIT_ERR_NOMEM;
    }
    memset(panels, 0, bytes);
    gemm_pack(&p.gemm, panels);
    p.gemm.layout = PACKED;
    p.gemm.x2 = panels;
    (*out)->gemm = p.gemm;
    return PLAIT_OK;
}

plait_status plait_weights_pack(const plait_matmul_args *args, plait_weights **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    *out = NULL;
    return api_result(__func__, pack(args, out));
}

void plait_weights_free(plait_weights *weights)
{
    if (weights != NULL)
        free((char *)weights->gemm.x2);
    free(weights);
}
