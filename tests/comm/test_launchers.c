/* plait_comm_init_env finds its job from what each launcher puts in the environment. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AS_MPI_RANK "--as-mpi-rank"

static void set_number(const char *name, int value)
{
    setenv(name, text("%d", value), true);
}

/* Twice, as a program with two libraries that use plait would. */
static void check_joins_as(int rank, int size)
{
    for (int round = 0; round < 2; round++) {
        plait_comm *comm;
        OK(plait_comm_init_env(NULL, &comm));
        CHECK_EQUAL(plait_comm_rank(comm), rank);
        CHECK_EQUAL(plait_comm_size(comm), size);
        check_usable(comm);
        OK(plait_comm_destroy(comm));
    }
}

static void check_refused(const char *words)
{
    plait_comm *comm;
    FAILS(plait_comm_init_env(NULL, &comm), PLAIT_ERR_ARG, words);
}

enum { ONE_HOST, MANY_HOSTS };

static void set_plait_run(int rank, int size, int job_id)
{
    set_number("PLAIT_RANK", rank);
    set_number("PLAIT_SIZE", size);
    set_number("PLAIT_LOCAL_RANK", rank);
    set_number("PLAIT_LOCAL_SIZE", size);
    set_number("PLAIT_JOB_ID", job_id);
}

static void under_plait_run(player *me)
{
    set_plait_run(me->rank, me->size, pid_of(me, 0));
    if (me->variant == MANY_HOSTS) {
        unsetenv("PLAIT_JOB_ID");
        set_number("PLAIT_LOCAL_RANK", 0);
        set_number("PLAIT_LOCAL_SIZE", 1);
        check_refused("PLAIT_ROOT");
        setenv("PLAIT_ROOT", text("127.0.0.1:%d", share_free_port(me)), true);
    }
    check_joins_as(me->rank, me->size);
}

/* torchrun's own store has MASTER_PORT, so plait takes the next. */
static void set_torchrun(const player *me)
{
    set_number("RANK", me->rank);
    set_number("WORLD_SIZE", me->size);
    set_number("LOCAL_WORLD_SIZE", me->variant == ONE_HOST ? me->size : 1);
    setenv("MASTER_ADDR", me->size % 2 ? "::1" : "localhost", true);
    set_number("MASTER_PORT", share_free_port(me) - 1);
    setenv("TORCHELASTIC_RUN_ID", "none", true);
}

static void under_torchrun(player *me)
{
    set_torchrun(me);
    check_joins_as(me->rank, me->size);
}

static void set_srun(const player *me, int task, int tasks)
{
    set_number("SLURM_PROCID", task);
    set_number("SLURM_STEP_NUM_TASKS", tasks);
    set_number("SLURM_STEP_NUM_NODES", me->variant == ONE_HOST ? 1 : tasks);
    set_number("SLURM_JOB_ID", pid_of(me, 0));
    set_number("SLURM_STEP_ID", 0);
}

static void under_srun(player *me)
{
    set_srun(me, me->rank, me->size);
    setenv("SLURM_STEP_NODELIST", "127.0.0.[1-3,7],localhost", true);
    check_joins_as(me->rank, me->size);
}

static void the_innermost_launcher_counts(player *me)
{
    set_srun(me, 0, 1);
    set_torchrun(me);
    check_joins_as(me->rank, me->size);
    set_plait_run(me->size - 1 - me->rank, me->size, pid_of(me, 0));
    check_joins_as(me->size - 1 - me->rank, me->size);
}

static void two_jobs_on_one_host_stay_apart(player *me)
{
    set_plait_run(me->rank / 2, 2, pid_of(me, me->rank % 2));
    OK(plait_comm_init_env(NULL, &me->comm));
    int sum = me->rank;
    OK(plait_all_reduce(me->comm, &sum, &sum, 1, PLAIT_I32, PLAIT_SUM, NULL));
    CHECK_EQUAL(sum, me->rank % 2 == 0 ? 0 + 2 : 1 + 3);
}

static void with_no_launcher_a_process_is_alone(player *me)
{
    (void)me;
    check_joins_as(0, 1);
    set_number("SLURM_PROCID", 0); /* as in a batch script */
    setenv("RANK", "captain", true);
    check_joins_as(0, 1);
}

static void bad_variables_are_named(player *me)
{
    (void)me;
    setenv("WORLD_SIZE", "two", true);
    check_refused("WORLD_SIZE");
    set_number("WORLD_SIZE", 2);
    check_refused("RANK");
    set_number("RANK", 2);
    check_refused("RANK");
    set_number("RANK", 1);
    setenv("MASTER_ADDR", "127.0.0.1", true);
    check_refused("MASTER_PORT");
    set_number("PLAIT_RANK", 0);
    check_refused("PLAIT_SIZE");
}

/* ---- Real MPI launchers, which start this program again ---- */

enum { MPI_RANKS = 3 };

static int be_mpi_rank(const char *rank_variable)
{
    const char *rank = getenv(rank_variable);
    CHECK(rank != NULL);
    check_joins_as((int)strtol(rank, NULL, 10), MPI_RANKS);
    FILE *proof = fopen(text("rank-%s", rank), "we");
    CHECK(proof != NULL);
    return fclose(proof);
}

static void run_under(const char *launcher, const char *rank_variable)
{
    char program[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    run_program((const char *[]){launcher, "-n", text("%d", MPI_RANKS), program, AS_MPI_RANK,
                                 rank_variable, NULL});
    for (int r = 0; r < MPI_RANKS; r++)
        CHECK(access(text("rank-%d", r), F_OK) == 0);
}

static void under_open_mpi(player *me)
{
    (void)me;
    set_number("OMPI_ALLOW_RUN_AS_ROOT", 1);
    set_number("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", 1);
    set_number("OMPI_MCA_rmaps_base_oversubscribe", 1);
    setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe", true);
    run_under("mpirun.openmpi", "OMPI_COMM_WORLD_RANK");
}

static void under_mpich(player *me)
{
    (void)me;
    run_under("mpirun.mpich", "PMI_RANK");
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], AS_MPI_RANK) == 0)
        return be_mpi_rank(argv[2]);
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(under_plait_run, 3, .variant = ONE_HOST, .unjoined = true),
        ON_BOTH_LINKS(under_plait_run, 3, .variant = MANY_HOSTS, .unjoined = true),
        JOB(under_torchrun, 1, SHM, .up_to = 3, .variant = ONE_HOST, .unjoined = true),
        JOB(under_torchrun, 2, TCP4, .variant = MANY_HOSTS, .unjoined = true),
        JOB(under_torchrun, 3, TCP6, .variant = MANY_HOSTS, .unjoined = true),
        JOB(under_srun, 3, SHM, .variant = ONE_HOST, .unjoined = true),
        JOB(under_srun, 3, TCP4, .variant = MANY_HOSTS, .unjoined = true),
        JOB(the_innermost_launcher_counts, 2, SHM, .unjoined = true),
        JOB(two_jobs_on_one_host_stay_apart, 4, SHM, .unjoined = true),
        ALONE(with_no_launcher_a_process_is_alone),
        ALONE(bad_variables_are_named),
        ALONE(under_open_mpi),
        ALONE(under_mpich),
    };
    return RUN_JOBS(tests, argv);
}
