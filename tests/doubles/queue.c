/* Streams: a thread each, which runs every piece of work a little late. */
#include "doubles/parts.h"

#include <signal.h>
#include <string.h>

#define LATENESS (200 * MICROSECOND)

enum { QUEUE_DEPTH = 1024 };

typedef struct work {
    list_node node;
    void (*run)(queue *, void *);
    instant due;
    uint64_t turn; /* among all the work of its device */
    max_align_t argument[];
} work;

static list queues;
static bool has_one_queue;

void double_use_one_queue(void)
{
    has_one_queue = true;
}

bool queue_has_stopped(const queue *q)
{
    return q->is_halted || q->chip->has_fault;
}

/* Takes the lock held, and lets go of it meanwhile. */
static void run_first(queue *q)
{
    work *w = (work *)q->work.first;
    while (!queue_has_stopped(q) && has_one_queue && q->chip->finished != w->turn)
        machine_wait(NEVER);
    machine_unlock();
    const struct timespec due = clock_timespec(w->due);
    if (clock_now() < w->due)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    machine_lock();
    if (queue_has_stopped(q))
        return;
    q->chip->running++;
    machine_unlock();
    w->run(q, w->argument);
    machine_lock();
    q->chip->running--;
    list_remove(&w->node);
    free(w);
    q->finished += !queue_has_stopped(q);
    q->chip->finished++;
    machine_announce();
}

static void *serve(void *argument)
{
    queue *q = argument;
    machine_lock();
    while (!queue_has_stopped(q) && !(q->is_destroyed && list_empty(&q->work))) {
        if (list_empty(&q->work))
            machine_sleep_on(&q->has_work);
        else
            run_first(q);
    }
    machine_unlock();
    return NULL;
}

static void start_thread(queue *q)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, q) != 0)
        double_abort("cannot start a stream's thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
    q->has_thread = true;
}

static queue *create_locked(chip *c)
{
    queue *q = object_new(sizeof(*q));
    q->chip = c;
    pthread_cond_init(&q->has_work, NULL);
    list_insert(&queues, &q->node, queues.first);
    return q;
}

queue *queue_create(chip *c)
{
    machine_lock();
    queue *q = create_locked(c);
    machine_unlock();
    return q;
}

static queue *find_locked(double_vendor vendor, void *handle)
{
    /* CUDA has two more names for default streams. */
    if ((uintptr_t)handle <= (vendor == DOUBLE_CUDA ? 2 : 0)) {
        chip *c = chip_current(vendor);
        if (c != NULL && c->default_queue == NULL) {
            c->default_queue = create_locked(c);
            objects_add(-1);
        }
        return c != NULL ? c->default_queue : NULL;
    }
    list_each (queue, q, &queues)
        if (q == handle)
            return q->chip->vendor == vendor && !q->is_destroyed ? q : NULL;
    return NULL;
}

queue *queue_find(double_vendor vendor, void *handle)
{
    machine_lock();
    queue *q = find_locked(vendor, handle);
    machine_unlock();
    return q;
}

void queue_destroy(queue *q, bool drop_work)
{
    machine_lock();
    q->is_destroyed = true;
    q->is_halted = drop_work;
    pthread_cond_signal(&q->has_work);
    machine_announce();
    machine_unlock();
    objects_add(-1);
}

void queue_add(queue *q, void (*run)(queue *, void *), const void *argument, size_t bytes)
{
    work *w = malloc(sizeof(*w) + bytes);
    if (w == NULL)
        double_abort("out of memory");
    *w = (work){.run = run, .due = clock_now() + LATENESS};
    memcpy(w->argument, argument, bytes);

    machine_lock();
    while (q->queued - q->finished >= QUEUE_DEPTH && !queue_has_stopped(q))
        machine_wait(NEVER);
    if (!q->has_thread)
        start_thread(q);
    w->turn = q->chip->queued++;
    q->queued++;
    list_append(&q->work, &w->node);
    pthread_cond_signal(&q->has_work);
    machine_unlock();
}

void mark_write(mark *shared, queue *q)
{
    machine_lock();
    *shared = (mark){q, q->queued};
    machine_unlock();
}

mark mark_read(const mark *shared)
{
    machine_lock();
    const mark point = *shared;
    machine_unlock();
    return point;
}

mark queue_mark(queue *q)
{
    mark point;
    mark_write(&point, q);
    return point;
}

static outcome outcome_locked(mark point)
{
    if (point.queue != NULL && point.queue->chip->has_fault)
        return FAULTED;
    return point.queue == NULL || point.queue->is_halted || point.queue->finished >= point.count
               ? PASSED
               : PENDING;
}

outcome mark_wait(mark point, instant until)
{
    machine_lock();
    while (outcome_locked(point) == PENDING && until > 0 && machine_wait(until))
        continue;
    const outcome result = outcome_locked(point);
    machine_unlock();
    return result;
}

void chip_drain(chip *c)
{
    machine_lock();
    list_each (queue, q, &queues) {
        const mark point = {q, q->queued};
        while (q->chip == c && outcome_locked(point) == PENDING)
            machine_wait(NEVER);
    }
    machine_unlock();
}

/* ---- Kinds of work ---- */

typedef struct transfer {
    void *to;
    const void *from;
    size_t bytes;
    place to_place, from_place; /* as they were when it was queued */
    int value;
} transfer;

static void *reach(const void *memory, size_t bytes, place expected)
{
    if (place_of(memory, bytes) != expected)
        double_abort("the memory at %p was released while a stream still needed it", memory);
    return expected == PLACE_DEVICE ? double_view(memory, bytes) : (void *)memory;
}

static transfer transfer_of(void *to, const void *from, size_t bytes)
{
    return (transfer){to, from, bytes, place_of(to, bytes), place_of(from, bytes), 0};
}

static void run_transfer(queue *q, void *argument)
{
    (void)q;
    const transfer *t = argument;
    void *to = reach(t->to, t->bytes, t->to_place);
    if (t->from != NULL)
        memmove(to, reach(t->from, t->bytes, t->from_place), t->bytes);
    else
        memset(to, t->value, t->bytes);
}

void copy_now(void *to, const void *from, size_t bytes)
{
    transfer t = transfer_of(to, from, bytes);
    run_transfer(NULL, &t);
}

void queue_add_copy(queue *q, void *to, const void *from, size_t bytes)
{
    const transfer t = transfer_of(to, from, bytes);
    queue_add(q, run_transfer, &t, sizeof(t));
}

void queue_add_fill(queue *q, void *memory, int value, size_t bytes)
{
    transfer t = transfer_of(memory, NULL, bytes);
    t.value = value;
    queue_add(q, run_transfer, &t, sizeof(t));
}

static void run_wait(queue *q, void *point)
{
    machine_lock();
    while (outcome_locked(*(mark *)point) != PASSED && !queue_has_stopped(q))
        machine_wait(NEVER);
    machine_unlock();
}

void queue_add_wait(queue *q, mark point)
{
    queue_add(q, run_wait, &point, sizeof(point));
}

typedef struct foreign_work {
    void (*run)(void *);
    void *argument;
} foreign_work;

static void run_foreign(queue *q, void *argument)
{
    (void)q;
    const foreign_work *w = argument;
    w->run(w->argument);
}

bool double_enqueue(double_vendor vendor, void *stream, void (*run)(void *), void *argument)
{
    queue *q = queue_find(vendor, stream);
    if (q != NULL)
        queue_add(q, run_foreign, &(foreign_work){run, argument}, sizeof(foreign_work));
    return q != NULL;
}
