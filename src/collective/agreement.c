#include "collective/agreement.h"

static plait_status start_round(agreement *a, port *p)
{
    const exchange *x = a->exchange;
    if (a->distance >= x->size)
        return PLAIT_OK;
    const plait_status status =
        port_post(p, &a->round[OUTWARD], OUTWARD, rank_after(x, x->rank, a->distance),
                  TAG_SIGNATURE, &x->signature, sizeof(signature));
    if (status != PLAIT_OK)
        return status;
    return port_post(p, &a->round[INWARD], INWARD, rank_after(x, x->rank, -a->distance),
                     TAG_SIGNATURE, &a->theirs, sizeof(signature));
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

plait_status agreement_start(agreement *a, port *p, const exchange *x)
{
    a->exchange = x;
    a->distance = 1;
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
    while (a->distance < x->size) {
        status = port_poll(p, a->round, COUNT_OF(a->round), &done);
        if (status != PLAIT_OK || !done)
            return status;
        if (!signatures_match(&x->signature, &a->theirs))
            return fail_signatures(x, rank_after(x, x->rank, -a->distance), &a->theirs);
        *made = MOVED;
        a->distance *= 2;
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
