#include "measure.h"

#include "clock.h"

enum { MIN_ITERATIONS = 2, MAX_ITERATIONS = 100000, WARMUP_GROWTH = 4 };

static unsigned char *element(const bench *b, void *buffer, size_t index)
{
    return (unsigned char *)buffer + index * b->input.element_bytes;
}

static void place_buffers(bench *b, bool in_place)
{
    call *args = &b->args;
    args->send = b->send_buffer;
    args->recv = b->recv_buffer;
    if (in_place) {
        args->send = element(b, b->recv_buffer, call_in_place_offset(b->kind, args, b->kind->send));
        args->recv = element(b, b->recv_buffer, call_in_place_offset(b->kind, args, b->kind->recv));
    }
}

/* Leaves in the scratch pattern what `part` must hold. */
static void expect(bench *b, const block *part)
{
    if (part->source == FROM_ALL_RANKS)
        b->scratch = b->reduction;
    else
        reference_input(&b->work, part->source, &b->scratch);
}

/* Each time the data is new, so that what an earlier call left in a staging buffer is wrong. */
static void write_input(bench *b)
{
    b->phase++;
    pattern_write(&b->input, b->phase, call_count(&b->args, b->kind->send), b->args.send);
}

/* Makes every element of the result wrong, ahead of the next write_input. */
static void spoil_result(bench *b)
{
    for (int i = 0; i < received_blocks(b->kind, &b->args); i++) {
        const block part = received_block(b->kind, &b->args, i);
        expect(b, &part);
        pattern_invert(&b->scratch);
        pattern_write(&b->scratch, b->phase + 1 + part.source_offset, part.count,
                      element(b, b->args.recv, part.offset));
    }
}

static plait_status check_one_call(bench *b, bool in_place, uint64_t *wrong)
{
    spoil_result(b);
    write_input(b);
    const plait_status status = b->kind->run(&b->args);
    if (status != PLAIT_OK)
        return status;

    *wrong = in_place ? 0
                      : pattern_count_wrong(&b->input, b->phase,
                                            call_count(&b->args, b->kind->send), b->args.send);
    for (int i = 0; i < received_blocks(b->kind, &b->args); i++) {
        const block part = received_block(b->kind, &b->args, i);
        expect(b, &part);
        *wrong += pattern_count_wrong(&b->scratch, b->phase + part.source_offset, part.count,
                                      element(b, b->args.recv, part.offset));
    }
    b->own_wrong += *wrong;
    return PLAIT_OK;
}

/* Gives the time of all the calls, averaged over the ranks. */
static plait_status time_calls(const bench *b, int calls, double *time_s)
{
    plait_status status = plait_barrier(b->args.comm, NULL);
    const double start_s = now_s();
    for (int i = 0; i < calls && status == PLAIT_OK; i++)
        status = b->kind->run(&b->args);
    *time_s = now_s() - start_s;
    if (status != PLAIT_OK)
        return status;
    return plait_all_reduce(b->args.comm, time_s, time_s, 1, PLAIT_F64, PLAIT_AVG, NULL);
}

/* Runs growing batches until one is long enough to tell how many calls fill the budget. */
static plait_status choose_iterations(const bench *b, int *iterations)
{
    for (int calls = 1;; calls *= WARMUP_GROWTH) {
        double time_s;
        const plait_status status = time_calls(b, calls, &time_s);
        if (status != PLAIT_OK)
            return status;
        const double fitting = b->budget_s / time_s * calls;
        if (fitting <= calls * WARMUP_GROWTH * WARMUP_GROWTH || calls >= MAX_ITERATIONS) {
            *iterations = fitting < MIN_ITERATIONS   ? MIN_ITERATIONS
                          : fitting < MAX_ITERATIONS ? (int)fitting
                                                     : MAX_ITERATIONS;
            return PLAIT_OK;
        }
    }
}

plait_status measure(bench *b, bool in_place, measurement *out)
{
    *out = (measurement){.iterations = b->options->iterations};
    place_buffers(b, in_place);
    write_input(b);

    plait_status status = time_calls(b, b->options->warmup, &out->time_s);
    if (status == PLAIT_OK && out->iterations == AUTOMATIC)
        status = choose_iterations(b, &out->iterations);
    if (status == PLAIT_OK)
        status = time_calls(b, out->iterations, &out->time_s);
    if (status == PLAIT_OK)
        status = check_one_call(b, in_place, &out->wrong);
    if (status != PLAIT_OK)
        return status;
    out->time_s /= out->iterations;
    return plait_all_reduce(b->args.comm, &out->wrong, &out->wrong, 1, PLAIT_U64, PLAIT_SUM, NULL);
}
