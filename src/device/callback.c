/* The application's functions in a stream's order: on the stream's own thread, or handed by it to
 * a thread that has subscribed. The same code serves every back end. */
#include "device/stream_internal.h"

typedef struct subscription {
    list_node node;
    const plait_stream *stream;
    pthread_t thread;
    size_t unfinished, blocking; /* callbacks queued and not yet returned; those that block */
} subscription;

typedef struct callback {
    stream_task task; /* its node then serves for the list of those due */
    void (*function)(void *);
    void *argument;
    const plait_stream *stream; /* NULL once a callback that is due has outlived it */
    pthread_t thread;
    bool has_returned;
} callback;

static struct desk {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    list subscriptions, due;
    _Atomic size_t subscribed;
} desk = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static subscription *subscription_of(const plait_stream *stream)
{
    list_each (subscription, s, &desk.subscriptions)
        if (s->stream == stream)
            return s;
    return NULL;
}

/* A blocking callback is freed by the stream's thread, which waits for it. */
static void finish_locked(callback *c)
{
    subscription *s = subscription_of(c->stream);
    if (s != NULL) {
        s->unfinished--;
        s->blocking -= !c->task.passable;
    }
    c->has_returned = true;
    pthread_cond_broadcast(&desk.changed);
}

static plait_status run_here(stream_task *task)
{
    callback *c = (callback *)task;
    if (!task->abandoned)
        c->function(c->argument);
    free(c);
    return PLAIT_OK;
}

static plait_status hand_over(stream_task *task)
{
    callback *c = (callback *)task;
    pthread_mutex_lock(&desk.lock);
    const bool is_wanted = !task->abandoned && subscription_of(c->stream) != NULL;
    const bool is_ours_to_free = !is_wanted || !task->passable;
    if (is_wanted) {
        list_append(&desk.due, &task->node);
        pthread_cond_broadcast(&desk.changed);
    } else {
        finish_locked(c);
    }
    while (is_ours_to_free && !c->has_returned)
        pthread_cond_wait(&desk.changed, &desk.lock);
    pthread_mutex_unlock(&desk.lock);
    if (is_ours_to_free)
        free(c);
    return PLAIT_OK;
}

static plait_status new_callback(plait_stream *stream, void (*function)(void *), void *argument,
                                 callback **out)
{
    const plait_status status = function == NULL ? fail_null("function") : stream_check(stream);
    if (status != PLAIT_OK)
        return status;
    *out = allocate(sizeof(**out));
    if (*out == NULL)
        return PLAIT_ERR_NOMEM;
    **out = (callback){{.run = run_here}, function, argument, .stream = stream};
    return PLAIT_OK;
}

plait_status plait_stream_call(plait_stream *stream, void (*function)(void *), void *argument)
{
    callback *c;
    const plait_status status = new_callback(stream, function, argument, &c);
    if (status == PLAIT_OK)
        stream_enqueue(stream, &c->task);
    return api_result(__func__, status);
}

static plait_status launch(plait_stream *stream, void (*function)(void *), void *argument,
                           plait_callback_mode mode)
{
    if ((unsigned)mode > PLAIT_CALLBACK_NO_BLOCK)
        return fail(PLAIT_ERR_ARG, "%d is not a mode; use a plait_callback_mode", (int)mode);
    callback *c;
    const plait_status status = new_callback(stream, function, argument, &c);
    if (status != PLAIT_OK)
        return status;
    c->task = (stream_task){.run = hand_over, .passable = mode == PLAIT_CALLBACK_NO_BLOCK};

    pthread_mutex_lock(&desk.lock);
    subscription *s = subscription_of(stream);
    if (s != NULL) {
        c->thread = s->thread;
        s->unfinished++;
        s->blocking += !c->task.passable;
    }
    pthread_mutex_unlock(&desk.lock);
    if (s == NULL) {
        free(c);
        return fail(PLAIT_ERR_USAGE, "no thread serves this stream; call plait_stream_subscribe");
    }
    stream_enqueue(stream, &c->task);
    return PLAIT_OK;
}

plait_status plait_stream_callback(plait_stream *stream, void (*function)(void *), void *argument,
                                   plait_callback_mode mode)
{
    return api_result(__func__, launch(stream, function, argument, mode));
}

static plait_status subscribe_locked(const plait_stream *stream, pthread_t thread)
{
    if (subscription_of(stream) != NULL)
        return fail(PLAIT_ERR_USAGE, "a thread serves this stream already; unsubscribe it first");
    subscription *s = allocate(sizeof(*s));
    if (s == NULL)
        return PLAIT_ERR_NOMEM;
    *s = (subscription){.stream = stream, .thread = thread};
    list_append(&desk.subscriptions, &s->node);
    desk.subscribed++;
    return PLAIT_OK;
}

static void end_subscription(subscription *s)
{
    list_remove(&s->node);
    free(s);
    desk.subscribed--;
    pthread_cond_broadcast(&desk.changed);
}

static plait_status unsubscribe_locked(const plait_stream *stream, pthread_t thread)
{
    subscription *s = subscription_of(stream);
    if (s == NULL || !pthread_equal(s->thread, thread))
        return fail(PLAIT_ERR_USAGE, "that thread does not serve this stream; name the one that "
                                     "was given to plait_stream_subscribe");
    if (s->unfinished > 0)
        return fail(PLAIT_ERR_USAGE, "%zu callbacks have yet to run; process them first",
                    s->unfinished);
    end_subscription(s);
    return PLAIT_OK;
}

static plait_status with_desk(plait_status (*change)(const plait_stream *, pthread_t),
                              const plait_stream *stream, pthread_t thread)
{
    plait_status status = stream_check_handle(stream);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&desk.lock);
        status = change(stream, thread);
        pthread_mutex_unlock(&desk.lock);
    }
    return status;
}

plait_status plait_stream_subscribe(plait_stream *stream, pthread_t thread)
{
    return api_result(__func__, with_desk(subscribe_locked, stream, thread));
}

plait_status plait_stream_unsubscribe(plait_stream *stream, pthread_t thread)
{
    return api_result(__func__, with_desk(unsubscribe_locked, stream, thread));
}

static plait_status check_waiter_locked(const plait_stream *stream, pthread_t thread)
{
    const subscription *s = subscription_of(stream);
    if (s != NULL && s->blocking > 0 && pthread_equal(s->thread, thread))
        return fail(PLAIT_ERR_USAGE,
                    "the stream is waiting for this thread to run a callback; call "
                    "plait_callbacks_process first");
    return PLAIT_OK;
}

plait_status callbacks_check_waiter(const plait_stream *stream)
{
    return desk.subscribed > 0 ? with_desk(check_waiter_locked, stream, pthread_self()) : PLAIT_OK;
}

void callbacks_forget(const plait_stream *stream)
{
    pthread_mutex_lock(&desk.lock);
    list_each (callback, c, &desk.due) {
        if (c->stream != stream)
            continue;
        c->stream = NULL;
        if (!c->task.passable) { /* only after a forced destroy */
            list_remove(&c->task.node);
            finish_locked(c);
        }
    }
    subscription *s = subscription_of(stream);
    if (s != NULL)
        end_subscription(s);
    pthread_mutex_unlock(&desk.lock);
}

static callback *next_due(pthread_t thread)
{
    list_each (callback, c, &desk.due)
        if (pthread_equal(c->thread, thread))
            return c;
    return NULL;
}

static bool is_subscribed(pthread_t thread)
{
    list_each (subscription, s, &desk.subscriptions)
        if (pthread_equal(s->thread, thread))
            return true;
    return false;
}

static size_t run_due_locked(pthread_t thread)
{
    size_t ran = 0;
    for (callback *c; (c = next_due(thread)) != NULL; ran++) {
        list_remove(&c->task.node);
        pthread_mutex_unlock(&desk.lock);
        c->function(c->argument);
        pthread_mutex_lock(&desk.lock);
        finish_locked(c);
        if (c->task.passable)
            free(c);
    }
    return ran;
}

plait_status plait_callbacks_process(uint32_t wait_ms, size_t *ran)
{
    const struct timespec until = clock_timespec(deadline_in(wait_ms));
    const pthread_t thread = pthread_self();
    pthread_mutex_lock(&desk.lock);
    const bool was_subscribed = is_subscribed(thread);
    while (next_due(thread) == NULL && is_subscribed(thread))
        if (pthread_cond_clockwait(&desk.changed, &desk.lock, CLOCK_MONOTONIC, &until) != 0)
            break;
    const size_t count = run_due_locked(thread);
    pthread_mutex_unlock(&desk.lock);

    if (ran != NULL)
        *ran = count;
    if (count > 0 || was_subscribed)
        return PLAIT_OK;
    return api_result(__func__, fail(PLAIT_ERR_USAGE,
                                     "this thread serves no stream; call plait_stream_subscribe"));
}

static void forget_in_child(void)
{
    desk = (struct desk){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
