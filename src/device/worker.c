/* Runs a stream's tasks. The thread makes no call to a vendor: it could be put behind an
 * application's call that is waiting for this very stream. */
#include "base/process.h"
#include "device/stream_internal.h"

/* False if the device will not come to it. */
static bool await_turn(worker *self, uint64_t number)
{
    waiter w = {.polite = true};
    while (!counter_reached(self->reached, number)) {
        if (number <= self->abandoned)
            return false;
        counter_pause(self->reached, &w);
    }
    return true;
}

static void run_next(plait_stream *stream)
{
    worker *self = &stream->worker;
    const uint64_t number = self->finished + 1;
    pthread_mutex_lock(&self->lock);
    stream_task *task = (stream_task *)self->tasks.first;
    list_remove(&task->node);
    pthread_mutex_unlock(&self->lock);

    if (self->reached != NULL && (task->abandoned || !await_turn(self, number))) {
        task->abandoned = true;
        self->reached->is_retired = self->released->is_retired = true;
    }
    stream_fail(stream, task->run(task));

    if (self->released != NULL)
        counter_set(self->released, number);
    self->finished = number;
    bell_ring(&self->rest);
}

static void free_stream(plait_stream *stream)
{
    counter_release(stream->worker.reached);
    counter_release(stream->worker.released);
    free(stream);
}

static void *run_worker(void *argument)
{
    plait_stream *stream = argument;
    worker *self = &stream->worker;
    waiter w = {.polite = true};
    while (self->fate == WORKER_RUNNING || self->finished < self->queued) {
        if (self->finished < self->queued) {
            run_next(stream);
            wait_reset(&w);
        } else {
            wait_pause(&w, &self->work);
        }
    }
    if (self->fate == WORKER_ORPHANED) {
        pthread_mutex_lock(&self->lock); /* waits for worker_dismiss to let go */
        pthread_mutex_unlock(&self->lock);
        free_stream(stream);
    }
    return NULL;
}

static plait_status start_locked(plait_stream *stream)
{
    worker *self = &stream->worker;
    plait_status status = PLAIT_OK;
    if (device_is_accelerator(stream->device) && self->reached == NULL)
        status = counter_create(stream->device, &self->reached);
    if (status == PLAIT_OK && self->reached != NULL && self->released == NULL)
        status = counter_create(stream->device, &self->released);
    if (status == PLAIT_OK)
        status = thread_start("plait-stream", run_worker, stream, &self->thread);
    self->is_started = status == PLAIT_OK;
    return status;
}

plait_status worker_start(plait_stream *stream)
{
    worker *self = &stream->worker;
    if (self->is_started)
        return PLAIT_OK;
    pthread_mutex_lock(&self->submitting);
    const plait_status status = self->is_started ? PLAIT_OK : start_locked(stream);
    pthread_mutex_unlock(&self->submitting);
    return status;
}

static void append(worker *self, stream_task *task)
{
    pthread_mutex_lock(&self->lock);
    list_append(&self->tasks, &task->node);
    self->queued++;
    pthread_mutex_unlock(&self->lock);
    bell_ring(&self->work);
}

void stream_enqueue(plait_stream *stream, stream_task *task)
{
    worker *self = &stream->worker;
    if (self->reached == NULL) {
        append(self, task);
        return;
    }
    pthread_mutex_lock(&self->submitting);
    const uint32_t number = self->queued + 1;
    plait_status status = counter_set_on(stream, self->reached, number);
    if (status == PLAIT_OK && !task->passable)
        status = counter_wait_on(stream, self->released, number);
    stream_fail(stream, status);
    task->abandoned = status != PLAIT_OK;
    append(self, task);
    pthread_mutex_unlock(&self->submitting);
}

void stream_fail(plait_stream *stream, plait_status status)
{
    if (status == PLAIT_OK)
        return;
    pthread_mutex_lock(&stream->worker.lock);
    failure_keep(&stream->worker.first_failure, status);
    pthread_mutex_unlock(&stream->worker.lock);
}

plait_status worker_take_failure(plait_stream *stream)
{
    worker *self = &stream->worker;
    pthread_mutex_lock(&self->lock);
    const plait_status status = failure_raise(&self->first_failure);
    self->first_failure.status = PLAIT_OK;
    pthread_mutex_unlock(&self->lock);
    return status;
}

bool worker_drain(plait_stream *stream, instant until)
{
    worker *self = &stream->worker;
    const uint64_t goal = self->queued;
    waiter w = {.polite = true};
    while (self->finished < goal) {
        if (until != NEVER && clock_now() >= until)
            return false;
        wait_at_most(&w, until);
        wait_pause(&w, &self->rest);
    }
    return true;
}

void worker_abandon(plait_stream *stream)
{
    worker *self = &stream->worker;
    if (!self->is_started || self->reached == NULL)
        return;
    self->abandoned = self->queued;
    bell_ring(&self->reached->changed);
}

void worker_dismiss(plait_stream *stream)
{
    worker *self = &stream->worker;
    if (!self->is_started) {
        free_stream(stream);
        return;
    }
    const pthread_t thread = self->thread;
    const bool is_idle = self->finished == self->queued;
    pthread_mutex_lock(&self->lock);
    self->fate = is_idle ? WORKER_STOPPING : WORKER_ORPHANED;
    bell_ring(&self->work);
    pthread_mutex_unlock(&self->lock);
    if (is_idle) {
        pthread_join(thread, NULL);
        free_stream(stream);
    } else {
        pthread_detach(thread);
    }
}
