#include "collective/engine.h"

#include "base/interrupt.h"
#include "collective/ondevice/crossing.h"
#include "transport/link.h"

/* Holds a host stream from when it comes to a request until that is done. */
typedef struct stream_hold {
    stream_task task;
    plait_stream *stream;
    plait_request *request;
} stream_hold;

struct plait_request {
    list_node node;
    unsigned generation;
    list operations;
    crossing *crossing; /* if accelerators' streams have a part in it */
    failure first_failure;
    atomic_bool done;    /* stored after `first_failure` */
    _Atomic int holders; /* the user, each stream, and the engine until it is done */
    _Atomic int streams_to_come;
    stream_hold holds[];
};

static struct engine {
    pthread_mutex_t driver; /* held while stepping `running` */
    list running;
    _Atomic size_t unfinished; /* there and in the inbox */
    _Atomic int takers;        /* waiting threads that stand in for the progress thread */

    pthread_mutex_t lock; /* guards the rest, so that submitting never waits for a step */
    list inbox;
    atomic_bool has_mail;
    pthread_cond_t needed;
    bool has_thread;
} engine;

static void reset(void)
{
    engine = (struct engine){.driver = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .needed = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

static progress step_all(list *operations, waiter *w, failure *first_failure)
{
    progress made = IDLE;
    list_each (operation, op, operations) {
        plait_status outcome;
        const progress by_one = operation_step(op, w, &outcome);
        if (by_one != IDLE)
            made = MOVED;
        if (by_one == DONE) {
            failure_keep(first_failure, outcome);
            list_remove(&op->node);
            free(op);
        }
    }
    return list_empty(operations) ? DONE : made;
}

static progress step_request(plait_request *request, waiter *w)
{
    const progress made = step_all(&request->operations, w, &request->first_failure);
    return request->crossing == NULL
               ? made
               : crossing_step(request->crossing, made, w, &request->first_failure);
}

void plait_request_free(plait_request *request)
{
    if (request != NULL && request->generation == process_generation && --request->holders == 0)
        free(request);
}

static void finish(plait_request *request)
{
    request->done = true;
    bell_ring(self.bell);
    plait_request_free(request);
}

static bool step_background(waiter *w)
{
    /* A thread about to sleep must have seen every deadline, so it waits for its turn. */
    if (engine.unfinished == 0 || (w->phase == WAIT_DOZING ? pthread_mutex_lock(&engine.driver)
                                                           : pthread_mutex_trylock(&engine.driver)))
        return false;
    if (engine.has_mail) {
        pthread_mutex_lock(&engine.lock);
        list_each (plait_request, request, &engine.inbox) {
            list_remove(&request->node);
            list_append(&engine.running, &request->node);
        }
        engine.has_mail = false;
        pthread_mutex_unlock(&engine.lock);
    }

    bool moved = false;
    list_each (plait_request, request, &engine.running) {
        const progress made = step_request(request, w);
        moved |= made != IDLE;
        if (made == DONE) {
            list_remove(&request->node);
            engine.unfinished--;
            finish(request);
        }
    }
    pthread_mutex_unlock(&engine.driver);
    return moved;
}

/* The rest of one turn of any wait, after the caller's own step. */
static void poll_or_pause(waiter *w, bool moved)
{
    if (links_poll(w) != IDLE || moved)
        wait_reset(w);
    else
        wait_pause(w, self.bell);
}

/* ---- Blocking calls. One that has to wait for long helps with the background meanwhile. ---- */

plait_status engine_run(operation *op)
{
    operation_issue(op);
    waiter w = {0};
    plait_status outcome;
    for (progress made; (made = operation_step(op, &w, &outcome)) != DONE;) {
        if (wait_interrupted(&w))
            plait_comm_abort(op->comm);
        poll_or_pause(&w, made != IDLE ||
                              ((w.phase != WAIT_SPINNING || !op->started) && step_background(&w)));
    }
    return outcome;
}

plait_status engine_run_all(list *operations)
{
    list_each (operation, op, operations)
        operation_issue(op);
    waiter w = {0};
    failure first;
    first.status = PLAIT_OK;
    for (progress made; (made = step_all(operations, &w, &first)) != DONE;) {
        if (wait_interrupted(&w))
            list_each (operation, op, operations)
                plait_comm_abort(op->comm);
        poll_or_pause(&w, made != IDLE || (w.phase != WAIT_SPINNING && step_background(&w)));
    }
    return failure_raise(&first);
}

/* ---- The background ---- */

static bool is_unattended(void)
{
    return engine.unfinished > 0 && engine.takers == 0;
}

static void *run_progress(void *unused)
{
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&engine.lock);
        while (!is_unattended())
            pthread_cond_wait(&engine.needed, &engine.lock);
        pthread_mutex_unlock(&engine.lock);
        for (waiter w = {.polite = true}; is_unattended();)
            poll_or_pause(&w, step_background(&w));
    }
    return NULL;
}

static void summon_progress_thread(void)
{
    if (!is_unattended())
        return;
    pthread_mutex_lock(&engine.lock);
    pthread_mutex_unlock(&engine.lock); /* it has either seen the change or is waiting by now */
    pthread_cond_signal(&engine.needed);
}

static void take_over(void)
{
    engine.takers++;
}

static void hand_back(void)
{
    engine.takers--;
    summon_progress_thread();
}

static void drive_until_done(plait_request *request, instant until)
{
    take_over();
    for (waiter w = {0}; !request->done && (until == NEVER || clock_now() < until);) {
        wait_at_most(&w, until);
        poll_or_pause(&w, step_background(&w) || request->done);
    }
    hand_back();
}

void engine_drain(plait_comm *comm)
{
    take_over();
    for (waiter w = {0}; comm_operations(comm) > 1;) {
        if (wait_interrupted(&w))
            plait_comm_abort(comm);
        poll_or_pause(&w, step_background(&w) || comm_operations(comm) == 1);
    }
    hand_back();
}

/* The first step is taken here, so that messages are posted in the order of the calls. */
static void begin(plait_request *request)
{
    waiter w = {0};
    progress made = step_request(request, &w);
    if (made != DONE && links_poll(&w) != IDLE)
        made = step_request(request, &w);
    if (made == DONE) {
        finish(request);
        return;
    }
    pthread_mutex_lock(&engine.lock);
    list_append(&engine.inbox, &request->node);
    engine.has_mail = true;
    engine.unfinished++;
    pthread_mutex_unlock(&engine.lock);
    bell_ring(self.bell);
}

static plait_status hold_stream(stream_task *task)
{
    plait_request *request = ((stream_hold *)task)->request;
    if (--request->streams_to_come == 0)
        begin(request);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): this stream is one of its holders. */
    const plait_status status = request_wait(request);
    plait_request_free(request);
    return status;
}

static plait_status ensure_progress_thread(void)
{
    pthread_mutex_lock(&engine.lock);
    const plait_status status =
        engine.has_thread ? PLAIT_OK : thread_start("plait-progress", run_progress, NULL, NULL);
    engine.has_thread = status == PLAIT_OK;
    pthread_mutex_unlock(&engine.lock);
    return status;
}

/* Notes each stream once, and returns their number. */
static int add_hold(plait_request *request, int streams, plait_stream *stream)
{
    for (int i = 0; i < streams; i++)
        if (request->holds[i].stream == stream)
            return streams;
    request->holds[streams] = (stream_hold){{.run = hold_stream}, stream, request};
    return streams + 1;
}

static bool is_on_host_stream(const operation *op)
{
    return op->stream != NULL && !device_is_accelerator(plait_stream_device(op->stream));
}

plait_status engine_launch(list *operations, plait_request **out)
{
    size_t on_streams = 0;
    list_each (operation, op, operations)
        on_streams += is_on_host_stream(op);
    /* A host stream's thread attends to its request; any other needs the progress thread. */
    plait_status status =
        on_streams == 0 && !list_empty(operations) ? ensure_progress_thread() : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    plait_request *request = allocate(sizeof(*request) + on_streams * sizeof(stream_hold));
    if (request == NULL)
        return PLAIT_ERR_NOMEM;
    crossing *on_devices = NULL;
    if ((status = crossing_create(operations, &on_devices)) != PLAIT_OK) {
        free(request);
        return status;
    }

    int streams = 0;
    list_each (operation, op, operations) {
        operation_issue(op);
        list_remove(&op->node);
        list_append(&request->operations, &op->node);
        if (is_on_host_stream(op))
            streams = add_hold(request, streams, op->stream);
    }
    request->generation = process_generation;
    request->crossing = on_devices;
    request->streams_to_come = streams;
    request->done = list_empty(&request->operations);
    request->holders = 1 + !request->done + streams;
    *out = request;

    /* Under one lock, or two groups could meet two streams in opposite orders. */
    pthread_mutex_lock(&engine.lock);
    for (int i = 0; i < streams; i++)
        stream_enqueue(request->holds[i].stream, &request->holds[i].task);
    pthread_mutex_unlock(&engine.lock);
    if (streams == 0 && !request->done) {
        begin(request);
        summon_progress_thread();
    }
    if (on_devices != NULL)
        crossing_queue(on_devices);
    return PLAIT_OK;
}

/* ---- Requests ---- */

plait_status request_wait(plait_request *request)
{
    if (!request->done)
        drive_until_done(request, NEVER);
    return failure_raise(&request->first_failure);
}

static plait_status check_request(const plait_request *request)
{
    return CHECK_HANDLE(request, "request", "request");
}

plait_status plait_request_wait(plait_request *request)
{
    const plait_status status = api_result(__func__, check_request(request));
    return status == PLAIT_OK ? request_wait(request) : status;
}

plait_status plait_request_test(plait_request *request, uint32_t wait_ms, bool *done)
{
    const plait_status status = done == NULL ? fail_null("done") : check_request(request);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    if (!request->done && wait_ms > 0) {
        drive_until_done(request, deadline_in(wait_ms));
    } else if (!request->done) {
        waiter w = {0};
        step_background(&w);
        links_poll(&w);
    }
    *done = request->done;
    return *done ? failure_raise(&request->first_failure) : PLAIT_OK;
}
