/* What an ncclComm_t points to: a plait communicator, and what NCCL's rules add to it. */
#ifndef COMPAT_NCCL_COMM_H
#define COMPAT_NCCL_COMM_H

#include "common/site.h"
#include "nccl/call.h"
#include "nccl/result.h"

#include <stdatomic.h>

typedef enum comm_stage { FORMING, READY, ADMITTING, SUSPENDED, REVOKED, FINALIZED } comm_stage;

typedef struct premul {
    struct premul *next;
    ncclRedOp_t op;
    plait_dtype type;
    factor factor;
} premul;

/* A registration. plait needs none, so it is only remembered. */
struct ncclWindow {
    ncclWindow_t next;
    void *buffer;
};

struct ncclComm {
    _Atomic comm_stage stage; /* READY is stored after what forming fills in */
    int rank, size;
    bool is_blocking;
    site site;
    struct proxy *proxy; /* NULL unless the data goes through a server */

    /* Watchdogs abort and poll from other threads, so these change under the lock. */
    pthread_mutex_t lock;
    plait_comm *core;      /* NULL until forming has begun */
    struct flight *flight; /* the latest non-blocking work */
    atomic_bool is_aborted;

    _Atomic int holders; /* the application, and each task */
    atomic_bool is_disowned;

    char name[PLAIT_MAX_NAME + 1];
    plait_comm *revived; /* all the ranks again, for splitting after a revoke */
    plait_join *join;    /* between the NewRank calls */
    bool has_invitation; /* from ncclCommGetUniqueId */
    plait_unique_id invitation;
    premul *premuls;
    unsigned premuls_made;
    ncclWindow_t windows;
};

/* A handle that is FORMING. What `config` leaves open comes from `parent`, which may be NULL. */
plait_status comm_create(const ncclConfig_t *config, ncclComm_t parent, const site *where,
                         ncclComm_t *out);

/* Those with which to make its core. They point into it. */
plait_comm_options comm_options(ncclComm_t comm);

/* Gives it a core that may still be forming, in place of any other. An earlier abort applies. */
void comm_set_core(ncclComm_t comm, plait_comm *core);

void comm_mark_formed(ncclComm_t comm);

static inline ncclComm_t comm_hold(ncclComm_t comm)
{
    if (comm != NULL)
        comm->holders++;
    return comm;
}

void comm_release(ncclComm_t comm);

/* Gives up the application's hold, unless that has been done. */
void comm_disown(ncclComm_t comm);

/* Its latest non-blocking work, held; or NULL. */
struct flight *comm_flight(ncclComm_t comm);

/* Takes over a hold on `latest`. */
void comm_set_flight(ncclComm_t comm, struct flight *latest);

/* Refuses NULL, and a communicator whose last call is still in progress. */
plait_status comm_check_idle(ncclComm_t comm);

/* Also refuses one that is not READY. */
plait_status comm_check_ready(ncclComm_t comm);

/* Cancels this rank's work, and the other ranks'. */
void comm_revoke(ncclComm_t comm);

#endif
