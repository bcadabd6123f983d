/* A workload's operation, as each library spells it. Both end the process on failure. */
#ifndef BENCH_CALLS_H
#define BENCH_CALLS_H

#include <plait/comm.h>

#include "workload.h"

void call_plait(plait_comm *comm, const workload *work, int root);

/* On MPI_COMM_WORLD, for f32 only. */
void call_mpi(const workload *work, int root);

#endif
