#include "collective/overlinks/agreement.h"

#include "collective/overlinks/algorithm.h"

static int count_rounds(const topology *t, int rank)
{
    return local_rank_of(t, rank) > 0
               ? 1
               : 2 * (ranks_on(t, host_of(t, rank)) - 1) + doublings(t->hosts);
}

static void find_partners(agreement *a)
{
    const topology *t = a->topology;
    const int rank = a->exchange->rank, host = host_of(t, rank), mates = ranks_on(t, host) - 1;
    const int k = a->rounds_done - mates, between_hosts = doublings(t->hosts);
    int *with = a->partners;
    if (local_rank_of(t, rank) > 0) {
        with[INWARD] = with[OUTWARD] = leader_of(t, host);
    } else if (k < 0) {
        with[INWARD] = rank_on_host(t, host, 1 + a->rounds_done), with[OUTWARD] = -1;
    } else if (k < between_hosts) {
        with[INWARD] = leader_of(t, host_after(t, host, -(1 << k)));
        with[OUTWARD] = leader_of(t, host_after(t, host, 1 << k));
    } else {
        with[INWARD] = -1, with[OUTWARD] = rank_on_host(t, host, 1 + k - between_hosts);
    }
}

static plait_status start_round(agreement *a, port *p)
{
    if (a->rounds_done == a->rounds)
        return PLAIT_OK;
    find_partners(a);
    const signature *payloads[] = {[INWARD] = &a->theirs, [OUTWARD] = &a->exchange->signature};
    plait_status status = PLAIT_OK;
    for (int way = OUTWARD; way >= INWARD && status == PLAIT_OK; way--)
        if (a->partners[way] >= 0)
            status = port_post(p, &a->round[way], way, a->partners[way], TAG_SIGNATURE,
                               payloads[way], sizeof(signature));
    return status;
}

static size_t pair_messages(int ranks)
{
    return 2 * ((size_t)ranks - 1);
}

static int partner(const exchange *x, size_t message_index)
{
    return rank_after(x, x->rank, 1 + (int)(message_index / 2));
}

static plait_status start_pairs(agreement *a, port *p)
{
    const exchange *x = a->exchange;
    const size_t count = pair_messages(x->size);
    if (a->pairs == NULL) {
        if ((a->pairs = allocate(count * (sizeof(message) + sizeof(dealings)))) == NULL)
            return PLAIT_ERR_NOMEM;
        a->terms = (dealings *)(a->pairs + count);
    }
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        a->terms[i] = dealings_with(x, partner(x, i));
        status = port_post(p, &a->pairs[i], i % 2 == 0 ? OUTWARD : INWARD, partner(x, i),
                           TAG_DEALINGS, &a->terms[i], sizeof(dealings));
    }
    return status;
}

plait_status agreement_start(agreement *a, port *p, const exchange *x, const topology *t)
{
    a->exchange = x;
    a->topology = t;
    a->rounds_done = 0;
    a->rounds = count_rounds(t, x->rank);
    a->checks_pairs = calls[x->kind].varying;
    const plait_status status = start_round(a, p);
    return status == PLAIT_OK && a->checks_pairs ? start_pairs(a, p) : status;
}

plait_status agreement_step(agreement *a, port *p, progress *made)
{
    const exchange *x = a->exchange;
    plait_status status = PLAIT_OK;
    bool done = true;
    *made = IDLE;
    while (a->rounds_done < a->rounds) {
        const bool hears = a->partners[INWARD] >= 0, tells = a->partners[OUTWARD] >= 0;
        status = port_poll(p, &a->round[hears ? INWARD : OUTWARD], hears + tells, &done);
        if (status != PLAIT_OK || !done)
            return status;
        if (hears && !signatures_match(&x->signature, &a->theirs))
            return fail_signatures(x, a->partners[INWARD], &a->theirs);
        *made = MOVED;
        a->rounds_done++;
        if ((status = start_round(a, p)) != PLAIT_OK)
            return status;
    }

    if (a->checks_pairs) {
        status = port_poll(p, a->pairs, pair_messages(x->size), &done);
        for (size_t i = 1; i < pair_messages(x->size) && done && status == PLAIT_OK; i += 2)
            status = check_dealings(x, partner(x, i), a->terms[i]);
        a->checks_pairs = !done;
    }
    if (done)
        *made = DONE;
    return status;
}

void agreement_cancel(agreement *a, int ranks)
{
    link_cancel(&a->round[OUTWARD]);
    link_cancel(&a->round[INWARD]);
    for (size_t i = 0; a->pairs != NULL && i < pair_messages(ranks); i++)
        link_cancel(&a->pairs[i]);
}

void agreement_free(agreement *a)
{
    free(a->pairs);
}
