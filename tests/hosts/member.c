/* A rank of a job with two ranks on each host, under any launcher. */
#include "support/check.h"
#include "support/trial.h"

#include <stdio.h>

int main(void)
{
    plait_comm *comm;
    OK(plait_comm_init_env(NULL, &comm));
    for (int r = 0; r < plait_comm_size(comm); r++)
        CHECK_EQUAL(plait_comm_host(comm, r), r / 2);
    check_each_kind(comm, 100);
    call large = plain_call(ALL_REDUCE, 100 * KIB);
    large.memory = FROM_EITHER;
    check_call(comm, large);
    OK(plait_comm_finalize(comm));
    printf("rank %d is right\n", plait_comm_rank(comm));
    OK(plait_comm_destroy(comm));
    return 0;
}
