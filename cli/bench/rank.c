#include "rank.h"

#include "args.h"

#include <stdlib.h>
#include <unistd.h>

plait_comm *join_job(void)
{
    plait_comm *comm;
    if (plait_comm_init_env(NULL, &comm) == PLAIT_OK)
        return comm;
    complain("%s", plait_last_error());
    return NULL;
}

memory_budget budget_memory(const plait_comm *comm, double bytes_per_rank)
{
    const double gib = 1 << 30;
    const int own_host = plait_comm_host(comm, plait_comm_rank(comm));
    memory_budget budget = {.host_gib = (double)sysconf(_SC_PHYS_PAGES) *
                                        (double)sysconf(_SC_PAGESIZE) / gib};
    for (int rank = plait_comm_size(comm) - 1; rank >= 0; rank--) {
        if (plait_comm_host(comm, rank) == own_host) {
            budget.needed_gib += bytes_per_rank / gib;
            budget.lowest_rank = rank;
        }
    }
    return budget;
}

void *buffer_create(bool shared, size_t bytes)
{
    bytes += bytes == 0;
    if (!shared)
        return malloc(bytes);
    void *buffer;
    return plait_mem_alloc(bytes, &buffer) == PLAIT_OK ? buffer : NULL;
}

void buffer_destroy(bool shared, void *buffer)
{
    if (shared)
        plait_mem_free(buffer);
    else
        free(buffer);
}

static int by_value(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

double median(double *values, int count)
{
    qsort(values, count, sizeof(*values), by_value);
    return values[count / 2];
}
