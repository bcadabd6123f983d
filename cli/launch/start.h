/* Starting one rank: its streams, environment, limits and cores. */
#ifndef CLI_LAUNCH_START_H
#define CLI_LAUNCH_START_H

#include "launch.h"
#include "output.h"

#include <sys/types.h>

enum { STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127 };

typedef struct starter starter;

/* Prepares what all ranks share. Returns NULL after saying what went wrong. */
starter *starter_create(const job_spec *job);
void starter_destroy(starter *start);

/* Returns the rank's process without waiting for its exec, or -1 with errno set. The rank dies
 * with the calling thread. */
pid_t start_rank(starter *start, output *out, int local_rank, int times_replaced);

/* For a rank that has ended: the errno that kept its program from running, or 0. */
int start_error(const starter *start, int local_rank);

#endif
