/* Every algorithm, at more ranks than one machine could hold: sends match receives, nothing
 * deadlocks, results are right, and the cost formulas pick well. */
#include "network.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail
#include <cmocka.h>

static const algorithm *const algorithms[] = {&algorithm_direct,   &algorithm_split,
                                              &algorithm_doubling, &algorithm_ring,
                                              &algorithm_tree,     &algorithm_chain};

static const call_kind kinds[] = {CALL_BARRIER,    CALL_ALL_REDUCE, CALL_REDUCE,
                                  CALL_BROADCAST,  CALL_ALL_GATHER, CALL_REDUCE_SCATTER,
                                  CALL_ALL_TO_ALL, CALL_GATHER,     CALL_SCATTER};

static uint32_t input(int rank, size_t index)
{
    return (uint32_t)(rank * 2654435761U + index * 40503U + 1);
}

static uint32_t sum_of_inputs(uint32_t ranks, size_t index)
{
    return ranks * (ranks - 1) / 2 * 2654435761U + ranks * input(0, index);
}

static uint32_t expected(const exchange *x, size_t index)
{
    const size_t count = x->signature.count, own = x->rank * count + index % count;
    switch (x->kind) {
    case CALL_ALL_REDUCE:
    case CALL_REDUCE:
        return sum_of_inputs(x->size, index);
    case CALL_REDUCE_SCATTER:
        return sum_of_inputs(x->size, own);
    case CALL_BROADCAST:
        return input(x->root, index);
    case CALL_SCATTER:
        return input(x->root, own);
    case CALL_ALL_TO_ALL:
        return input((int)(index / count), own);
    default:
        return input((int)(index / count), index % count);
    }
}

static exchange *prepare(call_kind kind, int ranks, size_t count)
{
    exchange *all = calloc(ranks, sizeof(exchange));
    assert_non_null(all);
    const int root = calls[kind].rooted ? ranks * 2 / 3 : 0;
    count = kind == CALL_BARRIER ? 0 : count;
    for (int r = 0; r < ranks; r++) {
        exchange *x = &all[r];
        *x = (exchange){{count, root, kind, PLAIT_U32, PLAIT_SUM}, kind, r, ranks, root,
                        .unit = count * sizeof(uint32_t)};
        exchange_lay_out(x);
        uint32_t *send = malloc(x->out.extent + 1);
        for (size_t i = 0; i < x->out.extent / sizeof(uint32_t); i++)
            send[i] = input(r, i);
        x->send = (char *)send;
        x->recv = calloc(x->in.extent + 1, 1);
    }
    return all;
}

static void discard(exchange *all)
{
    for (int r = 0; r < all->size; r++) {
        free((void *)all[r].send);
        free(all[r].recv);
    }
    free(all);
}

/* Returns the virtual time taken. */
static double check(const algorithm *how, call_kind kind, int ranks, size_t count, double jitter)
{
    exchange *all = prepare(kind, ranks, count);
    const outcome result = simulate(how, all, jitter, ranks + count);
    size_t wrong = 0;
    for (const exchange *x = all; x < all + ranks; x++)
        for (size_t i = 0; i < x->in.extent / sizeof(uint32_t); i++)
            wrong += ((uint32_t *)x->recv)[i] != expected(x, i);
    discard(all);
    if (result.finished != ranks || result.unmatched != 0 || wrong != 0)
        fail_msg("%s by %s, %d ranks, count %zu: %d finished, %zu unmatched, %zu wrong",
                 calls[kind].name, how->name, ranks, count, result.finished, result.unmatched,
                 wrong);
    return result.nanoseconds;
}

static void check_all(int ranks, size_t count)
{
    for (size_t a = 0; a < COUNT_OF(algorithms); a++)
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            if (algorithms[a]->kinds & KIND(kinds[k]))
                check(algorithms[a], kinds[k], ranks, count, 50000);
}

static void every_rank_count(void **state)
{
    (void)state;
    for (int ranks = 1; ranks <= 65; ranks++)
        check_all(ranks, ranks % 3 == 0 ? 1 : 17 * (size_t)ranks);
}

static void more_slices_than_lanes(void **state)
{
    (void)state;
    check_all(3, 500001);
    check_all(6, 330007);
}

static void thousands_of_ranks(void **state)
{
    (void)state;
    check(&algorithm_direct, CALL_BARRIER, 4096, 0, 50000);
    check(&algorithm_tree, CALL_BROADCAST, 4096, 5, 50000);
    check(&algorithm_chain, CALL_BROADCAST, 4096, 5, 50000);
    check(&algorithm_ring, CALL_ALL_GATHER, 1024, 1, 50000);
    check(&algorithm_doubling, CALL_ALL_REDUCE, 300, 2, 50000);
}

static void one_odd_signature_stops_every_rank(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= 1024; ranks += 1 + ranks / 2) {
        exchange *all = prepare(CALL_BROADCAST, ranks, 0);
        all[ranks / 3].signature.type = PLAIT_I32;
        const outcome result = simulate(&algorithm_tree, all, 50000, ranks);
        discard(all);
        assert_int_equal(result.finished, 0);
        assert_true(result.failed > 0);
    }
}

static void the_chosen_algorithm_is_near_the_best(void **state)
{
    (void)state;
    static const struct {
        call_kind kind;
        int ranks;
        size_t count;
    } cases[] = {{CALL_BROADCAST, 256, 2},      {CALL_BROADCAST, 16, 1 << 21},
                 {CALL_ALL_REDUCE, 32, 2},      {CALL_ALL_REDUCE, 16, 1 << 19},
                 {CALL_ALL_GATHER, 8, 1 << 18}, {CALL_REDUCE, 16, 1 << 19}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        const exchange x = {.kind = cases[c].kind,
                            .size = cases[c].ranks,
                            .unit = cases[c].count * sizeof(uint32_t)};
        const double chosen = check(algorithm_choose(&x, 0), x.kind, x.size, cases[c].count, 0);
        for (size_t a = 0; a < COUNT_OF(algorithms); a++)
            if ((algorithms[a]->kinds & KIND(x.kind)) &&
                chosen > 2 * check(algorithms[a], x.kind, x.size, cases[c].count, 0))
                fail_msg("case %zu: %s is twice as fast as the choice", c, algorithms[a]->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_count),
        cmocka_unit_test(more_slices_than_lanes),
        cmocka_unit_test(thousands_of_ranks),
        cmocka_unit_test(one_odd_signature_stops_every_rank),
        cmocka_unit_test(the_chosen_algorithm_is_near_the_best),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
