/* Fused matrix products. */
#include "chores.h"
#include "matmul/fused.h"
#include "support/random.h"

plait_status do_product(plait_comm *comm, uint64_t seed)
{
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);
    const fusion call = ALL_GATHER + random_below(&seed, 3);
    const pairing mode = modes[random_below(&seed, mode_count)];
    const size_t m = random_below(&seed, 10), n = random_below(&seed, 20);
    const size_t k = 1 + random_below(&seed, 100);
    trial t =
        matmul_trial_prepare(plan_at_random(seed >> 34, call, mode, m, k, n, ranks), rank, ranks);
    t.args.slices = (int)random_below(&seed, 4);
    void *lent = mix(seed, rank) % 2 ? lend_x1(&t) : NULL;
    const plait_status status = start(comm, &t, NULL);
    if (lent != NULL)
        memset(lent, 0xff, t.x1_bytes); /* spoils the result of a rank that is still reading */
    if (status == PLAIT_OK)
        matmul_trial_check(&t);
    OK(plait_mem_free(lent));
    matmul_trial_free(&t);
    return status;
}
