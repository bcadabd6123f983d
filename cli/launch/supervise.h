#ifndef CLI_LAUNCH_SUPERVISE_H
#define CLI_LAUNCH_SUPERVISE_H

#include "launch.h"

#include <sys/types.h>

/* The life of the supervisor, a child of `launcher`: starts the ranks, watches them, and ends
 * whatever they leave. Returns the job's exit status. */
int supervise(const job_spec *job, pid_t launcher);

#endif
