/* An NCCL program with its buffers on a GPU, which is the double of the CUDA driver. */
#include "device/cuda_api.h"
#include "doubles/machine.h"
#include "nccl_trial.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

#define DECLARE(type, name, parameters) type name parameters;
CUDA_CALLS(DECLARE, DECLARE)

#define CU(call) CHECK((call) == 0)

static void *allocate(size_t bytes)
{
    CUdeviceptr buffer;
    CU(cuMemAlloc_v2(&buffer, bytes));
    return (void *)buffer;
}

static void release(void *buffer)
{
    CU(cuMemFree_v2((CUdeviceptr)buffer));
}

static CUstream stream;

/* On the calls' stream, so a call that did not hold it would leave a wrong result. */
static void copy(void *to, const void *from, size_t bytes)
{
    CU(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
    CU(cuStreamSynchronize(stream));
}

static const memory gpu_memory = {allocate, release, copy, copy};

static ncclComm_t join_on_own_gpu(void)
{
    CUcontext context;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, my_rank + 1));
    CU(cuCtxSetCurrent(context));
    CU(cuStreamCreate(&stream, 1));
    ncclComm_t comm = join_job();
    int device;
    NCCL(ncclCommCuDevice(comm, &device));
    CHECK(device == my_rank + 1);
    return comm;
}

static void send_to_self(ncclComm_t comm)
{
    trial t = {RING, PLAIT_U8, .count = 100, .size = 1, .memory = &gpu_memory};
    trial_begin(&t);
    NCCL(ncclGroupStart());
    NCCL(ncclSend(t.send, t.count, ncclUint8, my_rank, comm, (cudaStream_t)stream));
    NCCL(ncclRecv(t.recv, t.count, ncclUint8, my_rank, comm, (cudaStream_t)stream));
    NCCL(ncclGroupEnd());
    trial_end(&t);
}

/* Takes the number of calls between kills of a server, or 0. */
static void every_call(void)
{
    ncclComm_t comm = join_on_own_gpu();
    const memory *kinds[] = {&gpu_memory,
                             &(memory){nccl_memory.allocate, nccl_memory.release, copy, copy}};
    for (int seed = 0; seed < 60; seed++) {
        trial t = trial_at_random(seed, my_rank, job_size, 1 << 16, kinds[seed % 2]);
        trial_begin(&t);
        const int server =
            scene_argument(0) > 0 && seed % scene_argument(0) == my_rank + 1 ? server_pid() : 0;
        if (server != 0)
            kill(server, SIGKILL);
        NCCL(trial_call(&t, comm, (cudaStream_t)stream));
        trial_end(&t);
    }
    send_to_self(comm);
    /* The vendor's library was found behind the drop-in, and by no client of a proxy. */
    CHECK((double_calls("ncclAllGather") > 0) == (getenv("PLAIT_PROXY") == NULL));

    int on_host = 1;
    NCCL(ncclAllReduce(&on_host, &on_host, 1, ncclInt32, ncclSum, comm, (cudaStream_t)stream));
    CHECK(on_host == job_size);
    NCCL(ncclCommDestroy(comm));
}

/* As PyTorch does, with a folder that is in no search path. */
static void the_program_loads_nccl_itself(void)
{
    CHECK(dlopen("private/libnccl.so.2", RTLD_NOW) != NULL);
    every_call();
}

int main(int argc, char **argv)
{
    const scene scenes[] = {SCENE(every_call), SCENE(the_program_loads_nccl_itself)};
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}
