#include <plait/plait.h>

#include "common.h"
#include "recovery.h"

static plait_comm *comm;

bool try_sum(double own, double *sum)
{
    return plait_all_reduce(comm, &own, sum, 1, PLAIT_F64, PLAIT_SUM, NULL) == PLAIT_OK;
}

/* As with MPI, the old communicator is left for the exit to free. */
void recover(void)
{
    plait_comm *survivors;
    must(plait_comm_shrink(comm, NULL, NULL, &survivors));
    comm = survivors;
}

int main(void)
{
    must(plait_comm_init_env(NULL, &comm));
    time_recovery(plait_comm_rank(comm), plait_comm_size(comm));
    must(plait_comm_destroy(comm));
    return EXIT_SUCCESS;
}
