/* The variables through which ranks learn of their job: all that launcher and library share.
 * The setters change this process's environment, and return false with errno set. */
#ifndef CLI_LAUNCH_ENVIRONMENT_H
#define CLI_LAUNCH_ENVIRONMENT_H

#include "launch.h"

/* Whether the variable is set and not empty. */
bool environment_has(const char *name);

bool environment_set_job(const job_spec *job);
bool environment_set_rank(const job_spec *job, int local_rank, int times_replaced);

#endif
