#include "matmul/crew.h"

#include "base/options.h"
#include "comm/comm.h"

#include <stdalign.h>

/* Task i is offered to helper i first, whose cache has what that task left there last time. */
typedef struct offer {
    alignas(APART) atomic_bool is_open; /* stored after the task and its context */
} offer;

static struct crew {
    pthread_mutex_t in_use;
    size_t helpers;
    void (*task)(void *, size_t);
    void *context;
    _Atomic size_t unfinished;
    bell work, rest;
    offer offers[PLAIT_MATMUL_MAX_THREADS];
} crew;

static void reset(void)
{
    crew = (struct crew){.in_use = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

static bool try_task(offer *o)
{
    if (!o->is_open || !atomic_exchange(&o->is_open, false))
        return false;
    crew.task(crew.context, o - crew.offers);
    if (--crew.unfinished == 0)
        bell_ring(&crew.rest);
    return true;
}

static void *help(void *own_offer)
{
    for (waiter w = {0};;) {
        w.wake_by = NEVER;
        try_task(own_offer) ? wait_reset(&w) : wait_pause(&w, &crew.work);
    }
    return NULL;
}

void crew_run(size_t count, void (*task)(void *, size_t), void *context)
{
    /* If another rank of this process has the helpers, the cores are busy anyway. */
    if (count < 2 || pthread_mutex_trylock(&crew.in_use) != 0) {
        for (size_t i = 0; i < count; i++)
            task(context, i);
        return;
    }
    while (crew.helpers + 1 < count &&
           thread_start("plait-matmul", help, &crew.offers[crew.helpers + 1], NULL) == PLAIT_OK)
        crew.helpers++;

    crew.task = task, crew.context = context;
    crew.unfinished = count;
    for (size_t i = 0; i < count; i++)
        crew.offers[i].is_open = true;
    bell_ring(&crew.work);
    for (size_t i = 0; i < count; i++)
        try_task(&crew.offers[i]);
    for (waiter w = {.wake_by = NEVER}; crew.unfinished > 0;)
        wait_pause(&w, &crew.rest);
    pthread_mutex_unlock(&crew.in_use);
}

static bool competes_with_us(const card *other)
{
    uint64_t common = 0;
    for (size_t i = 0; i < COUNT_OF(other->cpus.mask); i++)
        common |= other->cpus.mask[i] & self.card.cpus.mask[i];
    return other->machine == self.card.machine && common != 0;
}

static size_t own_cores(void)
{
    static _Atomic size_t known; /* finding out reads files */
    if (known == 0) {
        const cpu_share share = process_cpu_share();
        known = max_size(cpu_share_cores(&share), 1);
    }
    return known;
}

size_t crew_default_size(const plait_comm *comm)
{
    const size_t chosen = option_number(OPTION_MATMUL_THREADS);
    if (chosen > 0)
        return min_size(chosen, PLAIT_MATMUL_MAX_THREADS);
    size_t sharers = 0;
    for (int r = 0; comm != NULL && own_cores() > 1 && r < comm->size; r++)
        sharers += competes_with_us(&comm->members[r].peer->card);
    size_t threads = own_cores() / max_size(sharers, 1);

    /* Launchers that do not bind ranks to cores, like torchrun, say this way how many each has. */
    const char *text = getenv("OMP_NUM_THREADS");
    const long told = text != NULL ? strtol(text, NULL, 10) : 0;
    if (told > 0)
        threads = min_size(threads, told);
    return min_size(max_size(threads, 1), PLAIT_MATMUL_MAX_THREADS);
}
