#include "restarts.h"

#include <unistd.h>

void restarts_open(restarts *r, const job_spec *job)
{
    r->job = job;
    r->watch = job->max_restarts > 0 ? join_file_watch() : (join_watch){.fd = -1};
}

void restarts_close(restarts *r)
{
    if (r->watch.fd >= 0)
        close(r->watch.fd);
}

static void stop_waiting(restarts *r, int local_rank)
{
    r->waiting -= r->ranks[local_rank].is_waiting;
    r->ranks[local_rank].is_waiting = false;
}

void restarts_rank_ended(restarts *r, int local_rank, bool succeeded)
{
    r->job_is_finishing |= succeeded;
    stop_waiting(r, local_rank);
    /* Who used it is unknown. Taking all for members errs on the side of letting them run. */
    if (r->job->max_restarts > 0 && join_file_was_used(&r->watch))
        for (int i = 0; i < r->job->local_ranks; i++)
            stop_waiting(r, i);
}

/* The only rank of a job starts afresh, with no invitation. */
static bool needs_invitation(const job_spec *job)
{
    return job->nodes * job->local_ranks > 1;
}

const char *restarts_objection(const restarts *r, int running)
{
    if (r->used == r->job->max_restarts)
        return "--max-restarts is used up";
    if (r->job_is_finishing)
        return "another rank has finished";
    if (needs_invitation(r->job) && r->job->nodes == 1 && running == r->waiting)
        return "no member of the group is left to invite it";
    return NULL;
}

int restarts_take(restarts *r, int local_rank)
{
    r->used++;
    r->ranks[local_rank].is_waiting = needs_invitation(r->job);
    r->waiting += r->ranks[local_rank].is_waiting;
    return ++r->ranks[local_rank].count;
}

bool restarts_are_stranded(const restarts *r, int running)
{
    return r->job_is_finishing && running > 0 && running == r->waiting;
}
