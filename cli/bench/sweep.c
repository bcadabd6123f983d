/* One rank of plait bench: every selected collective, type, operator and size in turn. */
#include "args.h"
#include "rank.h"
#include "report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Timed calls get this much in all, so that a wide sweep is rougher rather than longer. */
static const double SWEEP_BUDGET_S = 3;
static const double MAX_MEASUREMENT_S = 0.05;

void require_valid_root(const bench_options *options, int ranks)
{
    if (options->root >= ranks)
        usage_error("-r takes a rank from 0 to %d, not %d", ranks - 1, options->root);
}

/* 0 after the last size. */
static size_t next_size(const bench_options *options, size_t bytes)
{
    const size_t next = bytes == 0 ? 1 : bytes * (size_t)options->factor;
    return next <= options->max_bytes ? next : 0;
}

/* The choices that make a difference to a collective. */
static selection types_for(const collective *kind, const bench_options *options)
{
    return kind->recv != NO_BLOCK ? options->types : (selection){PLAIT_U8, PLAIT_U8 + 1};
}

static selection ops_for(const collective *kind, const bench_options *options)
{
    return kind->origin == REDUCED ? options->ops : (selection){0, 1};
}

static double measurement_budget_s(const bench_options *options)
{
    int sizes = 1, series = 0;
    for (size_t bytes = options->min_bytes; (bytes = next_size(options, bytes)) != 0;)
        sizes++;
    for (int i = options->collectives.first; i < options->collectives.end; i++) {
        const selection types = types_for(&collectives[i], options);
        const selection ops = ops_for(&collectives[i], options);
        series += (types.end - types.first) * (ops.end - ops.first);
    }
    const double share_s = SWEEP_BUDGET_S / FORMS / sizes / series;
    return share_s < MAX_MEASUREMENT_S ? share_s : MAX_MEASUREMENT_S;
}

static plait_status run_sizes(bench *b, report *r)
{
    size_t wanted = b->options->min_bytes, previous = SIZE_MAX;
    do {
        const size_t bytes = call_set_size(b->kind, &b->args, wanted);
        if (bytes == previous) /* small sizes round down to the same count */
            continue;
        previous = bytes;
        measurement forms[FORMS] = {0};
        plait_status status = measure(b, false, &forms[OUT_OF_PLACE]);
        if (status == PLAIT_OK && has_in_place_form(b->kind))
            status = measure(b, true, &forms[IN_PLACE]);
        if (status != PLAIT_OK)
            return status;
        if (b->args.rank == 0)
            report_row(r, bytes, forms);
    } while ((wanted = next_size(b->options, wanted)) != 0);
    return PLAIT_OK;
}

static plait_status run_workload(bench *b, report *r, plait_dtype type, plait_op op)
{
    call *args = &b->args;
    b->work = (workload){type, op, args->ranks};
    args->type = type;
    args->op = op;
    reference_input(&b->work, args->rank, &b->input);
    if (op != NO_OP)
        reference_reduction(&b->work, &b->reduction);
    if (op != PREMUL_SUM)
        return run_sizes(b, r);

    uint64_t scalar;
    reference_scalar(&b->work, args->rank, &scalar);
    plait_status status =
        plait_op_create_premul_sum(args->comm, &scalar, type, PLAIT_SCALAR_NOW, &args->op);
    if (status == PLAIT_OK)
        status = run_sizes(b, r);
    return status == PLAIT_OK ? plait_op_destroy(args->comm, args->op) : status;
}

static plait_status run_collective(bench *b, report *r)
{
    const selection types = types_for(b->kind, b->options), ops = ops_for(b->kind, b->options);
    plait_status status = PLAIT_OK;
    for (int type = types.first; type < types.end; type++) {
        for (int i = ops.first; i < ops.end && status == PLAIT_OK; i++) {
            const plait_op op = b->kind->origin == REDUCED ? op_at(i) : NO_OP;
            if (op_takes_type(op, (plait_dtype)type))
                status = run_workload(b, r, (plait_dtype)type, op);
        }
    }
    return status;
}

static bool run_all(bench *b)
{
    const selection chosen = b->options->collectives;
    report r = {0};
    if (b->args.rank == 0)
        report_begin(&r, b);
    plait_status status = PLAIT_OK;
    for (int i = chosen.first; i < chosen.end && status == PLAIT_OK; i++) {
        b->kind = &collectives[i];
        status = run_collective(b, &r);
    }
    if (status == PLAIT_OK)
        status = plait_comm_finalize(b->args.comm);
    if (status != PLAIT_OK) {
        complain("%s", plait_last_error());
        return false;
    }
    if (b->args.rank == 0)
        report_end(&r);
    if (b->own_wrong > 0)
        complain("rank %d got %" PRIu64 " wrong elements", b->args.rank, b->own_wrong);
    return b->own_wrong == 0 && r.wrong == 0;
}

static bool buffers_fit(const bench *b)
{
    const memory_budget budget = budget_memory(b->args.comm, 2 * (double)b->options->max_bytes);
    if (budget.needed_gib > budget.host_gib && b->args.rank == budget.lowest_rank)
        complain("the buffers need %.1f GiB, but this host has %.1f GiB; lower -e or -n",
                 budget.needed_gib, budget.host_gib);
    return budget.needed_gib <= budget.host_gib;
}

/* Takes the page faults before any timing. A zero fill could be compiled away. */
static unsigned char *touched_buffer(const bench_options *options)
{
    void *buffer = buffer_create(options->shared, options->max_bytes);
    return buffer != NULL ? memset(buffer, 1, options->max_bytes) : NULL;
}

static bool allocate(bench *b)
{
    if ((b->args.counts = calloc((size_t)b->args.ranks, sizeof(size_t))) != NULL &&
        (b->args.offsets = calloc((size_t)b->args.ranks, sizeof(size_t))) != NULL &&
        (b->send_buffer = touched_buffer(b->options)) != NULL &&
        (b->recv_buffer = touched_buffer(b->options)) != NULL)
        return true;
    complain("rank %d has no memory for two buffers of %zu bytes; lower -e", b->args.rank,
             b->options->max_bytes);
    return false;
}

int sweep(const bench_options *options)
{
    bench b = {.options = options, .budget_s = measurement_budget_s(options)};
    if ((b.args.comm = join_job()) == NULL)
        return EXIT_FAILURE;
    b.args.rank = plait_comm_rank(b.args.comm);
    b.args.ranks = plait_comm_size(b.args.comm);
    b.args.root = options->root;
    require_valid_root(options, b.args.ranks);

    const bool passed = buffers_fit(&b) && allocate(&b) && run_all(&b);
    plait_comm_destroy(b.args.comm);
    buffer_destroy(options->shared, b.send_buffer);
    buffer_destroy(options->shared, b.recv_buffer);
    free(b.args.counts);
    free(b.args.offsets);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
