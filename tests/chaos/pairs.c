/* Neighbours form pairs, and pass a message, a read and a write. */
#include "chores.h"
#include "pattern.h"
#include "support/random.h"

#include <stdlib.h>

/* What the thirds of each end's memory are for. Each has a pattern of its own. */
enum { SENT, READ, WRITTEN, USES };

typedef struct offer {
    plait_pair_root root; /* the sender's */
    plait_segment segment;
} offer;

typedef struct end {
    bool sends;
    uint64_t seed;
    size_t count; /* of words, in a third */
    uint64_t *words;
    plait_pair *pair;
} end;

static uint64_t *third(const end *e, int use)
{
    return e->words + use * e->count;
}

static plait_status meet_at(end *e, const plait_pair_root *root, uint64_t timeout_ms)
{
    const plait_pair_options options = {sizeof(options), timeout_ms, .checksum = e->seed % 2};
    return plait_pair_create(root, e->sends ? PLAIT_PAIR_SENDER : PLAIT_PAIR_RECEIVER, &options,
                             &e->pair);
}

/* The message comes last, so the receiver has the write when it has that. */
static plait_status trade(const end *e, const plait_segment *far)
{
    const int use = e->sends ? WRITTEN : READ;
    plait_batch_entry entry = {0, (void *[]){third(e, use)}, &e->count, 1, PLAIT_U64};
    plait_status status = plait_pair_import(e->pair, far, &entry.remote, NULL);
    entry.remote += use * e->count * sizeof(uint64_t);
    if (status == PLAIT_OK)
        status = (e->sends ? plait_pair_gather_write : plait_pair_scatter_read)(e->pair, &entry, 1,
                                                                                NULL);
    if (status != PLAIT_OK)
        return status;
    if (e->sends)
        return plait_pair_send(e->pair, third(e, SENT), e->count, PLAIT_U64, NULL);
    status = plait_pair_recv(e->pair, third(e, SENT), e->count, PLAIT_U64, NULL);
    for (int i = 0; i < USES && status == PLAIT_OK; i++)
        pattern_check(third(e, i), e->count, mix(e->seed, i));
    return status;
}

plait_status do_pair(plait_comm *comm, uint64_t seed)
{
    const int rank = plait_comm_rank(comm), size = plait_comm_size(comm);
    const int turn = (int)random_below(&seed, size), place = (rank + turn) % size;
    const bool is_paired = (place ^ 1) < size;
    const int partner = ((place ^ 1) + size - turn) % size;
    end e = {.sends = is_paired && place % 2 == 0,
             .count = 1 + random_below(&seed, 2 << random_below(&seed, 15))};
    e.seed = mix(seed, place / 2);
    note("a pair with rank %d, of %zu words", partner, e.count);

    const size_t bytes = USES * e.count * sizeof(uint64_t);
    const bool is_lent = mix(seed, rank) % 2;
    if (is_lent)
        OK(plait_mem_alloc(bytes, (void **)&e.words));
    else
        e.words = allocate(1, bytes);
    for (int i = 0; i < USES; i++)
        pattern_fill(third(&e, i), e.count, e.sends ? mix(e.seed, i) : 0);
    offer own = {0}, all[MOST_SLOTS];
    OK(plait_segment_register(e.words, bytes, PLAIT_ACCESS_READ_WRITE, &own.segment));
    if (e.sends)
        OK(plait_pair_root_create(&own.root));

    plait_status status = plait_all_gather(comm, &own, all, sizeof(own), PLAIT_U8, NULL);
    if (status != PLAIT_OK && e.sends)
        meet_at(&e, &own.root, 1); /* only using a root releases it */
    if (status == PLAIT_OK && is_paired)
        status = meet_at(&e, &all[e.sends ? rank : partner].root, SIDE_DEADLINE_MS);
    if (status == PLAIT_OK && is_paired)
        status = trade(&e, &all[partner].segment);

    OK(plait_pair_destroy(e.pair));
    OK(plait_segment_unregister(&own.segment));
    if (is_lent)
        OK(plait_mem_free(e.words));
    else
        free(e.words);
    return status;
}
