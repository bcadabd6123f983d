/* What a host stream can be given to do. Each is a task for its thread. */
#include "device/host.h"

#include <string.h>

typedef struct copy_task {
    stream_task task;
    size_t count;
    plait_copy copies[];
} copy_task;

static void copy_now(const plait_copy *copies, size_t count)
{
    for (const plait_copy *c = copies; c < copies + count; c++)
        memmove(c->to, c->from, c->bytes);
}

static plait_status run_copies(stream_task *task)
{
    const copy_task *job = (copy_task *)task;
    if (!task->abandoned)
        copy_now(job->copies, job->count);
    free(task);
    return PLAIT_OK;
}

/* NOLINTBEGIN(readability-non-const-parameter): the type is the back ends'. */
plait_status host_copy(plait_device *device, const plait_copy *copies, size_t count,
                       plait_copy_kind kind, plait_stream *stream, size_t *failed)
/* NOLINTEND(readability-non-const-parameter) */
{
    (void)device, (void)kind, (void)failed;
    if (stream == NULL) {
        copy_now(copies, count);
        return PLAIT_OK;
    }
    const plait_status status = stream_check(stream);
    if (status != PLAIT_OK)
        return status;
    copy_task *job = allocate(sizeof(*job) + count * sizeof(*copies));
    if (job == NULL)
        return PLAIT_ERR_NOMEM;
    job->task.run = run_copies;
    job->count = count;
    memcpy(job->copies, copies, count * sizeof(*copies));
    stream_enqueue(stream, &job->task);
    return PLAIT_OK;
}

typedef struct fill_task {
    stream_task task;
    void *memory;
    uint8_t value;
    size_t bytes;
} fill_task;

static plait_status run_fill(stream_task *task)
{
    const fill_task *job = (fill_task *)task;
    memset(job->memory, job->value, job->bytes);
    free(task);
    return PLAIT_OK;
}

plait_status host_fill(void *memory, uint8_t value, size_t bytes, plait_stream *stream)
{
    if (stream == NULL) {
        memset(memory, value, bytes);
        return PLAIT_OK;
    }
    fill_task *job = allocate(sizeof(*job));
    if (job == NULL)
        return PLAIT_ERR_NOMEM;
    *job = (fill_task){{.run = run_fill}, memory, value, bytes};
    stream_enqueue(stream, &job->task);
    return PLAIT_OK;
}

typedef struct counter_task {
    stream_task task;
    counter *counter;
    uint32_t value;
    bool waits;
} counter_task;

static plait_status run_counter(stream_task *task)
{
    const counter_task *job = (counter_task *)task;
    if (job->waits)
        counter_wait(job->counter, job->value, NEVER);
    else
        counter_set(job->counter, job->value);
    counter_release(job->counter);
    free(task);
    return PLAIT_OK;
}

static plait_status queue_counter(plait_stream *stream, counter *c, uint32_t value, bool waits)
{
    counter_task *job = allocate(sizeof(*job));
    if (job == NULL)
        return PLAIT_ERR_NOMEM;
    *job = (counter_task){{.run = run_counter}, counter_hold(c), value, waits};
    stream_enqueue(stream, &job->task);
    return PLAIT_OK;
}

plait_status host_counter_set(plait_stream *stream, counter *c, uint32_t value)
{
    return queue_counter(stream, c, value, false);
}

plait_status host_counter_wait(plait_stream *stream, counter *c, uint32_t value)
{
    return queue_counter(stream, c, value, true);
}

/* Each record has a counter of its own, which goes from 0 to 1, so that those who wait for one
 * record are not disturbed by the next. */
typedef struct host_event {
    pthread_mutex_t lock;
    counter *latest;
} host_event;

static counter *hold_latest(host_event *event)
{
    pthread_mutex_lock(&event->lock);
    counter *latest = counter_hold(event->latest);
    pthread_mutex_unlock(&event->lock);
    return latest;
}

plait_status host_event_create(void **out)
{
    host_event *event = *out = allocate(sizeof(*event));
    if (event == NULL)
        return PLAIT_ERR_NOMEM;
    pthread_mutex_init(&event->lock, NULL);
    return PLAIT_OK;
}

plait_status host_event_destroy(void *event)
{
    counter_release(((host_event *)event)->latest);
    free(event);
    return PLAIT_OK;
}

plait_status host_event_record(void *event, plait_stream *stream)
{
    host_event *e = event;
    counter *unwanted;
    plait_status status = counter_create(stream->device, &unwanted);
    if (status == PLAIT_OK)
        status = host_counter_set(stream, unwanted, 1);
    if (status == PLAIT_OK) {
        counter *fresh = unwanted;
        pthread_mutex_lock(&e->lock);
        unwanted = e->latest;
        e->latest = fresh;
        pthread_mutex_unlock(&e->lock);
    }
    counter_release(unwanted);
    return status;
}

plait_status host_event_wait(void *event, instant until, bool *done)
{
    counter *latest = hold_latest(event);
    *done = counter_wait(latest, 1, until);
    counter_release(latest);
    return PLAIT_OK;
}

plait_status host_event_wait_on(void *event, plait_stream *stream)
{
    counter *latest = hold_latest(event);
    const plait_status status = host_counter_wait(stream, latest, 1);
    counter_release(latest);
    return status;
}
