/* Adds up every rank's number, counting from 1. */
#include <stdio.h>

#include <plait/plait.h>

int main(void)
{
    plait_comm *comm;
    plait_status status = plait_comm_init_env(NULL, &comm);
    int32_t sum = plait_comm_rank(comm) + 1;
    if (status == PLAIT_OK)
        status = plait_all_reduce(comm, &sum, &sum, 1, PLAIT_I32, PLAIT_SUM, NULL);
    if (status == PLAIT_OK)
        printf("sum %d\n", sum);
    else
        fprintf(stderr, "%s\n", plait_last_error());
    plait_comm_destroy(comm);
    return status != PLAIT_OK;
}
