#include "collective/overlinks/algorithm.h"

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

const cost_model assumed_costs = {
    .network = {.latency = 5000000,
                .per_message = 1500000,
                .per_byte = 200,
                .per_crowded_byte = 240},
    .local = {.latency = 500000, .per_message = 150000, .per_byte = 100, .per_crowded_byte = 100},
    .per_folded_byte = 30,
};

/* Larger blocks change no choice, and could overflow a cost. */
#define LARGEST_COSTED_BYTES ((size_t)1 << 32)

const char *algorithm_choice_name(int choice)
{
    return choice > 0 && (size_t)choice < COUNT_OF(algorithms) ? algorithms[choice]->name : "auto";
}

bool algorithm_serves(const algorithm *how, call_kind kind, const topology *t)
{
    return (how->kinds & KIND(kind)) && !(how->folds_as_tree && calls[kind].reduces && is_flat(t));
}

workload workload_of(const exchange *x, const topology *t)
{
    return (workload){x->kind, min_size(x->unit, LARGEST_COSTED_BYTES), x->size, t->hosts,
                      t->widest};
}

const algorithm *algorithm_choose(const exchange *x, const topology *t, int choice)
{
    if (choice > 0 && algorithm_serves(algorithms[choice], x->kind, t))
        return algorithms[choice];

    const algorithm *best = NULL;
    picoseconds least = 0;
    for (size_t i = 1; i < COUNT_OF(algorithms); i++) {
        if (!algorithm_serves(algorithms[i], x->kind, t))
            continue;
        const picoseconds cost = algorithms[i]->cost(&assumed_costs, workload_of(x, t));
        if (best == NULL || cost < least)
            best = algorithms[i], least = cost;
    }
    return best;
}

size_t slice_bytes(const algorithm *how, workload load)
{
    const size_t count = how->scratch_blocks != NULL ? how->scratch_blocks(load) : 0;
    if (count <= 2)
        return 256 * KIB;
    /* A lane's scratch fits the cache, until that would make messages too small to be worth it. */
    const size_t least = max_size(min_size(8 * MIB / count, 8 * KIB), KIB);
    return max_size(512 * KIB / count, least) / KIB * KIB;
}
