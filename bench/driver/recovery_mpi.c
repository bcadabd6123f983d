#include <mpi.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include "common.h"
#include "recovery.h"

static MPI_Comm comm;

bool try_sum(double own, double *sum)
{
    return MPI_Allreduce(&own, sum, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS;
}

void recover(void)
{
    MPI_Comm survivors;
    MPIX_Comm_revoke(comm);
    if (MPIX_Comm_shrink(comm, &survivors) != MPI_SUCCESS)
        die("MPIX_Comm_shrink failed");
    comm = survivors;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    time_recovery(rank, size);
    _Exit(EXIT_SUCCESS); /* after a death, MPI_Finalize sometimes never returns */
}
