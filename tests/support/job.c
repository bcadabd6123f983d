#include "job.h"

#include "stage.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The library's deadline comes first, since its error says more than a kill does. */
#define OPERATION_TIMEOUT_MS "60000"
#define JOB_SECONDS 90
/* After one rank fails, what the others make of it is worth a short wait. */
#define AFTERMATH_SECONDS 0.3

typedef struct run {
    const job *plan;
    stage *stage;
    int processes;
    pid_t pids[MOST_RANKS]; /* 0 once reaped, so that a reused number is never signalled */
    char home[PATH_MAX];
} run;

/* ---- Layouts. Rank r lives in process r % processes. ---- */

static int count_processes(const job *plan)
{
    if (plan->layout == THREADS)
        return 1;
    const bool paired = plan->layout == SHM_PAIRS || plan->layout == TCP4_PAIRS;
    return paired ? (plan->ranks + 1) / 2 : plan->ranks;
}

static bool is_tcp_only(const job *plan, int process)
{
    if (plan->layout == MIXED)
        return (process + plan->ranks) % 3 == 0;
    return plan->layout == TCP4 || plan->layout == TCP6 || plan->layout == TCP4_PAIRS;
}

const char *job_network(void)
{
    const char *named = getenv("TEST_NETWORK");
    return named != NULL ? named : "tcp";
}

static bool share_a_host(const run *r, int rank, int other)
{
    return rank == other || (!is_tcp_only(r->plan, rank % r->processes) &&
                             !is_tcp_only(r->plan, other % r->processes));
}

/* Else a test might pass without ever using the links that it is named after. */
static void check_hosts(const run *r, const plait_comm *comm)
{
    int hosts = 0;
    for (int rank = 0; rank < r->plan->ranks; rank++) {
        int lowest = 0;
        while (!share_a_host(r, rank, lowest))
            lowest++;
        CHECK_EQUAL(plait_comm_host(comm, rank),
                    lowest == rank ? hosts++ : plait_comm_host(comm, lowest));
    }
}

/* ---- Inside a rank's process ---- */

static void forget_variables_starting(const char *prefix)
{
    for (size_t i = 0; environ[i] != NULL;) {
        if (strncmp(environ[i], prefix, strlen(prefix)) == 0)
            unsetenv(text("%.*s", (int)strcspn(environ[i], "="), environ[i]));
        else
            i++;
    }
}

static void set_environment(const run *r, int process)
{
    static const char *const inherited[] = {"PLAIT_", "RANK=", "WORLD_SIZE=", "LOCAL_", "MASTER_",
                                            "OMPI_",  "PMI",   "MPI_",        "SLURM_"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        forget_variables_starting(inherited[i]);

    const job *plan = r->plan;
    CHECK(chdir(r->home) == 0);
    setenv("HOME", r->home, true);
    setenv("PLAIT_IFNAME", "lo", true);
    setenv("PLAIT_TIMEOUT_MS", OPERATION_TIMEOUT_MS, true);
    if (is_tcp_only(plan, process))
        setenv("PLAIT_TRANSPORTS", job_network(), true);
    if (plan->layout == TCP4 || plan->layout == TCP4_PAIRS || plan->layout == TCP6)
        setenv("PLAIT_IP_VERSION", plan->layout == TCP6 ? "6" : "4", true);
    if (plan->layout == SHM_LINKS)
        setenv("PLAIT_ALGORITHM", "direct", true);
    for (size_t i = 0; i < COUNT_OF(plan->env); i++)
        if (plan->env[i] != NULL)
            putenv((char *)plan->env[i]);
}

/* cmocka catches crashes. A rank must die of them, or leave them to a sanitizer. */
static struct sigaction first_actions[NSIG];

__attribute__((constructor)) static void remember_signal_actions(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &first_actions[number]);
}

static void restore_signal_actions(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &first_actions[number], NULL);
    /* Build tools may ignore it, which would hide a write to a closed socket. */
    signal(SIGPIPE, SIG_DFL);
}

typedef struct role {
    const run *run;
    int rank;
    pthread_t thread;
} role;

static void *play(void *argument)
{
    const role *own = argument;
    const job *plan = own->run->plan;
    player me = {own->rank, plan->ranks, plan->variant, NULL, own->run->stage};
    seat *own_seat = &me.stage->seats[me.rank];
    check_as_rank(me.rank, own_seat->note);
    own_seat->pid = getpid();
    meet(&me);

    if (!plan->unjoined) {
        me.comm = join_new(&me, NULL);
        check_hosts(own->run, me.comm);
        meet(&me);
    }
    plan->body(&me);
    note("leaving");
    OK(plait_comm_destroy(me.comm));
    expect_own_exit(&me);
    return NULL;
}

static _Noreturn void be_process(const run *r, int process, pid_t watcher)
{
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == watcher);
    restore_signal_actions();
    set_environment(r, process);

    role roles[MOST_RANKS] = {{.run = r, .rank = process}};
    int count = 1;
    for (int rank = process + r->processes; rank < r->plan->ranks; rank += r->processes, count++) {
        roles[count] = (role){.run = r, .rank = rank};
        CHECK(pthread_create(&roles[count].thread, NULL, play, &roles[count]) == 0);
    }
    play(&roles[0]);
    for (int i = 1; i < count; i++)
        pthread_join(roles[i].thread, NULL);
    exit(EXIT_SUCCESS);
}

/* ---- Watching ---- */

static bool ended_well(const run *r, int process, int status)
{
    seat *first = &r->stage->seats[process];
    const bool well = first->killed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                                    : status == 0 && first->finished;
    if (well)
        first->finished = true;
    else if (WIFSIGNALED(status))
        fprintf(stderr, "rank %d died of %s, during: %s\n", process, strsignal(WTERMSIG(status)),
                first->note);
    else
        fprintf(stderr, "rank %d exited with %d\n", process, WEXITSTATUS(status));
    stage_changed(r->stage);
    return well;
}

static void end_stragglers(run *r)
{
    for (int rank = 0; rank < r->plan->ranks; rank++)
        if (r->pids[rank % r->processes] != 0)
            fprintf(stderr, "rank %d had not ended, during: %s\n", rank,
                    r->stage->seats[rank].note);
    for (int p = 0; p < r->processes; p++)
        if (r->pids[p] != 0)
            kill(r->pids[p], SIGKILL);
    for (int p = 0; p < r->processes; p++)
        if (r->pids[p] != 0)
            waitpid(r->pids[p], NULL, 0);
}

static bool watch(run *r)
{
    bool well = true;
    int running = r->processes;
    const int seconds = r->plan->seconds > 0 ? r->plan->seconds : JOB_SECONDS;
    for (double deadline = seconds_now() + seconds; running > 0 && seconds_now() < deadline;) {
        sleep_seconds(0.002);
        for (int p = 0; p < r->processes; p++) {
            int status;
            if (r->pids[p] == 0 || waitpid(r->pids[p], &status, WNOHANG) <= 0)
                continue;
            r->pids[p] = 0;
            running--;
            if (!ended_well(r, p, status) && well) {
                well = false;
                deadline = seconds_now() + AFTERMATH_SECONDS;
            }
        }
    }
    end_stragglers(r);
    return well && running == 0;
}

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *place)
{
    (void)entry, (void)type, (void)place;
    return remove(path);
}

bool job_run(const job *plan)
{
    CHECK(plan->ranks >= 1 && plan->ranks <= MOST_RANKS);
    run r = {.plan = plan, .processes = count_processes(plan)};
    r.stage = allocate_shared(sizeof(stage));
    const char *temporary = getenv("TMPDIR");
    snprintf(r.home, sizeof(r.home), "%s/plait-test-XXXXXX", temporary ? temporary : "/tmp");
    CHECK(mkdtemp(r.home) != NULL);

    fflush(NULL);
    const pid_t watcher = getpid();
    for (int p = 0; p < r.processes; p++) {
        r.pids[p] = fork();
        CHECK(r.pids[p] >= 0);
        if (r.pids[p] == 0)
            be_process(&r, p, watcher);
    }
    const bool well = watch(&r);
    nftw(r.home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    munmap(r.stage, sizeof(stage));
    return well;
}

void job_test(void **plan)
{
    job each = *(const job *)*plan;
    do {
        if (!job_run(&each))
            fail_msg("the job failed with %d ranks", each.ranks);
    } while (each.ranks++ < each.up_to);
}
