/* A change of members is a series of collectives and votes, which reads best as blocking code. To
 * join a group, where one thread may be driving several ranks, it gets a thread of its own. */
#ifndef COLLECTIVE_MEMBERS_ERRAND_H
#define COLLECTIVE_MEMBERS_ERRAND_H

#include "comm/comm.h"

#include <plait/elastic.h>

/* A copy of the caller's options, which may be gone by the time they are used. */
typedef struct kept_options {
    plait_comm_options options;
    char name[PLAIT_MAX_NAME + 1], buffer_name[PLAIT_MAX_NAME + 1];
} kept_options;

kept_options options_keep(const plait_comm_options *checked);
const plait_comm_options *options_of(kept_options *kept);

/* The arguments of any such call; each uses some. */
typedef struct errand {
    const char *entry;
    plait_status (*run)(struct errand *);
    plait_comm *comm; /* held while it runs; may be NULL */
    kept_options options;
    int rank, size;
    int *ranks; /* freed afterwards */
    bool has_invitation, wrote_file;
    plait_unique_id invitation;
    plait_shrink_report *report;
    plait_join *join, **join_out;
    plait_comm **out;
} errand;

/* Runs it now, or adds it to this thread's group. Errors name the entry. */
plait_status errand_submit(errand *e);

#endif
