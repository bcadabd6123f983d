/* Decides which dead ranks are replaced. A replacement is of use only while a member of the group
 * lives to invite it. It counts as waiting, and not as a member, until an invitation is used. */
#ifndef CLI_LAUNCH_RESTARTS_H
#define CLI_LAUNCH_RESTARTS_H

#include "join_file.h"
#include "launch.h"

typedef struct restarts {
    const job_spec *job;
    join_watch watch;
    int used;
    int waiting;
    bool job_is_finishing; /* a rank has exited with 0 */
    struct {
        int count;
        bool is_waiting;
    } ranks[MAX_LOCAL_RANKS];
} restarts;

void restarts_open(restarts *r, const job_spec *job);
void restarts_close(restarts *r);

/* To be told of every rank that ends. */
void restarts_rank_ended(restarts *r, int local_rank, bool succeeded);

/* Why a rank that has just died is not to be replaced, or NULL if it is. `running` counts the
 * ranks that still run on this node, here and below. */
const char *restarts_objection(const restarts *r, int running);

/* Counts a replacement that is about to start. Returns how often the rank has then been replaced.
 */
int restarts_take(restarts *r, int local_rank);

/* Whether all that still runs is replacements that nobody will invite. */
bool restarts_are_stranded(const restarts *r, int running);

#endif
