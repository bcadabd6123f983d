/* Host streams: a queue and a thread each. */
#include "device/stream.h"

#include "base/process.h"
#include "base/wait.h"

struct plait_stream {
    unsigned generation;
    pthread_t thread;
    pthread_mutex_t lock; /* guards `tasks` and `first_failure` */
    list tasks;
    failure first_failure;
    _Atomic uint64_t queued, finished;
    atomic_bool closing;
    bell work, rest; /* rung when the two counts grow */
};

static void *run_stream(void *argument)
{
    plait_stream *stream = argument;
    waiter w = {.polite = true};
    while (!stream->closing) {
        if (stream->finished == stream->queued) {
            wait_pause(&w, &stream->work);
            continue;
        }
        pthread_mutex_lock(&stream->lock);
        stream_task *task = (stream_task *)stream->tasks.first;
        list_remove(&task->node);
        pthread_mutex_unlock(&stream->lock);

        const plait_status status = task->run(task);

        pthread_mutex_lock(&stream->lock);
        failure_keep(&stream->first_failure, status);
        pthread_mutex_unlock(&stream->lock);
        stream->finished++;
        bell_ring(&stream->rest);
        wait_reset(&w);
    }
    return NULL;
}

plait_status stream_check(const plait_stream *stream)
{
    if (stream == NULL)
        return fail_null("stream");
    return stream->generation == process_generation ? PLAIT_OK : fail_inherited("stream");
}

void stream_enqueue(plait_stream *stream, stream_task *task)
{
    pthread_mutex_lock(&stream->lock);
    list_append(&stream->tasks, &task->node);
    stream->queued++;
    pthread_mutex_unlock(&stream->lock);
    bell_ring(&stream->work);
}

static bool drain(plait_stream *stream, instant until)
{
    const uint64_t goal = stream->queued;
    waiter w = {.polite = true};
    while (stream->finished < goal) {
        if (until != NEVER && clock_now() >= until)
            return false;
        wait_at_most(&w, until);
        wait_pause(&w, &stream->rest);
    }
    return true;
}

static plait_status synchronize(plait_stream *stream)
{
    drain(stream, NEVER);
    pthread_mutex_lock(&stream->lock);
    const plait_status status = failure_raise(&stream->first_failure);
    stream->first_failure.status = PLAIT_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static plait_status create(const plait_device *device, plait_stream **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    if (device != NULL)
        return fail(PLAIT_ERR_ARG, "`device` is not a device; pass NULL for the host");
    plait_stream *stream = allocate(sizeof(*stream));
    if (stream == NULL)
        return PLAIT_ERR_NOMEM;
    stream->generation = process_generation;
    pthread_mutex_init(&stream->lock, NULL);

    const plait_status status = thread_start("plait-stream", run_stream, stream, &stream->thread);
    if (status == PLAIT_OK)
        *out = stream;
    else
        free(stream);
    return status;
}

plait_status plait_stream_create(plait_device *device, plait_stream **out)
{
    return api_result(__func__, create(device, out));
}

plait_status plait_stream_destroy(plait_stream *stream)
{
    if (stream == NULL)
        return PLAIT_OK;
    plait_status status = stream_check(stream);
    if (status == PLAIT_OK) {
        status = synchronize(stream);
        stream->closing = true;
        bell_ring(&stream->work);
        pthread_join(stream->thread, NULL);
        pthread_mutex_destroy(&stream->lock);
        free(stream);
    }
    return api_result(__func__, status);
}

typedef struct user_call {
    stream_task task;
    void (*function)(void *);
    void *argument;
} user_call;

static plait_status run_user_call(stream_task *task)
{
    user_call *call = (user_call *)task;
    call->function(call->argument);
    free(call);
    return PLAIT_OK;
}

plait_status plait_stream_call(plait_stream *stream, void (*function)(void *), void *argument)
{
    const plait_status status = function == NULL ? fail_null("function") : stream_check(stream);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    user_call *call = allocate(sizeof(*call));
    if (call == NULL)
        return api_result(__func__, PLAIT_ERR_NOMEM);
    *call = (user_call){{.run = run_user_call}, function, argument};
    stream_enqueue(stream, &call->task);
    return PLAIT_OK;
}

plait_status plait_stream_synchronize(plait_stream *stream)
{
    const plait_status status = stream_check(stream);
    return api_result(__func__, status == PLAIT_OK ? synchronize(stream) : status);
}

plait_status plait_stream_test(plait_stream *stream, uint32_t wait_ms, bool *done)
{
    const plait_status status = done == NULL ? fail_null("done") : stream_check(stream);
    if (status == PLAIT_OK)
        *done = drain(stream, clock_now() + wait_ms * MILLISECOND);
    return api_result(__func__, status);
}
