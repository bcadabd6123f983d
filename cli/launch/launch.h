/* The launcher: runs this node's ranks of a job, and leaves no process behind. */
#ifndef CLI_LAUNCH_LAUNCH_H
#define CLI_LAUNCH_LAUNCH_H

#include <stdbool.h>

enum { MAX_LOCAL_RANKS = 4096, DEFAULT_GRACE_S = 2 };

typedef struct job_spec {
    char **argv; /* the program and its arguments, ended by NULL */
    int local_ranks;
    int nodes;
    int node;         /* which of them this is */
    const char *root; /* "host:port", or NULL for a job private to this node */
    int max_restarts; /* of all ranks of this node together */
    bool keep_going;  /* a failure that is not replaced stops nobody */
    bool bind;
    bool label;
    double grace_s; /* from a failure to SIGTERM, and from SIGTERM to SIGKILL */
} job_spec;

#define JOB_SPEC_DEFAULTS                                                                          \
    ((job_spec){.nodes = 1, .bind = true, .label = true, .grace_s = DEFAULT_GRACE_S})

static inline int global_rank(const job_spec *job, int local_rank)
{
    return job->node * job->local_ranks + local_rank;
}

/* Returns the job's exit status once all its processes are gone. It takes over this process's
 * signals, so the caller should only exit afterwards. */
int launch(const job_spec *job);

#endif
