/* Sums a number from each rank: plait run -n 4 ./hello */
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>

static void check(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "%s\n", plait_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    plait_comm *comm;
    check(plait_comm_init_env(NULL, &comm));

    const int rank = plait_comm_rank(comm);
    float value = (float)rank + 1;
    check(plait_all_reduce(comm, &value, &value, 1, PLAIT_F32, PLAIT_SUM, NULL));
    printf("rank %d of %d: the sum is %g\n", rank, plait_comm_size(comm), value);

    check(plait_comm_destroy(comm));
    return EXIT_SUCCESS;
}
