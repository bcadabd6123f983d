#include "nccl/comm.h"

#include "nccl/flight.h"
#include "proxy/proxy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAS_FIELD(config, field)                                                                   \
    ((config)->size >= offsetof(ncclConfig_t, field) + sizeof((config)->field))

static plait_status configure(ncclComm_t comm, const ncclConfig_t *config)
{
    if (!HAS_FIELD(config, version) || config->magic != NCCL_CONFIG_MAGIC)
        return fail(PLAIT_ERR_ARG, "the config is not set up; start from NCCL_CONFIG_INITIALIZER");
    if (HAS_FIELD(config, blocking) && config->blocking != NCCL_CONFIG_UNDEF_INT) {
        if (config->blocking != 0 && config->blocking != 1)
            return fail(PLAIT_ERR_ARG, "config.blocking is %d; give 0 or 1", config->blocking);
        comm->is_blocking = config->blocking;
    }
    if (HAS_FIELD(config, commName) && config->commName != NULL)
        snprintf(comm->name, sizeof(comm->name), "%s", config->commName);
    return PLAIT_OK;
}

static plait_status override_blocking(ncclComm_t comm)
{
    const char *text = variable("NCCL_COMM_BLOCKING");
    if (text == NULL)
        return PLAIT_OK;
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
        return fail(PLAIT_ERR_ARG, "NCCL_COMM_BLOCKING is '%s'; set it to 0 or 1", text);
    comm->is_blocking = *text == '1';
    return PLAIT_OK;
}

plait_status comm_create(const ncclConfig_t *config, ncclComm_t parent, const site *where,
                         ncclComm_t *out)
{
    ncclComm_t comm = calloc(1, sizeof(*comm));
    if (comm == NULL)
        return fail_nomem();
    pthread_mutex_init(&comm->lock, NULL);
    comm->holders = 1;
    comm->site = *where;
    comm->is_blocking = parent == NULL || parent->is_blocking;
    plait_status status = config != NULL ? configure(comm, config) : PLAIT_OK;
    if (status == PLAIT_OK)
        status = override_blocking(comm);
    if (status == PLAIT_OK && (parent != NULL ? parent->proxy != NULL : setting("PLAIT_PROXY", 0)))
        status = proxy_create(where, &comm->proxy);
    if (status == PLAIT_OK)
        *out = comm;
    else
        comm_release(comm);
    return status;
}

plait_comm_options comm_options(ncclComm_t comm)
{
    /* Behind a proxy only the server may use the vendor's library. */
    return site_options(comm->proxy == NULL ? &comm->site : NULL, comm->name);
}

void comm_set_core(ncclComm_t comm, plait_comm *core)
{
    pthread_mutex_lock(&comm->lock);
    plait_comm *old = comm->core;
    comm->core = core;
    if (comm->is_aborted)
        plait_comm_abort(core);
    pthread_mutex_unlock(&comm->lock);
    if (comm->proxy != NULL)
        proxy_set_members(comm->proxy, core);
    plait_comm_destroy(old);
}

void comm_mark_formed(ncclComm_t comm)
{
    comm->rank = plait_comm_rank(comm->core);
    comm->size = plait_comm_size(comm->core);
    comm->stage = READY;
}

void comm_release(ncclComm_t comm)
{
    if (comm == NULL || --comm->holders > 0)
        return;
    plait_join_abandon(comm->join);
    proxy_free(comm->proxy);
    plait_comm_destroy(comm->revived);
    plait_comm_destroy(comm->core);
    flight_release(comm->flight);
    for (premul *next; comm->premuls != NULL; comm->premuls = next) {
        next = comm->premuls->next;
        free(comm->premuls);
    }
    for (ncclWindow_t next; comm->windows != NULL; comm->windows = next) {
        next = comm->windows->next;
        free(comm->windows);
    }
    pthread_mutex_destroy(&comm->lock);
    free(comm);
}

void comm_disown(ncclComm_t comm)
{
    if (!atomic_exchange(&comm->is_disowned, true))
        comm_release(comm);
}

flight *comm_flight(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    flight *latest = flight_hold(comm->flight);
    pthread_mutex_unlock(&comm->lock);
    return latest;
}

void comm_set_flight(ncclComm_t comm, flight *latest)
{
    pthread_mutex_lock(&comm->lock);
    flight *old = comm->flight;
    comm->flight = latest;
    pthread_mutex_unlock(&comm->lock);
    flight_release(old);
}

plait_status comm_check_idle(ncclComm_t comm)
{
    if (comm == NULL)
        return fail_null("comm");
    flight *latest = comm->is_blocking && comm->stage != FORMING ? NULL : comm_flight(comm);
    const bool is_idle = flight_has_landed(latest);
    flight_release(latest);
    return is_idle ? PLAIT_OK
                   : fail(PLAIT_ERR_ARG, "the communicator's last call is still in progress; poll "
                                         "ncclCommGetAsyncError until it is not");
}

plait_status comm_check_ready(ncclComm_t comm)
{
    static const char *const objections[] = {
        [FORMING] = "has not formed; first finish the call or group that creates it",
        [ADMITTING] = "is taking in a new rank; call ncclCommSetupNewRank first",
        [SUSPENDED] = "is suspended; call ncclCommResume first",
        [REVOKED] = "has been revoked; split it, shrink it or destroy it",
        [FINALIZED] = "has been finalized; destroy it",
    };
    const plait_status status = comm_check_idle(comm);
    if (status != PLAIT_OK)
        return status;
    const comm_stage stage = comm->stage;
    return stage == READY ? PLAIT_OK
                          : fail(PLAIT_ERR_USAGE, "the communicator %s", objections[stage]);
}

void comm_revoke(ncclComm_t comm)
{
    comm->stage = REVOKED;
    site_expect_cancellation(&comm->site);
    plait_comm_revoke(comm->core);
    proxy_quiesce(comm->proxy);
}

__attribute__((constructor)) static void at_load(void)
{
    adopt_interface_choice("NCCL_SOCKET_IFNAME");
}
