/* The process's UCX worker, and the thread that stands in for a kernel: it starts UCX, polls it
 * while nobody else does, and wakes those who sleep on a wire. While others poll it only looks in
 * once a tick, so that they pay for no system call. */
#include "transport/ucx/internal.h"

#include <poll.h>
#include <sys/eventfd.h>

#define TICK_MS 1
#define LINGER_AT_EXIT SECOND

struct ucx ucx;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef enum posture {
    AWAKE,    /* it will look at everything before it sleeps */
    PARKED,   /* nothing is under way */
    TICKING,  /* others are polling */
    WATCHING, /* asleep on the worker's events */
} posture;

static struct minder {
    posture posture;
    bool has_chores;
    bool others_poll, had_request; /* since it last looked */
    int alarm, events;             /* descriptors */
} minder;

void ucx_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ucx_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void wake(void)
{
    if (minder.posture != AWAKE)
        eventfd_write(minder.alarm, 1);
    minder.posture = AWAKE;
}

bool ucx_progress(void)
{
    minder.others_poll = true;
    /* Left watching, the thread would be roused by each message, and find it gone. */
    if (minder.posture == WATCHING)
        wake();
    return ucx.state == UCX_RUNNING && ucp.ucp_worker_progress(ucx.worker) > 0;
}

/* Arming the worker covers only the requests that were there before. */
void ucx_request_begun(void)
{
    ucx.requests++;
    minder.had_request = true;
    if (minder.posture != TICKING)
        wake();
}

void ucx_request_ended(void *request)
{
    ucx.requests--;
    ucp.ucp_request_free(request);
}

void ucx_wrote(void)
{
    if (minder.posture == PARKED)
        wake();
}

void ucx_summon(void)
{
    minder.has_chores = true;
    wake();
}

void ucx_hand_over(void)
{
    if (minder.posture != WATCHING || minder.others_poll)
        wake();
    minder.others_poll = false;
}

/* ---- The thread ---- */

static plait_status create_worker(void)
{
    const ucp_worker_params_t terms = {UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       UCS_THREAD_MODE_SERIALIZED};
    const ucp_am_handler_param_t handler = {
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .cb = stream_receive};
    ucs_status_t status = ucp.ucp_worker_create(ucx.context, &terms, &ucx.worker);
    if (status == UCS_OK)
        status = ucp.ucp_worker_set_am_recv_handler(ucx.worker, &handler);
    if (status == UCS_OK)
        status = ucp.ucp_worker_get_efd(ucx.worker, &minder.events);
    if (status == UCS_OK)
        status = ucp.ucp_worker_get_address(ucx.worker, &ucx.address, &ucx.address_bytes);
    return ucx_check(status, "make a worker");
}

static void release_all(void)
{
    if (ucx.address != NULL)
        ucp.ucp_worker_release_address(ucx.worker, ucx.address);
    if (ucx.worker != NULL)
        ucp.ucp_worker_destroy(ucx.worker);
    crates_unregister();
    if (ucx.context != NULL)
        ucp.ucp_cleanup(ucx.context);
}

static void start(void)
{
    plait_status status = ucx_create_context(&ucx.context);
    if (status == PLAIT_OK)
        status = create_worker();
    if (status != PLAIT_OK)
        release_all();
    failure_keep(&ucx.reason, status);
    ucx.state = status == PLAIT_OK ? UCX_RUNNING : UCX_UNAVAILABLE;
    bell_ring(self.bell);
}

static posture choose_posture(void)
{
    const bool others_poll = minder.others_poll;
    const bool is_needed = minder.had_request || ucx.requests > 0 || wires_are_waiting();
    minder.others_poll = minder.had_request = false;
    if (ucx.state != UCX_RUNNING || !is_needed)
        return PARKED;
    if (others_poll)
        return TICKING;
    if (ucp.ucp_worker_progress(ucx.worker) > 0)
        return AWAKE;
    const ucs_status_t status = ucp.ucp_worker_arm(ucx.worker);
    return status == UCS_OK ? WATCHING : status == UCS_ERR_BUSY ? AWAKE : TICKING;
}

static void sleep_as(posture chosen)
{
    struct pollfd watched[] = {{minder.alarm, POLLIN, 0}, {minder.events, POLLIN, 0}};
    poll(watched, chosen == WATCHING ? 2 : 1, chosen == TICKING ? TICK_MS : -1);
    eventfd_t rings;
    if (watched[0].revents != 0)
        eventfd_read(minder.alarm, &rings);
}

static void *mind(void *unused)
{
    (void)unused;
    start();
    for (bool has_chores = true;;) {
        if (has_chores) {
            control_lock();
            wires_attend();
            control_unlock();
        }
        ucx_lock();
        if (has_chores && ucx.state == UCX_RUNNING)
            remotes_close(true);
        minder.posture = AWAKE;
        const posture chosen = minder.has_chores ? AWAKE : choose_posture();
        has_chores = minder.has_chores;
        minder.has_chores = false;
        minder.posture = has_chores ? AWAKE : chosen;
        ucx_unlock();
        if (!has_chores && chosen != AWAKE)
            sleep_as(chosen);
    }
    return NULL;
}

void ucx_begin(void)
{
    if (ucx.state != UCX_UNUSED)
        return;
    ucx.state = UCX_STARTING;
    minder.alarm = fd_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    const plait_status status = minder.alarm < 0 ? fail_errno("cannot set up the thread for UCX")
                                                 : thread_start("plait-ucx", mind, NULL, NULL);
    if (status != PLAIT_OK) {
        fd_close(minder.alarm);
        failure_keep(&ucx.reason, status);
        ucx.state = UCX_UNAVAILABLE;
    }
}

plait_status ucx_start_if_needed(void)
{
    if (!(self.card.transports & NEEDS_UCX))
        return PLAIT_OK;
    ucx_begin();
    for (waiter w = {.polite = true}; ucx.state == UCX_STARTING;)
        wait_pause(&w, self.bell);
    if (ucx.state == UCX_RUNNING)
        return PLAIT_OK;
    return fail(ucx.reason.status, "PLAIT_TRANSPORTS allows ucx and not tcp, but %s",
                ucx.reason.text);
}

/* ---- The end of the process ---- */

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

/* UCX's own destructors follow, and expect its threads to have ended. The priority puts this after
 * the farewells. It may run on a thread that holds the lock. */
__attribute__((destructor(101))) static void at_exit(void)
{
    const instant until = clock_now() + LINGER_AT_EXIT;
    const struct timespec deadline = clock_timespec(until);
    while (ucx.state == UCX_STARTING && clock_now() < until)
        nap();
    if (ucx.state != UCX_RUNNING || pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &deadline) != 0)
        return;
    while (wires_are_lingering() && clock_now() < until) {
        ucx_unlock();
        nap();
        ucx_lock();
    }

    list_each (ucx_wire, u, &ucx.wires)
        u->is_cut = true;
    remotes_close(false);
    for (const instant end = clock_now() + LINGER_AT_EXIT / 10;
         ucx.requests > 0 && clock_now() < end;)
        ucx_progress();
    failure_keep(&ucx.reason, fail(PLAIT_ERR_USAGE, "the process is exiting"));
    ucx.state = UCX_UNAVAILABLE;
    release_all();
    ucx_unlock();
}

/* UCX's thread is gone in the child, and its descriptors are still the parent's. */
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (ucx.state == UCX_UNUSED)
        return;
    minder = (struct minder){0};
    ucx.wires = (list){0};
    table_free(&ucx.wires_by_ticket);
    ucx.state = UCX_UNAVAILABLE;
    ucx.reason = (failure){PLAIT_ERR_USAGE, "UCX does not survive a fork; start this process with "
                                            "exec, or fork it before the parent uses plait"};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
