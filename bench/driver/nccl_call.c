/* Times an 8-byte all-reduce through the NCCL drop-in and through plait, in turns. On one rank,
 * where nothing but the call itself takes time. */
#include "common.h"

#include <nccl/abi.h>
#include <plait/plait.h>

enum { TURNS = 101, CALLS = 5000 };

int main(void)
{
    plait_comm *ours;
    ncclComm_t theirs;
    must(plait_comm_init_all(1, NULL, &ours));
    if (ncclCommInitAll(&theirs, 1, NULL) != ncclSuccess)
        die("%s", ncclGetLastError(NULL));

    float in[2] = {1, 2}, out[2];
    for (int turn = 0; turn < TURNS; turn++) {
        const double start = now_s();
        for (int i = 0; i < CALLS; i++)
            must(plait_all_reduce(ours, in, out, 2, PLAIT_F32, PLAIT_SUM, NULL));
        const double middle = now_s();
        out[1] = 0;
        for (int i = 0; i < CALLS; i++)
            if (ncclAllReduce(in, out, 2, ncclFloat32, ncclSum, theirs, NULL) != ncclSuccess)
                die("%s", ncclGetLastError(theirs));
        const double end = now_s();
        if (out[1] != in[1])
            die("a wrong sum");
        printf("{\"plait\": %g, \"nccl\": %g}\n", (middle - start) / CALLS, (end - middle) / CALLS);
    }
    ncclCommDestroy(theirs);
    plait_comm_destroy(ours);
    return 0;
}
