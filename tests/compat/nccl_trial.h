/* Trials through NCCL's calls. */
#ifndef TESTS_COMPAT_NCCL_TRIAL_H
#define TESTS_COMPAT_NCCL_TRIAL_H

#include "trial.h"
#include "vendor.h"

#include <pthread.h>

#define NCCL(call) GIVES(call, ncclSuccess, "")

/* ncclGetLastError must contain `words`. */
#define GIVES(call, result, words) check_nccl(__FILE__, __LINE__, #call, call, result, words)

void check_nccl(const char *file, int line, const char *call, ncclResult_t got,
                ncclResult_t expected, const char *words);

extern const memory nccl_memory;

/* An id that rank `maker` of the job makes for all; `name` tells it from others. */
ncclUniqueId shared_id(const char *name, int maker);

/* All the job's ranks. */
ncclComm_t join_job(void);

/* Polls a non-blocking communicator until the call that returned `result` is over. */
ncclResult_t settle(ncclComm_t comm, ncclResult_t result);

/* Starts a watchdog, which aborts `comm` once the main thread sleeps in its next call. */
pthread_t abort_soon(ncclComm_t comm);

ncclResult_t trial_call(trial *t, ncclComm_t comm, cudaStream_t stream);

/* On host memory of either kind, which each rank chooses for itself. */
void run_trials(ncclComm_t comm, uint64_t first_seed, int count, size_t most_bytes);

/* An all-reduce on ncclMemAlloc memory that the proxy cuts up, since it is in place on most ranks.
 */
void run_long_trial_in_place(ncclComm_t comm, uint64_t seed);

/* Like run_trials, with this thread driving every rank. */
void run_trials_of_all(const ncclComm_t *comms, int size, int count);

#endif
