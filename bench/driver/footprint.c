/* Prints what plait costs this rank: memory after the given workloads, and CPU time while it waits.
 *
 *     plait run -n N footprint WORKLOAD... */
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include <plait/plait.h>

#include "calls.h"
#include "common.h"
#include "values.h"

enum { IDLE_S = 2 };

static long read_bytes(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        die("cannot open %s: %s", path, strerror(errno));
    char line[256];
    while (fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, field, strlen(field)) == 0) {
            fclose(file);
            return strtol(line + strlen(field), NULL, 10) * 1024;
        }
    }
    die("%s has no %s", path, field);
}

/* Private memory, and this rank's share of what several ranks map. */
static long held_bytes(void)
{
    return read_bytes("/proc/self/smaps_rollup", "Pss_Anon:") +
           read_bytes("/proc/self/smaps_rollup", "Pss_Shmem:");
}

static void forget_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (file == NULL || fputs("5", file) < 0 || fclose(file) != 0)
        die("cannot reset the peak of resident memory: %s", strerror(errno));
}

/* All that the process held at its peak during the workload, less the workload's own buffers. */
static long peak_bytes(plait_comm *comm, const char *text)
{
    workload work;
    workload_create(&work, text, plait_comm_rank(comm), plait_comm_size(comm));
    const long before_buffers = held_bytes();
    workload_touch(&work);
    const long buffers = held_bytes() - before_buffers;
    forget_peak();
    must(plait_barrier(comm, NULL));

    for (int root = 0; root < 2; root++) {
        values_write(&work, root);
        call_plait(comm, &work, root);
        if (!values_right(&work, root, root))
            die("%s gave rank %d a wrong result", text, work.rank);
    }
    must(plait_barrier(comm, NULL));
    const long given_back =
        read_bytes("/proc/self/status", "VmHWM:") - read_bytes("/proc/self/status", "VmRSS:");
    const long peak = held_bytes() + given_back - buffers;
    workload_destroy(&work);
    return peak;
}

/* The share of a core that all threads use while rank 0 is late. */
static double idle_share(plait_comm *comm)
{
    must(plait_barrier(comm, NULL));
    const double start = now_s(), cpu_start = clock_s(CLOCK_PROCESS_CPUTIME_ID);
    if (plait_comm_rank(comm) == 0)
        sleep(IDLE_S);
    must(plait_barrier(comm, NULL));
    return (clock_s(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / (now_s() - start);
}

int main(int argc, char **argv)
{
    /* Freed buffers must go back to the system, or they would count as the library's. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    values_init();
    const long baseline = held_bytes();
    plait_comm *comm;
    must(plait_comm_init_env(NULL, &comm));

    long most = held_bytes();
    for (int i = 1; i < argc; i++) {
        const long peak = peak_bytes(comm, argv[i]);
        most = peak > most ? peak : most;
    }
    printf("{\"memory_bytes\": %ld, \"idle_share\": %.6f}\n", most - baseline, idle_share(comm));
    must(plait_comm_destroy(comm));
    return EXIT_SUCCESS;
}
