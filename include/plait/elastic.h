/* Going on after a rank is lost, and taking in new ones.
 *
 * Each call that changes the members gives a new handle, with fresh shared state over the links
 * that are already there; the caller still destroys the old one. On failure `*out` is NULL.
 *
 * The options are those of the new communicator, and their deadline is also that of the call,
 * except that members wait for each other to make a join's call by the old one's.
 *
 * The calls can join a group (plait/group.h), so one thread can drive several ranks. There each
 * must be its communicator's only call, and `*out` is set when the group is done. */
#ifndef PLAIT_ELASTIC_H
#define PLAIT_ELASTIC_H

#include <plait/comm.h>

/* Makes running and later operations fail with PLAIT_ERR_REVOKED, here and promptly on every other
 * rank, unless an earlier error has stuck. Unlike an aborted communicator, a revoked one can still
 * be shrunk. Any thread may call it. */
PLAIT_API plait_status plait_comm_revoke(plait_comm *comm);

/* Counts are of collective calls, split included, since the old communicator was created. */
typedef struct plait_shrink_report {
    size_t size;
    uint64_t finished_by_all; /* every survivor finished this many; the same on all of them */
    uint64_t finished_here;   /* this rank's own count, which may be one higher */
} plait_shrink_report;

#define PLAIT_SHRINK_REPORT_INIT PLAIT_SIZED_(plait_shrink_report)

/* Revokes `comm`, and forms a group of those who are left, in their old order. All survivors call
 * it and get the same group and the same `finished_by_all`, whoever dies meanwhile. A rank that
 * dies too late to be left out makes the new communicator fail in turn; shrink that too.
 *
 * Ranks that are known dead, or have left, are dropped at once. Those that are only silent, or have
 * not called by the deadline, are dropped only by a majority of the rest, with a tie going to the
 * side that has the lowest rank. So a partition never yields two groups: the other side gets
 * PLAIT_ERR_TIMEOUT and may call again, or PLAIT_ERR_DROPPED once it hears. `report` may be NULL.
 */
PLAIT_API plait_status plait_comm_shrink(plait_comm *comm, const plait_comm_options *options,
                                         plait_shrink_report *report, plait_comm **out);

/* Forms a group of all but the `count` ranks in `lost`, on the caller's word: nobody votes. Only
 * the others call it, with the same ranks in any order. It does not revoke `comm`. */
PLAIT_API plait_status plait_comm_shrink_without(plait_comm *comm, const int *lost, int count,
                                                 const plait_comm_options *options,
                                                 plait_comm **out);

/* The number that `rank` had before the shrinks that led to `comm`, or -1 if there is no such rank.
 * For a communicator that no shrink made, it is `rank`. */
PLAIT_API int plait_comm_original_rank(const plait_comm *comm, int rank);

/* The size of the group before those shrinks, or -1 for a NULL handle. */
PLAIT_API int plait_comm_original_size(const plait_comm *comm);

/* An invitation is an id from plait_unique_id_create, good for one attempt, which the application
 * carries to the newcomers. At least one member passes it, and the others may pass NULL. If all
 * pass NULL, the group makes one and writes it to the file named by PLAIT_JOIN_FILE.
 *
 * All members call these on a healthy communicator, and all get the same outcome. If the join
 * fails, `comm` is as usable as it was. A rank that dies just as it succeeds makes the new
 * communicator fail. */

/* Members keep their numbers, and newcomers take those from the old size up to `size`. */
PLAIT_API plait_status plait_comm_grow(plait_comm *comm, int size,
                                       const plait_unique_id *invitation,
                                       const plait_comm_options *options, plait_comm **out);

/* Undoes shrinks: members get their original numbers back, and newcomers take the lost ones. */
PLAIT_API plait_status plait_comm_replace(plait_comm *comm, const plait_unique_id *invitation,
                                          const plait_comm_options *options, plait_comm **out);

/* A newcomer's side of both: it becomes `rank` of `size`. With a NULL invitation it watches the
 * file named by PLAIT_JOIN_FILE, and tries each invitation that appears there until its deadline.
 * In a process that plait run has restarted, plait_comm_init_env does this. */
PLAIT_API plait_status plait_comm_join(const plait_unique_id *invitation, int rank, int size,
                                       const plait_comm_options *options, plait_comm **out);

/* The same join in three steps: newcomers register, members admit them, and all commit. */
typedef struct plait_join plait_join;

/* Returns at once; the registration goes on in the background. */
PLAIT_API plait_status plait_join_register(const plait_unique_id *invitation, int rank, int size,
                                           const plait_comm_options *options, plait_join **out);

/* Waits for the newcomers. A `size` of 0 replaces, and any other grows. It fails only if there is
 * nothing to commit; whether the newcomers came is for plait_join_commit to say, so that all
 * members hear the same. `comm` takes no calls until then. */
PLAIT_API plait_status plait_join_admit(plait_comm *comm, int size,
                                        const plait_unique_id *invitation,
                                        const plait_comm_options *options, plait_join **out);

/* Frees `join`, whatever the status. */
PLAIT_API plait_status plait_join_commit(plait_join *join, plait_comm **out);

/* Frees `join` without waiting for other ranks, whose commit then fails. On a member it aborts the
 * communicator too. NULL is fine. */
PLAIT_API void plait_join_abandon(plait_join *join);

#endif
