/* The same as first_plait.c, for MPI. It is not linked with plait, which would slow its start. */
#include <mpi.h>

#include "common.h"

int main(void)
{
    const float one = 1;
    float sum;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(&one, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    printf("{\"finished\": %.6f, \"sum\": %g}\n", now_s(), sum);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
