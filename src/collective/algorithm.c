#include "collective/algorithm.h"

/* In the order of PLAIT_ALGORITHM's choices, of which 0 is "auto". */
static const algorithm *const algorithms[] = {
    NULL,
    &algorithm_direct,
    &algorithm_split,
    &algorithm_doubling,
    &algorithm_ring,
    &algorithm_tree,
    &algorithm_chain,
};

/* TCP on a fast local network. These are constants because every rank must choose alike. */
static const link_model network = {.latency = 5000000,
                                   .per_message = 1500000,
                                   .per_byte = 200,
                                   .per_crowded_byte = 240,
                                   .per_folded_byte = 30};

/* Larger blocks change no choice, and could overflow a cost. */
#define LARGEST_COSTED_BYTES ((size_t)1 << 36)

const char *algorithm_choice_name(int choice)
{
    return choice > 0 && (size_t)choice < COUNT_OF(algorithms) ? algorithms[choice]->name : "auto";
}

const algorithm *algorithm_choose(const exchange *x, int choice)
{
    if (choice > 0 && (algorithms[choice]->kinds & KIND(x->kind)))
        return algorithms[choice];

    const algorithm *best = NULL;
    picoseconds least = 0;
    for (size_t i = 1; i < COUNT_OF(algorithms); i++) {
        if (!(algorithms[i]->kinds & KIND(x->kind)))
            continue;
        const picoseconds cost = algorithms[i]->cost(&network, x->kind, x->size,
                                                     min_size(x->unit, LARGEST_COSTED_BYTES));
        if (best == NULL || cost < least)
            best = algorithms[i], least = cost;
    }
    return best;
}

size_t slice_bytes(call_kind kind, int ranks)
{
    const bool may_need_scratch =
        calls[kind].reduces || kind == CALL_ALL_TO_ALL || kind == CALL_ALL_TO_ALL_V;
    if (!may_need_scratch)
        return 256 * KIB;
    return max_size(512 * KIB / ranks / KIB, 1) * KIB;
}
