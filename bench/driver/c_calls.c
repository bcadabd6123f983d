/* A library for python_calls.py: the same calls as there, made from C in the same process. */
#include <plait/plait.h>

#include "common.h"

double time_c_calls(int calls);

double time_c_calls(int calls)
{
    static plait_comm *comm;
    static float values[2];
    if (comm == NULL)
        must(plait_comm_init_env(NULL, &comm));
    must(plait_barrier(comm, NULL));
    const double start = now_s();
    for (int i = 0; i < calls; i++)
        must(plait_all_reduce(comm, values, values, 2, PLAIT_F32, PLAIT_SUM, NULL));
    return (now_s() - start) / calls;
}
