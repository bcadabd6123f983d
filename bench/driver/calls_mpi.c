#include <mpi.h>

#include "calls.h"

static void round_trip(const workload *work)
{
    const int peer = work->rank ^ 1, count = (int)work->send_count;
    if (work->rank < peer)
        MPI_Send(work->send, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(work->recv, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (work->rank > peer)
        MPI_Send(work->send, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
}

/* MPI's default error handler ends the job, so there is no status to test. */
void call_mpi(const workload *work, int root)
{
    const void *send = work->placement == IN_PLACE ? MPI_IN_PLACE : work->send;
    void *recv = work->recv;
    const int count = (int)work->send_count, block = (int)work->block;
    const int *counts = work->int_counts, *offsets = work->int_offsets;
    MPI_Datatype type = MPI_FLOAT;
    MPI_Comm world = MPI_COMM_WORLD;

    switch (work->operation) {
    case ALL_REDUCE:
        MPI_Allreduce(send, recv, count, type, MPI_SUM, world);
        break;
    case REDUCE:
        MPI_Reduce(send, recv, count, type, MPI_SUM, root, world);
        break;
    case BROADCAST:
        MPI_Bcast(recv, count, type, root, world);
        break;
    case ALL_GATHER:
        MPI_Allgather(send, block, type, recv, block, type, world);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(send, recv, block, type, MPI_SUM, world);
        break;
    case ALL_TO_ALL:
        MPI_Alltoall(send, block, type, recv, block, type, world);
        break;
    case ALL_GATHER_V:
        MPI_Allgatherv(send, count, type, recv, counts, offsets, type, world);
        break;
    case REDUCE_SCATTER_V:
        MPI_Reduce_scatter(send, recv, counts, type, MPI_SUM, world);
        break;
    case ALL_TO_ALL_V:
        MPI_Alltoallv(send, counts, offsets, type, recv, counts, offsets, type, world);
        break;
    case GATHER:
        MPI_Gather(send, block, type, recv, block, type, root, world);
        break;
    case SCATTER:
        MPI_Scatter(send, block, type, recv, block, type, root, world);
        break;
    case BARRIER:
        MPI_Barrier(world);
        break;
    case SEND_RECV:
        round_trip(work);
        break;
    }
}
