/* Times one join. Each rank of the new group prints how long after the first of them made its call
 * it finished an all-reduce. The processes are forked here, since no launcher starts a spare.
 *
 *     joining grow|replace RANKS */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <plait/plait.h>

#include "common.h"

enum { GIVE_UP_S = 60 };

typedef struct common_ground {
    pthread_barrier_t line; /* for the ranks of the new group */
    plait_unique_id id, invitation;
    _Atomic double first_call_s;
} common_ground;

static common_ground *ground;
static bool replaces;
static int size;

static void line_up(void)
{
    pthread_barrier_wait(&ground->line);
}

static float count_ranks(plait_comm *comm)
{
    float sum = 1;
    must(plait_all_reduce(comm, &sum, &sum, 1, PLAIT_F32, PLAIT_SUM, NULL));
    return sum;
}

/* A group that has worked, and lacks its last rank. */
static plait_comm *form_members(int rank)
{
    plait_comm *comm, *survivors;
    must(plait_comm_init_rank(&ground->id, rank, replaces ? size : size - 1, NULL, &comm));
    count_ranks(comm);
    if (!replaces)
        return comm;
    if (rank == size - 1)
        raise(SIGKILL);
    while (plait_barrier(comm, NULL) == PLAIT_OK)
        continue;
    must(plait_comm_shrink(comm, NULL, NULL, &survivors));
    must(plait_comm_destroy(comm));
    count_ranks(survivors);
    return survivors;
}

static void time_join(int rank)
{
    const bool is_newcomer = rank == size - 1;
    plait_comm *old = is_newcomer ? NULL : form_members(rank), *whole;
    if (rank == 0)
        must(plait_unique_id_create(&ground->invitation));
    line_up();

    atomic_compare_exchange_strong(&ground->first_call_s, &(double){0}, now_s());
    if (is_newcomer)
        must(plait_comm_join(&ground->invitation, rank, size, NULL, &whole));
    else if (replaces)
        must(plait_comm_replace(old, &ground->invitation, NULL, &whole));
    else
        must(plait_comm_grow(old, size, &ground->invitation, NULL, &whole));
    const float sum = count_ranks(whole);
    const double seconds = now_s() - ground->first_call_s;

    line_up();
    printf("{\"seconds\": %.6f, \"sum\": %g}\n", seconds, sum);
    must(plait_comm_destroy(old));
    must(plait_comm_destroy(whole));
}

static void be_victim(int rank)
{
    form_members(rank);
}

static void start(void (*role)(int), int rank)
{
    const pid_t child = fork();
    if (child < 0)
        die("cannot fork: %s", strerror(errno));
    if (child > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    role(rank);
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    size = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (size < 2)
        die("usage: joining grow|replace RANKS");
    replaces = strcmp(argv[1], "replace") == 0;
    ground = mmap(NULL, sizeof(*ground), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ground == MAP_FAILED)
        die("cannot make shared memory: %s", strerror(errno));
    pthread_barrierattr_t across_processes;
    pthread_barrierattr_init(&across_processes);
    pthread_barrierattr_setpshared(&across_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&ground->line, &across_processes, size);

    alarm(GIVE_UP_S);
    must(plait_unique_id_create(&ground->id));
    for (int rank = 0; rank < size; rank++)
        start(time_join, rank);
    if (replaces)
        start(be_victim, size - 1);
    for (int status; wait(&status) > 0;)
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
