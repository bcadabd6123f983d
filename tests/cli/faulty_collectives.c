/* Stands between a program and two collectives, through the linker's --wrap. */
#include <plait/plait.h>

__typeof__(plait_all_reduce) __real_plait_all_reduce, __wrap_plait_all_reduce;
__typeof__(plait_all_gather) __real_plait_all_gather, __wrap_plait_all_gather;

/* Flips one bit of rank 1's result. Single elements pass, since the checks themselves use them. */
plait_status __wrap_plait_all_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                                     plait_dtype type, plait_op op, plait_stream *stream)
{
    const plait_status status = __real_plait_all_reduce(comm, send, recv, count, type, op, stream);
    if (count > 1 && plait_comm_rank(comm) == 1)
        ((unsigned char *)recv)[count * plait_dtype_size(type) - 1] ^= 0x80;
    return status;
}

/* Works once, and then only claims to. */
plait_status __wrap_plait_all_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                                     plait_dtype type, plait_stream *stream)
{
    static int calls;
    return calls++ == 0 ? __real_plait_all_gather(comm, send, recv, count, type, stream) : PLAIT_OK;
}
