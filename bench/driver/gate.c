#include "gate.h"

#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

static atomic_ulong *arrivals; /* shared by all ranks; it only grows */
static unsigned long awaited;
static int ranks;
static bool yields;

/* MPI's own shared windows are not available when it is confined to TCP. */
void gate_create(bool crowded)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    yields = crowded;

    char path[64] = "";
    if (rank == 0) {
        const int memory = memfd_create("gate", MFD_CLOEXEC);
        if (memory < 0 || ftruncate(memory, sizeof(*arrivals)) != 0)
            die("cannot make shared memory: %s", strerror(errno));
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), memory);
    }
    MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        die("cannot open %s: %s", path, strerror(errno));
    arrivals = mmap(NULL, sizeof(*arrivals), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (arrivals == MAP_FAILED)
        die("cannot map %s: %s", path, strerror(errno));
    close(fd);
}

static void pass(bool drive_mpi)
{
    awaited += ranks;
    atomic_fetch_add(arrivals, 1);
    while (atomic_load(arrivals) < awaited) {
        int found;
        if (drive_mpi)
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        if (yields)
            sched_yield();
    }
}

void gate_start(void)
{
    pass(false);
}

/* An MPI call may return with data still queued, which moves only inside a later call. */
void gate_finish(void)
{
    pass(true);
}
