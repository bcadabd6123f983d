#include "collective/ondevice/vendor_comm.h"

#include "base/process.h"
#include "comm/comm.h"

#define WATCH_EVERY (5 * MILLISECOND)
#define LAUNCHER_GRACE SECOND
#define ABORT_PATIENCE (5 * SECOND)

typedef enum wish { WISH_OPEN, WISH_CLOSE, WISH_ABORT } wish;

struct vendor_comm {
    const vendor *vendor;
    plait_device *device;
    int rank, size;
    char buffer_name[PLAIT_MAX_NAME + 1];

    pthread_t keeper;
    _Atomic int holders; /* the keeper and the communicator */
    _Atomic wish wish;   /* it only rises */
    _Atomic int watched, launchers;
    bell changed;            /* rung for those three, and for a name that has been shared */
    pthread_mutex_t polling; /* keeps launchers out: a handle is for one thread at a time */

    void *handles[VENDOR_CHANNELS];
    _Atomic vendor_state state; /* stored after the name and the handles */
    atomic_bool has_failed;     /* stored after `error` */
    failure error;
    char name[];
};

static void let_go(vendor_comm *v)
{
    if (--v->holders == 0)
        free(v);
}

static void announce(vendor_comm *v, vendor_state state)
{
    v->state = state;
    bell_ring(self.bell);
}

static void make_wish(vendor_comm *v, wish next)
{
    for (wish now = v->wish; now < next && !atomic_compare_exchange_weak(&v->wish, &now, next);)
        continue;
    bell_ring(&v->changed);
}

/* ---- The keeper ---- */

static plait_status agree_on_name(vendor_comm *v)
{
    const plait_status status = v->rank == 0 ? v->vendor->make_id(v->name) : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    announce(v, VENDOR_NAMED);
    for (waiter w = {.polite = true}; v->state == VENDOR_NAMED && v->wish == WISH_OPEN;)
        wait_pause(&w, &v->changed);
    return PLAIT_OK;
}

static plait_status open_channel(vendor_comm *v, size_t channel)
{
    plait_status status =
        v->vendor->open(v->name, v->rank, v->size, v->buffer_name, &v->handles[channel]);
    bool busy = true;
    for (waiter w = {.polite = true}; status == PLAIT_OK && v->wish == WISH_OPEN;) {
        if ((status = v->vendor->poll(v->handles[channel], &busy)) != PLAIT_OK || !busy)
            break;
        wait_poll_soon(&w);
        wait_pause(&w, &v->changed);
    }
    if (busy)
        make_wish(v, WISH_ABORT);
    return status;
}

static plait_status keep_watch(vendor_comm *v)
{
    plait_status status = PLAIT_OK;
    for (waiter w = {.polite = true}; status == PLAIT_OK && v->wish == WISH_OPEN;) {
        if (v->watched == 0) {
            wait_pause(&w, &v->changed);
            continue;
        }
        /* Off the bell, so that a series of calls need not wake it for each. */
        clock_nap(WATCH_EVERY);
        bool busy;
        pthread_mutex_lock(&v->polling);
        for (size_t i = 0; i < VENDOR_CHANNELS && status == PLAIT_OK && v->launchers == 0; i++)
            status = v->vendor->poll(v->handles[i], &busy);
        pthread_mutex_unlock(&v->polling);
    }
    return status;
}

static plait_status serve(vendor_comm *v)
{
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < VENDOR_CHANNELS && status == PLAIT_OK && v->wish == WISH_OPEN; i++)
        if ((status = agree_on_name(v)) == PLAIT_OK && v->wish == WISH_OPEN)
            status = open_channel(v, i);
    if (status != PLAIT_OK || v->wish != WISH_OPEN)
        return status;
    announce(v, VENDOR_OPEN);
    return keep_watch(v);
}

/* A launcher may be stuck behind the very work that an abort is to end. */
static void await_launchers(vendor_comm *v)
{
    const instant until = v->vendor->blocks_its_thread ? NEVER : clock_now() + LAUNCHER_GRACE;
    for (waiter w = {.polite = true}; v->launchers > 0 && clock_now() < until;) {
        wait_at_most(&w, until);
        wait_pause(&w, &v->changed);
    }
}

static void *run_keeper(void *argument)
{
    vendor_comm *v = argument;
    device_scope scope = {0};
    plait_status status = device_enter(v->device, &scope);
    if (status == PLAIT_OK)
        status = serve(v);
    if (status != PLAIT_OK) {
        failure_keep(&v->error, status);
        v->has_failed = true;
        bell_ring(self.bell);
    }
    /* Aborted work looks finished to its stream, so the error must have stuck before that. */
    for (waiter w = {.polite = true}; v->wish < WISH_CLOSE;)
        wait_pause(&w, &v->changed);

    await_launchers(v);
    for (size_t i = 0; i < VENDOR_CHANNELS; i++)
        if (v->handles[i] != NULL)
            v->vendor->close(v->handles[i], v->wish == WISH_ABORT || v->has_failed);
    device_leave(&scope);
    announce(v, VENDOR_CLOSED);
    let_go(v);
    return NULL;
}

/* ---- Everybody else ---- */

plait_status vendor_comm_create(const plait_comm *comm, vendor_comm **out)
{
    const vendor *its = vendor_for(comm->device);
    vendor_comm *v = allocate(sizeof(*v) + its->id_bytes);
    if (v == NULL)
        return PLAIT_ERR_NOMEM;
    v->vendor = its;
    v->device = comm->device;
    v->rank = comm->rank, v->size = comm->size;
    memcpy(v->buffer_name, comm->buffer_name, sizeof(v->buffer_name));
    pthread_mutex_init(&v->polling, NULL);
    v->holders = 2;
    const plait_status status = thread_start("plait-vendor", run_keeper, v, &v->keeper);
    if (status == PLAIT_OK)
        *out = v;
    else
        free(v);
    return status;
}

char *vendor_comm_name(vendor_comm *v)
{
    return v->name;
}

size_t vendor_comm_name_bytes(const vendor_comm *v)
{
    return v->vendor->id_bytes;
}

void vendor_comm_open(vendor_comm *v)
{
    vendor_state named = VENDOR_NAMED; /* unless it has been closed meanwhile */
    atomic_compare_exchange_strong(&v->state, &named, VENDOR_OPENING);
    bell_ring(&v->changed);
}

vendor_state vendor_comm_state(const vendor_comm *v)
{
    return v->state;
}

plait_status vendor_comm_error(const vendor_comm *v)
{
    if (!v->has_failed)
        return PLAIT_OK;
    return fail(v->error.status, "%s; PLAIT_ORDER=stable does without %s", v->error.text,
                v->vendor->library->title);
}

void vendor_comm_watch(vendor_comm *v, int change)
{
    v->watched += change;
    if (change > 0)
        bell_ring(&v->changed);
}

void vendor_comm_abort(vendor_comm *v)
{
    make_wish(v, WISH_ABORT);
}

bool vendor_comm_is_aborted(const vendor_comm *v)
{
    return v->wish == WISH_ABORT;
}

void vendor_comm_free(vendor_comm *v, bool may_wait)
{
    if (v == NULL)
        return;
    make_wish(v, WISH_CLOSE);
    thread_see_off(v->keeper, may_wait);
    let_go(v);
}

void *vendor_comm_enter(vendor_comm *v, vendor_channel channel)
{
    pthread_mutex_lock(&v->polling);
    /* Sequentially consistent: either the keeper sees us, or we see its wish. */
    v->launchers++;
    pthread_mutex_unlock(&v->polling);
    if (v->wish == WISH_OPEN)
        return v->handles[channel];
    vendor_comm_leave(v);
    return NULL;
}

void vendor_comm_leave(vendor_comm *v)
{
    if (--v->launchers == 0 && v->wish != WISH_OPEN)
        bell_ring(&v->changed);
}

plait_status vendor_comm_await_launch(vendor_comm *v, vendor_channel channel)
{
    waiter w = {0};
    for (void *handle; (handle = vendor_comm_enter(v, channel)) != NULL;) {
        bool busy = false;
        const plait_status status = v->vendor->poll(handle, &busy);
        vendor_comm_leave(v);
        if (status != PLAIT_OK || !busy)
            return status;
        wait_poll_soon(&w);
        wait_pause(&w, self.bell);
    }
    const instant until = clock_now() + ABORT_PATIENCE;
    while (v->state != VENDOR_CLOSED && clock_now() < until) {
        wait_at_most(&w, until);
        wait_pause(&w, self.bell);
    }
    return PLAIT_OK; /* whatever led to the abort is the call's error */
}
