/* Each rank folds one part of the vector, and hands it to those who want the result. p ranks, n
 * bytes:
 *     T = 2 * (latency + (p - 1) * (2 * per_message + n / p * per_byte)) + n * per_folded_byte
 * The least traffic and arithmetic possible, like a ring, which would break the fold order. */
#include "collective/algorithm.h"

static picoseconds cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    (void)kind;
    const picoseconds per_part = n / p * (p > 2 ? link->per_crowded_byte : link->per_byte);
    return 2 * (link->latency + (p - 1) * (2 * link->per_message + per_part)) +
           n * link->per_folded_byte;
}

enum { INPUT, RESULT };

static bool wants_result(const exchange *x, int rank)
{
    return x->kind == CALL_ALL_REDUCE || rank == x->root;
}

static void build(schedule *s, const exchange *x)
{
    const blocks parts = parts_of(x->unit, x->size);
    const span own = block_of(&parts, x->rank);
    for (int distance = 1; distance < x->size; distance++) {
        const int to = rank_after(x, x->rank, distance), from = rank_after(x, x->rank, -distance);
        schedule_send(s, to, INPUT, in_buffer(x->send, block_of(&parts, to)));
        schedule_recv(s, from, INPUT, in_scratch(from, own.bytes));
    }
    schedule_end_stage(s);

    const region result =
        wants_result(x, x->rank) ? in_buffer(x->recv, own) : in_scratch(x->rank, own.bytes);
    schedule_fold(s, result, in_buffer(x->send, own));
    for (int distance = 1; distance < x->size; distance++) {
        const int to = rank_after(x, x->rank, distance), from = rank_after(x, x->rank, -distance);
        if (wants_result(x, to))
            schedule_send(s, to, RESULT, result);
        if (wants_result(x, x->rank))
            schedule_recv(s, from, RESULT, in_buffer(x->recv, block_of(&parts, from)));
    }
}

const algorithm algorithm_split = {"split", KIND(CALL_ALL_REDUCE) | KIND(CALL_REDUCE), cost, build};
