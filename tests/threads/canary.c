/* A race, in a rank that is then killed as planned. The job passes, so only the report can tell,
 * and watch.sh insists on it before it believes that a run with none was clean. */
#include "support/job.h"

#include <pthread.h>
#include <stdatomic.h>

static int contested;
static atomic_bool is_written; /* relaxed, so that it orders nothing */

static void *write_first(void *unused)
{
    contested++;
    atomic_store_explicit(&is_written, true, memory_order_relaxed);
    return unused;
}

static void race_and_die(player *me)
{
    pthread_t other;
    CHECK(pthread_create(&other, NULL, write_first, NULL) == 0);
    EVENTUALLY(atomic_load_explicit(&is_written, memory_order_relaxed));
    note("the other thread wrote %d", contested);
    kill_rank(me, me->rank);
}

int main(void)
{
    return !job_run(&(job){.body = race_and_die, .ranks = 1, .unjoined = true});
}
