#include <plait/collective.h>

#include "calls.h"
#include "common.h"

static void round_trip(plait_comm *comm, const workload *work)
{
    const int peer = work->rank ^ 1;
    if (work->rank < peer)
        must(plait_send(comm, work->send, work->send_count, work->type, peer, 0, NULL));
    must(plait_recv(comm, work->recv, work->recv_count, work->type, peer, 0, NULL, NULL));
    if (work->rank > peer)
        must(plait_send(comm, work->send, work->send_count, work->type, peer, 0, NULL));
}

void call_plait(plait_comm *comm, const workload *work, int root)
{
    const void *send = work->send;
    void *recv = work->recv;
    const size_t count = work->send_count, block = work->block;
    const size_t *counts = work->counts, *offsets = work->offsets;
    const plait_dtype type = work->type;

    switch (work->operation) {
    case ALL_REDUCE:
        must(plait_all_reduce(comm, send, recv, count, type, PLAIT_SUM, NULL));
        break;
    case REDUCE:
        must(plait_reduce(comm, send, recv, count, type, PLAIT_SUM, root, NULL));
        break;
    case BROADCAST:
        must(plait_broadcast(comm, send, recv, count, type, root, NULL));
        break;
    case ALL_GATHER:
        must(plait_all_gather(comm, send, recv, block, type, NULL));
        break;
    case REDUCE_SCATTER:
        must(plait_reduce_scatter(comm, send, recv, block, type, PLAIT_SUM, NULL));
        break;
    case ALL_TO_ALL:
        must(plait_all_to_all(comm, send, recv, block, type, NULL));
        break;
    case ALL_GATHER_V:
        must(plait_all_gather_v(comm, send, recv, counts, offsets, type, NULL));
        break;
    case REDUCE_SCATTER_V:
        must(plait_reduce_scatter_v(comm, send, recv, counts, offsets, type, PLAIT_SUM, NULL));
        break;
    case ALL_TO_ALL_V:
        must(plait_all_to_all_v(comm, send, counts, offsets, recv, counts, offsets, type, NULL));
        break;
    case GATHER:
        must(plait_gather(comm, send, recv, block, type, root, NULL));
        break;
    case SCATTER:
        must(plait_scatter(comm, send, recv, block, type, root, NULL));
        break;
    case BARRIER:
        must(plait_barrier(comm, NULL));
        break;
    case SEND_RECV:
        round_trip(comm, work);
        break;
    }
}
