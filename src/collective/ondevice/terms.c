#include "collective/ondevice/terms.h"

#include "collective/workspace.h"

size_t longest_block(const exchange *x)
{
    if (!calls[x->kind].varying)
        return x->unit;
    size_t longest = 0;
    for (int r = 0; r < x->size; r++) {
        const dealings with = dealings_with(x, r);
        longest = max_size(longest, max_size(with.gives, with.takes));
    }
    return longest;
}

plait_status terms_start(plait_comm *comm, const exchange *call, terms *room, exchange *carrier)
{
    const size_t longest = longest_block(call);
    for (int r = 0; r < call->size; r++)
        room[r] = (terms){dealings_with(call, r), longest};
    *carrier = (exchange){.signature = call->signature,
                          .kind = CALL_ALL_TO_ALL,
                          .rank = call->rank,
                          .size = call->size,
                          .send = (const char *)room,
                          .recv = (char *)(room + call->size),
                          .unit = sizeof(terms)};
    exchange_lay_out(carrier);
    return exchange_start(comm, carrier);
}

plait_status terms_check(const exchange *call, const terms *room, size_t *longest)
{
    const terms *theirs = room + call->size;
    plait_status status = PLAIT_OK;
    *longest = 0;
    for (int r = 0; r < call->size && status == PLAIT_OK; r++) {
        status = check_dealings(call, r, theirs[r].dealings);
        *longest = max_size(*longest, theirs[r].longest);
    }
    return status;
}
