/* Prints the moment at which this rank's first all-reduce finished. */
#include <plait/plait.h>

#include "common.h"

int main(void)
{
    const float one = 1;
    float sum;
    plait_comm *comm;
    must(plait_comm_init_env(NULL, &comm));
    must(plait_all_reduce(comm, &one, &sum, 1, PLAIT_F32, PLAIT_SUM, NULL));
    printf("{\"finished\": %.6f, \"sum\": %g}\n", now_s(), sum);
    must(plait_comm_destroy(comm));
    return EXIT_SUCCESS;
}
