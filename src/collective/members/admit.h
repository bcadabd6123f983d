/* Taking in newcomers.
 *
 * Members and newcomers meet like any new group, at an invitation, and a barrier then shows that
 * all have come to commit. Either can succeed on some ranks and fail on others, so the members vote
 * in the old group on whether both succeeded everywhere. If so they enter a last barrier in the new
 * one, which is how the newcomers learn of it. */
#ifndef COLLECTIVE_MEMBERS_ADMIT_H
#define COLLECTIVE_MEMBERS_ADMIT_H

#include "collective/members/errand.h"

struct plait_join {
    unsigned generation;
    plait_comm *fresh; /* NULL if it could not even be made */
    failure forming;   /* how that went on this rank */

    /* A member's. */
    plait_comm *old; /* held */
    uint64_t ballot;
    instant timeout;

    /* A newcomer's. */
    errand wish;
    instant deadline;
    pthread_t registrar;
    bool has_registrar;
    atomic_bool is_interrupted; /* the join is abandoned, or the wait for the registrar is */
};

/* Commits `e->join`, from either side, and frees it. */
plait_status join_commit(errand *e);
plait_status commit_as_newcomer(plait_join *j);

/* plait_comm_join, with errors that name `entry`. */
plait_status join_as_newcomer(const char *entry, const plait_unique_id *invitation, int rank,
                              int size, const plait_comm_options *options, plait_comm **out);

#endif
