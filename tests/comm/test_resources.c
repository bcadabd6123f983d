/* What the library takes from a process and its host, and that it gives it all back. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define STATUS "/proc/self/status"

/* It looks at this process's mappings, since other programs may use /dev/shm meanwhile. */
static void shared_memory_has_no_name(player *me)
{
    void *buffer;
    OK(plait_mem_alloc(MIB, &buffer));
    check_each_kind(me->comm, 100 * KIB);
    CHECK(count_lines("/proc/self/maps", "/memfd:") > 0);
    CHECK_EQUAL(count_lines("/proc/self/maps", "/dev/shm"), 0);
    CHECK_EQUAL(count_lines("/proc/self/maps", "/SYSV"), 0);
    CHECK_EQUAL(count_lines("/proc/self/maps", getenv("HOME")), 0);
    CHECK_EQUAL(count_lines("/proc/sysvipc/shm", text(" %d ", pid_of(me, me->rank))), 0);
    CHECK_EQUAL(count_entries("."), 0);
    OK(plait_mem_free(buffer));
}

static void waiting_is_free(player *me)
{
    enum { BLOCKED, RECEIVING, IN_BACKGROUND, ON_STREAM, LATE };
    const double idle_seconds = 1.5;
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    check_each_kind(me->comm, 100);
    plait_request *request = NULL;
    meet(me);

    const double start = seconds_now(), start_cpu = cpu_seconds();
    if (me->rank == LATE) {
        await_posts(me, LATE);
        sleep_seconds(idle_seconds);
        OK(plait_send(me->comm, NULL, 0, PLAIT_U8, RECEIVING, 0, NULL));
    }
    post(me);
    if (me->rank == RECEIVING)
        OK(plait_recv(me->comm, NULL, 0, PLAIT_U8, PLAIT_ANY_SOURCE, 0, NULL, NULL));
    OK(plait_group_begin());
    OK(plait_barrier(me->comm, me->rank == ON_STREAM ? stream : NULL));
    OK(plait_group_end(me->rank == IN_BACKGROUND ? &request : NULL));
    OK(plait_stream_synchronize(stream));
    if (me->rank == IN_BACKGROUND) {
        await_posts(me, LATE + 1);
        OK(plait_request_wait(request));
    }

    const double used = cpu_seconds() - start_cpu, waited = seconds_now() - start;
    if (used > waited / 100)
        FAIL("%.1f ms of CPU time went into a wait of %.2f s", used * 1e3, waited);
    plait_request_free(request);
    OK(plait_stream_destroy(stream));
}

/* Its share of shared memory, which the kernel divides among those that map it, and the heap. */
static size_t memory_in_use(void)
{
    return read_field("/proc/self/smaps_rollup", "Pss_Shmem:", 10) * KIB + heap_in_use();
}

/* The peak of the resident set catches scratch memory that is freed before the call returns. */
static void memory_is_bounded_at_large_sizes(player *me)
{
    const size_t bytes = 32 * MIB, count = bytes / sizeof(float), block = count / me->size;
    float *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    madvise(buffer, bytes, MADV_HUGEPAGE);
    memset(buffer, 0, bytes);
    float *own = buffer + me->rank * block;
    const size_t before = memory_in_use();

    plait_comm *comm = me->comm = join_new(me, NULL);
    OK(plait_all_reduce(comm, buffer, buffer, count, PLAIT_F32, PLAIT_SUM, NULL));
    OK(plait_reduce(comm, buffer, buffer, count, PLAIT_F32, PLAIT_SUM, 1, NULL));
    OK(plait_broadcast(comm, buffer, buffer, count, PLAIT_F32, 2, NULL));
    OK(plait_all_gather(comm, own, buffer, block, PLAIT_F32, NULL));
    OK(plait_reduce_scatter(comm, buffer, own, block, PLAIT_F32, PLAIT_SUM, NULL));
    OK(plait_all_to_all(comm, buffer, buffer, block, PLAIT_F32, NULL));
    OK(plait_gather(comm, own, buffer, block, PLAIT_F32, 3, NULL));
    OK(plait_scatter(comm, buffer, own, block, PLAIT_F32, 4, NULL));
    OK(plait_group_begin());
    for (int r = 0; r < me->size; r++) {
        if (r == me->rank)
            continue;
        OK(plait_send(comm, own, block, PLAIT_F32, r, 0, NULL));
        OK(plait_recv(comm, buffer + r * block, block, PLAIT_F32, r, 0, NULL, NULL));
    }
    OK(plait_group_end(NULL));

    meet(me);
    const size_t kept = memory_in_use() - before, resident = read_field(STATUS, "VmRSS:", 10) * KIB;
    const size_t peak = read_field(STATUS, "VmHWM:", 10) * KIB;
    const size_t transient = peak > resident ? peak - resident : 0;
    meet(me);
    if (kept + transient >= 16 * MIB)
        FAIL("the library holds %zu KiB, and held %zu KiB more at its peak", kept / KIB,
             transient / KIB);
    munmap(buffer, bytes);
}

static void many_subgroups_fit_the_usual_descriptor_limit(player *me)
{
    enum { SUBGROUPS = 50 };
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    me->comm = join_new(me, NULL);
    check_call(me->comm, plain_call(ALL_TO_ALL, 1));
    plait_comm *children[SUBGROUPS];
    for (int i = 0; i < SUBGROUPS; i++) {
        const int color = (int)(mix(i, me->rank) % (1 + i % 8));
        OK(plait_comm_split(me->comm, color, 0, NULL, &children[i]));
    }
    for (int i = 0; i < SUBGROUPS; i++)
        check_call(children[i], plain_call(i % 10 == 5 ? SHIFT : ALL_REDUCE, 4));
    meet(me);
    for (int i = 0; i < SUBGROUPS; i++)
        OK(plait_comm_destroy(children[i]));
}

/* ---- Leaks ---- */

/* Every way to make a communicator, to use it and to end it comes round within 12 cycles. */
static void run_cycles(const player *me, int cycles)
{
    for (int i = 0; i < cycles; i++) {
        plait_comm *comm = NULL;
        if (i % 3 == 0)
            comm = join_new(me, NULL);
        else if (i % 3 == 1)
            comm = duplicate(me);
        else
            OK(plait_comm_subset(me->comm, (int[]){1, 0}, 2, NULL, &comm));

        call c = plain_call(i % 2 ? ALL_REDUCE : SHIFT, 16);
        c.root = 1;
        c.op = PREMUL_SUM;
        c.memory = FROM_EITHER;
        trial *t = trial_prepare(comm, c);
        plait_request *request = trial_request(t);
        OK(plait_request_wait(request));
        plait_request_free(request);
        trial_finish(t);

        if (i % 4 == 0) {
            FAILS(plait_broadcast(comm, NULL, NULL, 0, PLAIT_U8, plait_comm_rank(comm), NULL),
                  PLAIT_ERR_MISMATCH, "root");
        } else if (i % 4 == 1) {
            meet(me);
            OK(plait_comm_abort(comm));
        } else if (i % 4 == 2) {
            OK(plait_comm_finalize(comm));
        }
        OK(plait_comm_destroy(comm));
    }
    check_usable(me->comm);
    meet(me);
}

/* malloc counts its own caches as in use, and they fill by fits and starts. A leak is steady, so
 * one batch that leaves the heap no larger rules it out. */
static void run_batches_until_the_heap_is_level(const player *me, int least_cycles)
{
    enum { BATCH = 120 };
    bool level = false;
    for (int cycles = 0; cycles < least_cycles || !all_say(me, level); cycles += BATCH) {
        if (cycles > 5 * least_cycles)
            FAIL("a rank's heap grows with every %d communicators", BATCH);
        const size_t before = heap_in_use();
        run_cycles(me, BATCH);
        level |= heap_in_use() <= before;
    }
}

/* The endpoint, its threads and its connections stay by design, hence the warm-up. */
static void a_thousand_communicators_leak_nothing(player *me)
{
    run_cycles(me, 60);
    const int descriptors = count_descriptors(), threads = count_threads();
    const int shared_mappings = count_lines("/proc/self/maps", "/memfd:");
    const int mappings = count_lines("/proc/self/maps", "");
    const size_t heap = heap_in_use();

    run_batches_until_the_heap_is_level(me, 1000);
    note("comparing with %d descriptors, %d mappings and %zu bytes; now %d, %d and %zu",
         descriptors, mappings, heap, count_descriptors(), count_lines("/proc/self/maps", ""),
         heap_in_use());
    EVENTUALLY(count_descriptors() <= descriptors);
    EVENTUALLY(count_threads() <= threads);
    EVENTUALLY(count_lines("/proc/self/maps", "/memfd:") <= shared_mappings);
    /* The slack is for what malloc keeps for itself. */
    EVENTUALLY(count_lines("/proc/self/maps", "") <= mappings + 50);
    EVENTUALLY(heap_in_use() < heap + 128 * KIB);
    meet(me);
}

static void no_descriptors_left_is_a_clear_error(player *me)
{
    (void)me;
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    plait_comm *comms[2];
    plait_status status = PLAIT_ERR_SYSTEM;
    for (rlim_t limit = 3; status != PLAIT_OK; limit++) {
        note("with %d descriptors allowed", (int)limit);
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}) == 0);
        plait_unique_id id;
        status = plait_unique_id_create(&id);
        if (status != PLAIT_OK)
            FAILS(status, PLAIT_ERR_SYSTEM, "ulimit -n");
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    OK(plait_comm_init_all(2, NULL, comms));
    OK(plait_comm_destroy(comms[0]));
    OK(plait_comm_destroy(comms[1]));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(shared_memory_has_no_name, 3, SHM),
        ON_BOTH_LINKS(waiting_is_free, 5),
        ON_BOTH_LINKS(memory_is_bounded_at_large_sizes, 8, .unjoined = true),
        ON_BOTH_LINKS(many_subgroups_fit_the_usual_descriptor_limit, 32, .unjoined = true),
        ON_BOTH_LINKS(a_thousand_communicators_leak_nothing, 2),
        ALONE(no_descriptors_left_is_a_clear_error),
    };
    return RUN_JOBS(tests, argv);
}
