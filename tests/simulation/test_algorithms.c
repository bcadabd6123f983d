/* Every algorithm, at more ranks and hosts than one machine could hold: sends match receives,
 * nothing deadlocks, results are right, and the cost formulas pick well. */
#include "network.h"
#include "support/random.h"
#include "support/reference.h"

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

static world calm(const topology *hosts)
{
    return (world){hosts, .costs = assumed_costs};
}

static world stormy(const topology *hosts)
{
    return (world){hosts, assumed_costs, .jitter = 50000, .seed = hosts->ranks};
}

/* Of any sizes, with their ranks in any order. */
static topology *random_hosts(uint64_t *state, int ranks)
{
    int host_by_rank[128], number[128], hosts = 0;
    const int most = 1 + (int)random_below(state, ranks);
    memset(number, -1, sizeof(number));
    for (int r = 0; r < ranks; r++) {
        const uint64_t drawn = r == 1 ? 127 : random_below(state, 1 + random_below(state, most));
        host_by_rank[r] = number[drawn] = number[drawn] < 0 ? hosts++ : number[drawn];
    }
    topology *t = NULL;
    assert_int_equal(topology_create(host_by_rank, ranks, hosts, &t), PLAIT_OK);
    return t;
}

/* ---- Sums of integers, whose results are known at any scale ---- */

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
        *x = (exchange){{count, root, kind, .type = PLAIT_U32}, kind, r, ranks, root,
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

static outcome run_whole(const world *w, const algorithm *how, const exchange *all)
{
    const outcome result = simulate(w, how, all);
    if (result.finished != all->size || result.unmatched != 0)
        fail_msg("%s by %s, %d ranks on %d hosts: %d finished, %zu unmatched",
                 calls[all->kind].name, how != NULL ? how->name : "choice", all->size,
                 w->hosts->hosts, result.finished, result.unmatched);
    return result;
}

static outcome check_prepared(const world *w, const algorithm *how, exchange *all)
{
    const outcome result = run_whole(w, how, all);
    size_t wrong = 0;
    for (const exchange *x = all; x < all + all->size; x++)
        for (size_t i = 0; i < x->in.extent / sizeof(uint32_t); i++)
            wrong += ((uint32_t *)x->recv)[i] != expected(x, i);
    if (wrong != 0)
        fail_msg("%s by %s, %d ranks on %d hosts: %zu wrong", calls[all->kind].name,
                 how != NULL ? how->name : "choice", all->size, w->hosts->hosts, wrong);
    discard(all);
    return result;
}

static outcome check(world w, const algorithm *how, call_kind kind, size_t count)
{
    return check_prepared(&w, how, prepare(kind, w.hosts->ranks, count));
}

static void check_all(const topology *hosts, size_t count)
{
    for (size_t a = 0; a < COUNT_OF(algorithms); a++)
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            if (algorithm_serves(algorithms[a], kinds[k], hosts))
                check(stormy(hosts), algorithms[a], kinds[k], count);
}

static void every_rank_count(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int ranks = 1; ranks <= 65; ranks++) {
        const topology flat = topology_flat(ranks);
        topology *hosts = ranks > 1 ? random_hosts(&seed, ranks) : NULL;
        check_all(&flat, ranks % 3 == 0 ? 1 : 17 * (size_t)ranks);
        if (hosts != NULL)
            check_all(hosts, ranks % 3 == 1 ? 1 : 17 * (size_t)ranks);
        free(hosts);
    }
}

static void more_slices_than_lanes(void **state)
{
    (void)state;
    const topology flat = topology_flat(3);
    topology *hosts = even_hosts(3, 2);
    check_all(&flat, 500001);
    check_all(hosts, 330007);
    free(hosts);
}

/* Only a few ranks give blocks, or the messages would not fit in memory. */
static void check_sparse_ring(const topology *hosts)
{
    enum { GIVER_EVERY = 512 };
    const int ranks = hosts->ranks, givers = ranks / GIVER_EVERY;
    exchange *all = prepare(CALL_ALL_REDUCE, ranks, givers);
    span *spans = calloc(ranks, sizeof(span));
    for (int i = 0; i < givers; i++)
        spans[(size_t)i * GIVER_EVERY] = (span){i * sizeof(uint32_t), sizeof(uint32_t)};
    for (exchange *x = all; x < all + ranks; x++) {
        x->kind = CALL_ALL_GATHER; /* whose counts are not compared between all pairs */
        x->out = one_block(spans[x->rank].bytes, EVERY_RANK);
        x->in.spans = spans;
    }
    const world w = stormy(hosts);
    run_whole(&w, &algorithm_ring, all);
    for (const exchange *x = all; x < all + ranks; x++)
        for (int i = 0; i < givers; i++)
            assert_int_equal(((uint32_t *)x->recv)[i], input(i * GIVER_EVERY, 0));
    free(spans);
    discard(all);
}

static void thousands_of_ranks(void **state)
{
    (void)state;
    for (int ranks = 1024; ranks <= 4096; ranks *= 4) {
        topology *hosts = even_hosts(ranks / 16, 16);
        const world w = stormy(hosts);
        check(w, &algorithm_direct, CALL_BARRIER, 0);
        check(w, &algorithm_direct, CALL_REDUCE, 5);
        check(w, &algorithm_split, CALL_ALL_REDUCE, 100);
        check(w, &algorithm_doubling, CALL_ALL_REDUCE, 5);
        check(w, &algorithm_chain, CALL_BROADCAST, 5);
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            if (algorithm_serves(&algorithm_tree, kinds[k], hosts))
                check(w, &algorithm_tree, kinds[k], 5);
        check_sparse_ring(hosts);
        free(hosts);
    }
}

/* ---- The fold order ---- */

static void check_order(const world *w, const algorithm *how, call_kind kind, reduction rule)
{
    enum { COUNT = 70 };
    const size_t size = type_bytes(rule.type), block = COUNT * size;
    exchange *all = prepare(kind, rule.ranks, COUNT);
    char scales[MOST_RANKS * sizeof(uint64_t)];
    for (exchange *x = all; x < all + rule.ranks; x++) {
        x->signature.type = rule.type, x->signature.op = rule.op;
        x->unit = block;
        x->scales = rule.op == PREMUL_SUM ? scales : NULL;
        exchange_lay_out(x);
        memcpy(scales + x->rank * size, &rule.scalars[x->rank], size);
        for (size_t i = 0; i < x->out.extent / size; i++)
            memcpy((char *)x->send + i * size, &(uint64_t){sample_code(rule.type, i, x->rank)},
                   size);
    }
    run_whole(w, how, all);
    for (const exchange *x = all; x < all + rule.ranks; x += 1 + (kind != CALL_REDUCE) * 4) {
        for (size_t i = 0; i < x->in.extent / size; i++) {
            uint64_t inputs[MOST_RANKS], got = 0;
            for (int r = 0; r < rule.ranks; r++)
                inputs[r] = sample_code(rule.type, i + calls[kind].personal * x->rank * COUNT, r);
            memcpy(&got, x->recv + i * size, size);
            if (got != reference_reduce(&rule, inputs))
                fail_msg("%s by %s, %d ranks on %d hosts: element %zu of rank %d is wrong",
                         calls[kind].name, how->name, rule.ranks, w->hosts->hosts, i, x->rank);
        }
    }
    discard(all);
}

static void the_order_holds_on_any_hosts(void **state)
{
    (void)state;
    static const plait_dtype types[] = {PLAIT_BF16, PLAIT_F32, PLAIT_E4M3, PLAIT_F16};
    static const plait_op ops[] = {PLAIT_SUM, PLAIT_AVG, PREMUL_SUM};
    uint64_t seed = 2;
    for (int round = 0; round < 60; round++) {
        reduction rule = {types[round % 4], ops[round % 3], .ranks = 2 + round % 23};
        topology *hosts = random_hosts(&seed, rule.ranks);
        world w = stormy(hosts);
        w.is_strict = round % 5 == 0;
        const topology flat = topology_flat(rule.ranks);
        for (int r = 0; r < rule.ranks; r++) {
            rule.hosts[r] = w.is_strict ? 0 : host_of(hosts, r);
            rule.scalars[r] = sample_scalar(rule.type, round, r);
        }
        for (size_t a = 0; a < COUNT_OF(algorithms); a++)
            for (size_t k = 0; k < COUNT_OF(kinds); k++)
                if (calls[kinds[k]].reduces &&
                    algorithm_serves(algorithms[a], kinds[k], w.is_strict ? &flat : hosts))
                    check_order(&w, algorithms[a], kinds[k], rule);
        free(hosts);
    }
}

/* ---- Agreement, traffic and choices ---- */

static void one_odd_signature_stops_every_rank(void **state)
{
    (void)state;
    for (int count = 2; count <= 300; count += 1 + count / 2) {
        topology *hosts = even_hosts(count, 1 + count % 4);
        const world w = stormy(hosts);
        exchange *all = prepare(CALL_BROADCAST, hosts->ranks, 0);
        all[hosts->ranks / 3].signature.type = PLAIT_I32;
        const outcome result = simulate(&w, NULL, all);
        discard(all);
        free(hosts);
        assert_int_equal(result.finished, 0);
        assert_true(result.failed > 0);
    }
}

static void large_calls_enter_each_host_once(void **state)
{
    (void)state;
    enum { HOSTS = 4, EACH = 3, COUNT = 12 << 16, BYTES = COUNT * sizeof(uint32_t) };
    topology *hosts = even_hosts(HOSTS, EACH);
    const world w = calm(hosts);
    const size_t from_afar = BYTES / HOSTS * (HOSTS - 1), block = COUNT / HOSTS / EACH;
    assert_int_equal(check(w, NULL, CALL_ALL_REDUCE, COUNT).most_bytes_in, 2 * from_afar);
    assert_int_equal(check(w, NULL, CALL_REDUCE_SCATTER, block).most_bytes_in, from_afar);
    assert_int_equal(check(w, NULL, CALL_BROADCAST, COUNT).most_bytes_in, BYTES);
    assert_in_range(check(w, NULL, CALL_ALL_GATHER, block).most_bytes_in, from_afar, BYTES);
    free(hosts);
}

static void small_calls_need_few_links(void **state)
{
    (void)state;
    for (int each = 1; each <= 4; each *= 4) {
        topology *hosts = even_hosts(256 / each, each);
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            assert_in_range(check(calm(hosts), NULL, kinds[k], 1).most_partners, 1,
                            4 * doublings(256));
        free(hosts);
    }
}

static void the_chosen_algorithm_is_near_the_best(void **state)
{
    (void)state;
    static const int shapes[][2] = {{2, 1}, {4, 2}, {16, 1}, {4, 8}};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        topology *hosts = even_hosts(shapes[s][0], shapes[s][1]);
        for (size_t k = 1; k < COUNT_OF(kinds); k++) {
            const bool is_vector = kinds[k] <= CALL_BROADCAST;
            for (size_t count = 2; count <= (1U << 19) / (is_vector ? 1 : (unsigned)hosts->ranks);
                 count *= 16) {
                const double chosen = check(calm(hosts), NULL, kinds[k], count).nanoseconds;
                for (size_t a = 0; a < COUNT_OF(algorithms); a++) {
                    if (!algorithm_serves(algorithms[a], kinds[k], hosts))
                        continue;
                    const double other =
                        check(calm(hosts), algorithms[a], kinds[k], count).nanoseconds;
                    if (chosen > 2 * other)
                        fail_msg("%s of %zu on %d hosts of %d: %s takes %.0f ns, the choice %.0f",
                                 calls[kinds[k]].name, count, hosts->hosts, hosts->widest,
                                 algorithms[a]->name, other, chosen);
                }
            }
        }
        free(hosts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_count),
        cmocka_unit_test(more_slices_than_lanes),
        cmocka_unit_test(thousands_of_ranks),
        cmocka_unit_test(the_order_holds_on_any_hosts),
        cmocka_unit_test(one_odd_signature_stops_every_rank),
        cmocka_unit_test(large_calls_enter_each_host_once),
        cmocka_unit_test(small_calls_need_few_links),
        cmocka_unit_test(the_chosen_algorithm_is_near_the_best),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
