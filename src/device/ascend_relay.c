/* Counters on an Ascend stream. Its waits cannot watch host memory, so they are ACL callbacks, run
 * by a thread that serves this one stream: while it blocks, no other stream's callbacks do.
 *
 * A stream takes only one such thread. So the application's is left free for its own use: the
 * callbacks go on a side stream, tied to it by an event. */
#include "base/list.h"
#include "base/process.h"
#include "device/ascend.h"

enum { LOOK_UP_MS = 100 }; /* how soon the thread notices a forced end */

typedef struct relay {
    list_node node;
    void *context;
    void *stream; /* where the callbacks go */
    void *tie;    /* NULL unless that is a side stream */
    pthread_t thread;
    bool has_thread, is_subscribed;
    atomic_bool is_ending;
    pthread_mutex_t queueing; /* keeps each use of `tie` whole */
    pthread_mutex_t lock;     /* guards `errands`, and holds the thread until it is subscribed */
    list errands;             /* given to ACL, and not yet run */
} relay;

typedef struct errand {
    list_node node;
    relay *relay;
    counter *counter;
    uint32_t value;
} errand;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

/* Those that ended with errands out. ACL knows threads by number, so a later one may yet run them.
 */
static pthread_mutex_t retiring = PTHREAD_MUTEX_INITIALIZER;
static list retired;

static void drop_errand(errand *e)
{
    pthread_mutex_lock(&e->relay->lock);
    list_remove(&e->node);
    pthread_mutex_unlock(&e->relay->lock);
    counter_release(e->counter);
    free(e);
}

static void set_counter(void *argument)
{
    errand *e = argument;
    counter_set(e->counter, e->value);
    drop_errand(e);
}

static void wait_for_counter(void *argument)
{
    errand *e = argument;
    while (!e->relay->is_ending &&
           !counter_wait(e->counter, e->value, clock_now() + LOOK_UP_MS * MILLISECOND))
        continue;
    drop_errand(e);
}

static void end_relay(void *argument)
{
    ((relay *)argument)->is_ending = true;
}

static void *serve(void *argument)
{
    relay *r = argument;
    pthread_mutex_lock(&r->lock);
    pthread_mutex_unlock(&r->lock);
    while (!r->is_ending) {
        int code = acl.aclrtSetCurrentContext(r->context);
        if (code == ACL_SUCCESS)
            code = acl.aclrtProcessReport(LOOK_UP_MS);
        if (code != ACL_SUCCESS && code != ACL_ERROR_RT_REPORT_TIMEOUT)
            clock_nap(MILLISECOND); /* whoever waits for the stream gets the error */
    }
    return NULL;
}

static plait_status destroy_stream(void *stream, bool force)
{
    return force ? ACL(aclrtDestroyStreamForce, stream) : ACL(aclrtDestroyStream, stream);
}

/* Takes a half-built relay too. Its stream is destroyed if `owns_stream`. */
static plait_status dismantle(relay *r, bool owns_stream, bool force)
{
    /* A last callback spares the thread its time-out. */
    if (!force && r->is_subscribed &&
        acl.aclrtLaunchCallback(end_relay, r, ACL_CALLBACK_BLOCK, r->stream) == ACL_SUCCESS)
        acl.aclrtSynchronizeStream(r->stream);
    r->is_ending = true;
    if (r->has_thread)
        pthread_join(r->thread, NULL);
    if (r->is_subscribed)
        r->is_subscribed = acl.aclrtUnSubscribeReport(r->thread, r->stream) != ACL_SUCCESS;
    const plait_status status = owns_stream ? destroy_stream(r->stream, force) : PLAIT_OK;
    if (r->tie != NULL)
        acl.aclrtDestroyEvent(r->tie);
    pthread_mutex_lock(&retiring);
    if (list_empty(&r->errands) && !r->is_subscribed)
        free(r);
    else
        list_append(&retired, &r->node);
    pthread_mutex_unlock(&retiring);
    return status;
}

static plait_status build(relay *r, const plait_stream *stream)
{
    plait_status status = PLAIT_OK;
    if (stream->is_borrowed && acl.aclrtCreateEventExWithFlag != NULL) {
        void *side;
        if ((status = ACL(aclrtCreateStream, &side)) != PLAIT_OK)
            return status;
        r->stream = side;
        if ((status = ascend_event_create(&r->tie)) != PLAIT_OK)
            return status;
    }
    pthread_mutex_lock(&r->lock);
    status = thread_start("plait-relay", serve, r, &r->thread);
    r->has_thread = status == PLAIT_OK;
    if (status == PLAIT_OK)
        status = ACL(aclrtSubscribeReport, r->thread, r->stream);
    r->is_subscribed = status == PLAIT_OK;
    r->is_ending = status != PLAIT_OK;
    pthread_mutex_unlock(&r->lock);
    return status;
}

static plait_status start_locked(plait_stream *stream)
{
    relay *r = allocate(sizeof(*r));
    if (r == NULL)
        return PLAIT_ERR_NOMEM;
    r->context = stream->device->context;
    r->stream = stream->native;
    pthread_mutex_init(&r->queueing, NULL);
    pthread_mutex_init(&r->lock, NULL);
    failure first = {0};
    failure_keep(&first, build(r, stream));
    if (first.status == PLAIT_OK)
        stream->backend_state = r;
    else
        dismantle(r, r->stream != stream->native, true);
    return failure_raise(&first);
}

plait_status relay_start(plait_stream *stream)
{
    pthread_mutex_lock(&starting);
    const plait_status status = stream->backend_state != NULL ? PLAIT_OK : start_locked(stream);
    pthread_mutex_unlock(&starting);
    return status;
}

static plait_status tie_streams(const relay *r, void *leader, void *follower)
{
    if (r->tie == NULL)
        return PLAIT_OK;
    const plait_status status = ACL(aclrtRecordEvent, r->tie, leader);
    return status == PLAIT_OK ? ACL(aclrtStreamWaitEvent, follower, r->tie) : status;
}

static plait_status send_errand(plait_stream *stream, counter *c, uint32_t value, bool waits)
{
    plait_status status = relay_start(stream);
    if (status != PLAIT_OK)
        return status;
    relay *r = stream->backend_state;
    errand *e = allocate(sizeof(*e));
    if (e == NULL)
        return PLAIT_ERR_NOMEM;
    *e = (errand){.relay = r, .counter = counter_hold(c), .value = value};
    pthread_mutex_lock(&r->lock);
    list_append(&r->errands, &e->node);
    pthread_mutex_unlock(&r->lock);

    pthread_mutex_lock(&r->queueing);
    if (!waits)
        status = tie_streams(r, stream->native, r->stream);
    if (status == PLAIT_OK)
        status = ACL(aclrtLaunchCallback, waits ? wait_for_counter : set_counter, e,
                     waits ? ACL_CALLBACK_BLOCK : ACL_CALLBACK_NO_BLOCK, r->stream);
    if (status != PLAIT_OK)
        drop_errand(e);
    else if (waits)
        status = tie_streams(r, r->stream, stream->native);
    pthread_mutex_unlock(&r->queueing);
    return status;
}

plait_status relay_counter_set(plait_stream *stream, counter *c, uint32_t value)
{
    return send_errand(stream, c, value, false);
}

plait_status relay_counter_wait(plait_stream *stream, counter *c, uint32_t value)
{
    return send_errand(stream, c, value, true);
}

plait_status relay_destroy_stream(plait_stream *stream, bool force)
{
    relay *r = stream->backend_state;
    if (r != NULL)
        return dismantle(r, !stream->is_borrowed || r->tie != NULL, force);
    return stream->is_borrowed ? PLAIT_OK : destroy_stream(stream->native, force);
}
