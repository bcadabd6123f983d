/* Times plait and the MPI that launched it in alternating short bursts, in the same processes and
 * on the same buffers, because a machine's speed drifts by more than the libraries differ.
 *
 *     mpirun -n N versus alone|crowded|pinned SECONDS MIN_PAIRS WORKLOAD...
 *
 * For each workload, rank 0 prints a line of JSON with each burst's seconds per operation. MPI has
 * no 16-bit floats, so there the rival is plait itself, on as many bytes of f32. */
#include <errno.h>
#include <mpi.h>
#include <sched.h>
#include <string.h>

#include "calls.h"
#include "common.h"
#include "gate.h"
#include "values.h"

enum {
    MAX_PAIRS = 500,
    MAX_CALLS = 1 << 14,
    /* Up to here a gate costs more than rewriting the input, so calls are timed back to back. */
    BACK_TO_BACK_BYTES = 16 << 10,
    SLOW_ANYWAY_BYTES = 2 << 20,
};

typedef struct contender {
    plait_comm *comm; /* NULL for MPI */
    workload work;
} contender;

typedef struct effort {
    double burst_s, workload_s;
    int min_pairs;
} effort;

/* Counts calls, so that no two in a row have the same input. */
static unsigned round_number;

static void call(const contender *side, int root)
{
    if (side->comm != NULL)
        call_plait(side->comm, &side->work, root);
    else
        call_mpi(&side->work, root);
}

static void keep_slowest(double *seconds, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, seconds, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

/* The root moves with every call, so a rooted operation cannot run ahead as a stream of sends. */
static double time_back_to_back(const contender *side, int calls, int *root)
{
    gate_start();
    const double start = now_s();
    for (int i = 0; i < calls; i++) {
        *root = *root + 1 == side->work.ranks ? 0 : *root + 1;
        values_write(&side->work, ++round_number);
        call(side, *root);
    }
    double seconds = now_s() - start;
    gate_finish();
    keep_slowest(&seconds, 1);
    return seconds;
}

static double time_one_by_one(const contender *side, int calls, int *root)
{
    static double seconds[MAX_CALLS];
    for (int i = 0; i < calls; i++) {
        *root = (*root + 1) % side->work.ranks;
        values_write(&side->work, ++round_number);
        gate_start();
        const double start = now_s();
        call(side, *root);
        seconds[i] = now_s() - start;
        gate_finish();
    }
    keep_slowest(seconds, calls);
    double total = 0;
    for (int i = 0; i < calls; i++)
        total += seconds[i];
    return total;
}

/* Returns the slowest rank's seconds per call, the same on every rank. */
static double burst(const contender *side, int calls, int root)
{
    const workload *work = &side->work;
    const double seconds = work->bytes <= BACK_TO_BACK_BYTES ? time_back_to_back(side, calls, &root)
                                                             : time_one_by_one(side, calls, &root);
    if (!values_right(work, round_number, root))
        die("%s gave rank %d a wrong result", side->comm != NULL ? "plait" : "MPI", work->rank);
    return seconds / calls;
}

/* Warms both sides up, and finds how many calls keep the slower one busy for a burst. */
static int calls_per_burst(const contender sides[2], double burst_s)
{
    workload_touch(&sides[0].work);
    bool was_nearly_enough = sides[0].work.bytes >= SLOW_ANYWAY_BYTES;
    for (int calls = 1;; calls *= 2) {
        const double ours = burst(&sides[0], calls, 0), theirs = burst(&sides[1], calls, 0);
        const double seconds = calls * (ours > theirs ? ours : theirs);
        /* One long burst alone may only have been opening connections, or been preempted. */
        if (calls == MAX_CALLS || (was_nearly_enough && seconds > burst_s))
            return calls;
        was_nearly_enough = seconds > burst_s / 4;
    }
}

static void print_array(const char *name, const double *values, int count)
{
    printf(", \"%s\": [", name);
    for (int i = 0; i < count; i++)
        printf("%s%.4e", i > 0 ? ", " : "", values[i]);
    printf("]");
}

static void compare(plait_comm *comm, const char *text, effort effort)
{
    contender sides[2] = {{.comm = comm}};
    workload_create(&sides[0].work, text, plait_comm_rank(comm), plait_comm_size(comm));
    const workload *work = &sides[0].work;
    sides[1].work = *work;
    if (work->type != PLAIT_F32) {
        sides[1].comm = comm;
        sides[1].work.type = PLAIT_F32;
        sides[1].work.send_count = sides[1].work.recv_count = work->bytes / sizeof(float);
    }

    const int calls = calls_per_burst(sides, effort.burst_s);
    const double start = now_s();
    double seconds[2][MAX_PAIRS], elapsed = 0;
    int pairs = 0;
    for (; pairs < MAX_PAIRS && (pairs < effort.min_pairs || elapsed < effort.workload_s);
         pairs++) {
        const int first = pairs % 2, root = pairs / 2 % work->ranks;
        seconds[first][pairs] = burst(&sides[first], calls, root);
        seconds[!first][pairs] = burst(&sides[!first], calls, root);
        elapsed = now_s() - start;
        keep_slowest(&elapsed, 1);
    }

    if (work->rank == 0) {
        printf("{\"workload\": \"%s\"", text);
        print_array("plait", seconds[0], pairs);
        print_array("rival", seconds[1], pairs);
        printf("}\n");
        fflush(stdout);
    }
    workload_destroy(&sides[0].work);
}

/* Deals ranks out over the cores that they inherited, which mpirun's own binding would ignore. */
static void pin(int rank)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
        die("cannot read the affinity: %s", strerror(errno));
    int before_ours = rank % CPU_COUNT(&cores), core = 0;
    while (!CPU_ISSET(core, &cores) || before_ours-- > 0)
        core++;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof(cores), &cores) != 0)
        die("cannot bind to core %d: %s", core, strerror(errno));
}

static plait_comm *join(int rank, int ranks)
{
    plait_unique_id id;
    if (rank == 0)
        must(plait_unique_id_create(&id));
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    gate_finish();
    plait_comm *comm;
    must(plait_comm_init_rank(&id, rank, ranks, NULL, &comm));
    return comm;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        die("usage: versus alone|crowded|pinned SECONDS MIN_PAIRS WORKLOAD...");
    const bool crowded = strcmp(argv[1], "alone") != 0;
    /* Crowded ranks need several turns on a core before a burst says anything. */
    const effort effort = {crowded ? 4e-3 : 5e-4, strtod(argv[2], NULL),
                           (int)strtol(argv[3], NULL, 10)};

    int rank, ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (strcmp(argv[1], "pinned") == 0)
        pin(rank);
    gate_create(crowded);
    values_init();

    plait_comm *comm = join(rank, ranks);
    for (int i = 4; i < argc; i++)
        compare(comm, argv[i], effort);
    must(plait_comm_finalize(comm));
    must(plait_comm_destroy(comm));
    MPI_Finalize();
    return EXIT_SUCCESS;
}
