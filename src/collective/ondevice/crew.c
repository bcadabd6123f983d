#include "collective/ondevice/crew.h"

#include "base/log.h"
#include "collective/ondevice/staging.h"
#include "collective/workspace.h"

static bool wants_vendor(const plait_comm *comm)
{
    if (comm->is_order_chosen && comm->order != PLAIT_ORDER_ANY)
        return false;
    if (vendor_load(vendor_for(comm->device)->library) == PLAIT_OK)
        return true;
    log_info("%s will go through host memory: %s", comm->device->name, plait_last_error());
    return false;
}

void crew_prepare(crew *c, const plait_comm *comm)
{
    if (device_is_accelerator(comm->device))
        c->own = (crew_card){.device_kind = comm->device->kind,
                             .wants_vendor = wants_vendor(comm),
                             .fingerprint = derive_id(0, comm->device->id, DEVICE_ID_BYTES)};
}

static int by_fingerprint(const void *a, const void *b)
{
    const uint64_t first = ((const crew_card *)a)->fingerprint,
                   second = ((const crew_card *)b)->fingerprint;
    return (first > second) - (first < second);
}

static bool has_twins(crew_card *cards, int count)
{
    qsort(cards, count, sizeof(*cards), by_fingerprint);
    for (int i = 1; i < count; i++)
        if (cards[i].fingerprint == cards[i - 1].fingerprint)
            return true;
    return false;
}

static bool shares_processes(const plait_comm *comm, crew_card *scratch)
{
    for (int r = 0; r < comm->size; r++)
        scratch[r].fingerprint = comm->members[r].peer->card.id;
    return has_twins(scratch, comm->size);
}

plait_status crew_settle(crew *c, plait_comm *comm, crew_card *cards)
{
    c->is_known = true;
    int accelerators = 0, willing = 0;
    for (int r = 0; r < comm->size; r++) {
        accelerators += cards[r].device_kind != PLAIT_DEVICE_HOST;
        willing += cards[r].wants_vendor && cards[r].device_kind == c->own.device_kind;
    }
    c->is_mixed = accelerators > 0 && accelerators < comm->size;
    if (willing < comm->size || has_twins(cards, comm->size) ||
        (vendor_for(comm->device)->blocks_its_thread && shares_processes(comm, cards)))
        return PLAIT_OK;
    return vendor_comm_create(comm, &c->vendor);
}

static plait_status share_name(crew *c, plait_comm *comm, signature call)
{
    char *name = vendor_comm_name(c->vendor);
    c->sharing = (exchange){.signature = call,
                            .kind = CALL_BROADCAST,
                            .rank = comm->rank,
                            .size = comm->size,
                            .send = name,
                            .recv = name,
                            .unit = vendor_comm_name_bytes(c->vendor)};
    exchange_lay_out(&c->sharing);
    return exchange_start(comm, &c->sharing);
}

plait_status crew_open_vendor(crew *c, plait_comm *comm, signature call, waiter *w, progress *made)
{
    plait_status status = vendor_comm_error(c->vendor);
    if (status != PLAIT_OK)
        return status;
    if (c->is_sharing_name) {
        if ((status = exchange_step(comm, w, made)) != PLAIT_OK || *made != DONE)
            return status;
        c->is_sharing_name = false;
        vendor_comm_open(c->vendor);
        *made = MOVED;
        return PLAIT_OK;
    }
    const vendor_state state = vendor_comm_state(c->vendor);
    c->is_sharing_name = state == VENDOR_NAMED;
    *made = state == VENDOR_OPEN ? DONE : c->is_sharing_name ? MOVED : IDLE;
    return c->is_sharing_name ? share_name(c, comm, call) : PLAIT_OK;
}

void crew_free(crew *c, const plait_comm *comm, bool may_wait)
{
    if (c->vendor != NULL && comm->failed)
        vendor_comm_abort(c->vendor);
    vendor_comm_free(c->vendor, may_wait);
    staging_release(c->staging, may_wait);
}

const char *plait_comm_vendor(const plait_comm *comm)
{
    const bool has_one =
        comm != NULL && comm->stage != COMM_FORMING && comm->workspace->crew.vendor;
    return has_one ? vendor_for(comm->device)->name : NULL;
}
