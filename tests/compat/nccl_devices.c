/* A CUDA program that launches no kernel, on two host devices. */
#include "nccl_trial.h"

#include <semaphore.h>
#include <string.h>

#define CUDA(call) CHECK((call) == cudaSuccess)

static void *allocate(size_t bytes)
{
    void *buffer;
    CUDA(cudaMalloc(&buffer, bytes));
    return buffer;
}

static void release(void *buffer)
{
    CUDA(cudaFree(buffer));
}

static void copy(void *to, const void *from, size_t bytes)
{
    CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

static const memory device_memory = {allocate, release, copy, copy};

static void devices_and_memory(void)
{
    int value;
    struct cudaDeviceProp properties;
    CUDA(cudaGetDeviceCount(&value));
    CHECK(value == 2);
    CHECK(cudaSetDevice(2) == cudaErrorInvalidDevice);
    CHECK(cudaPeekAtLastError() == cudaErrorInvalidDevice);
    CHECK(cudaGetLastError() == cudaErrorInvalidDevice);
    CUDA(cudaGetLastError());
    CUDA(cudaSetDevice(1));
    CUDA(cudaGetDeviceProperties(&properties, 1));
    CHECK(strstr(properties.name, "plait") != NULL && properties.totalGlobalMem > 1 << 28);
    CHECK(properties.major == 9 && properties.minor == 0 && properties.warpSize == 32);
    CHECK(properties.maxThreadsPerBlock == 1024 && properties.multiProcessorCount > 0);
    CHECK(properties.pciBusID == 1 && properties.unifiedAddressing && properties.canMapHostMemory);
    CUDA(cudaDeviceGetAttribute(&value, cudaDevAttrComputeCapabilityMajor, 0));
    CHECK(value == 9);
    size_t free_bytes, total_bytes;
    CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
    CHECK(free_bytes <= total_bytes && total_bytes == properties.totalGlobalMem);

    char *on_device = allocate(100);
    void *pinned;
    struct cudaPointerAttributes found;
    CUDA(cudaMallocHost(&pinned, 100));
    CUDA(cudaPointerGetAttributes(&found, on_device + 99));
    CHECK(found.type == cudaMemoryTypeDevice && found.device == 1);
    CUDA(cudaPointerGetAttributes(&found, pinned));
    CHECK(found.type == cudaMemoryTypeHost && found.hostPointer == pinned);
    CUDA(cudaPointerGetAttributes(&found, &found));
    CHECK(found.type == cudaMemoryTypeUnregistered);
    CHECK(cudaFree(on_device + 1) == cudaErrorInvalidValue);
    CHECK(cudaMalloc(&pinned, SIZE_MAX / 2) == cudaErrorMemoryAllocation);
    CHECK(cudaStreamSynchronize((cudaStream_t)&found) == cudaErrorInvalidResourceHandle);
    CUDA(cudaDeviceReset());
    CUDA(cudaGetDevice(&value));
    CHECK(value == 1 && cudaFree(on_device) == cudaErrorInvalidValue);
}

static void wait_at(void *gate)
{
    CHECK(sem_wait(gate) == 0);
    nap_us(20000);
}

static void streams_keep_order(void)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    cudaStream_t first, second;
    cudaEvent_t start, filled;
    char *on_device = allocate(4), *pinned, seen[4];
    CUDA(cudaMallocHost((void **)&pinned, 4));
    CUDA(cudaStreamCreate(&first));
    CUDA(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&filled));

    float ms;
    CUDA(cudaMemset(on_device, 1, 4));
    CUDA(cudaEventRecord(start, NULL));
    CUDA(cudaLaunchHostFunc(first, wait_at, &gate));
    CUDA(cudaMemsetAsync(on_device, 2, 4, first));
    CUDA(cudaEventRecord(filled, first));
    CUDA(cudaStreamWaitEvent(second, filled, 0));
    CUDA(cudaMemcpyAsync(pinned, on_device, 4, cudaMemcpyDeviceToHost, second));
    CHECK(cudaStreamQuery(second) == cudaErrorNotReady &&
          cudaStreamQuery(NULL) == cudaErrorNotReady);
    CHECK(cudaEventQuery(filled) == cudaErrorNotReady);
    CHECK(cudaEventElapsedTime(&ms, start, filled) == cudaErrorNotReady);
    CUDA(cudaGetLastError());

    sem_post(&gate);
    copy(seen, on_device, 4); /* the default stream waits for `first` */
    CUDA(cudaStreamSynchronize(second));
    CHECK(seen[3] == 2 && pinned[3] == 2);
    CUDA(cudaEventElapsedTime(&ms, start, filled));
    CHECK(ms >= 20);

    /* Pageable memory may be used again as soon as the call returns. */
    sem_post(&gate);
    CUDA(cudaLaunchHostFunc(second, wait_at, &gate));
    memset(seen, 3, 4);
    CUDA(cudaMemcpyAsync(on_device, seen, 4, cudaMemcpyHostToDevice, second));
    memset(seen, 4, 4);
    CUDA(cudaDeviceSynchronize());
    copy(seen, on_device, 4);
    CHECK(seen[0] == 3);

    CUDA(cudaEventDestroy(start));
    CUDA(cudaEventDestroy(filled));
    CUDA(cudaStreamDestroy(first));
    CUDA(cudaStreamDestroy(second));
    CUDA(cudaFreeHost(pinned));
    release(on_device);
}

static void one_process_with_all_devices(void)
{
    ncclComm_t comms[3];
    cudaStream_t streams[2];
    GIVES(ncclCommInitAll(comms, 3, NULL), ncclInvalidArgument, "--host-devices");
    NCCL(ncclCommInitAll(comms, 2, NULL));
    for (int r = 0; r < 2; r++) {
        CUDA(cudaSetDevice(r));
        CUDA(cudaStreamCreate(&streams[r]));
    }
    for (int seed = 0; seed < 60; seed++) {
        trial trials[2];
        NCCL(ncclGroupStart());
        for (int r = 0; r < 2; r++) {
            CUDA(cudaSetDevice(r));
            trials[r] = trial_at_random(seed, r, 2, 1 << 18, &device_memory);
            trial_begin(&trials[r]);
            NCCL(trial_call(&trials[r], comms[r], seed % 3 != 0 ? streams[r] : NULL));
        }
        NCCL(ncclGroupEnd());
        for (int r = 0; r < 2; r++) {
            CUDA(cudaSetDevice(r));
            trial_end(&trials[r]);
        }
    }
    for (int r = 0; r < 2; r++) {
        NCCL(ncclCommDestroy(comms[r]));
        CUDA(cudaStreamDestroy(streams[r]));
    }
}

static void calls_follow_their_stream(void)
{
    CUDA(cudaSetDevice(my_rank));
    ncclComm_t comm = join_job();
    int device;
    NCCL(ncclCommCuDevice(comm, &device));
    CHECK(device == my_rank);
    sem_t gate;
    sem_init(&gate, 0, 1);
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    char *x = allocate(8), sum[8];
    CUDA(cudaMemset(x, 0, 8));
    CUDA(cudaLaunchHostFunc(stream, wait_at, &gate));
    CUDA(cudaMemsetAsync(x, 3 + my_rank, 8, stream));
    NCCL(ncclAllReduce(x, x, 8, ncclInt8, ncclSum, comm, stream));
    CUDA(cudaMemcpyAsync(sum, x, 8, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    CHECK(sum[7] == 7);
    GIVES(ncclBcast(x, 8, ncclInt8, 0, comm, (cudaStream_t)x), ncclInvalidArgument, "stream");
    NCCL(ncclCommDestroy(comm));
    CUDA(cudaStreamDestroy(stream));
    release(x);
}

/* A call that a peer spoils shows on its stream; one that the program cancels does not. */
static void failures_on_streams(void)
{
    ncclComm_t comms[2];
    cudaStream_t stream;
    CUDA(cudaStreamCreate(&stream));
    char *x = allocate(1);
    for (int way = 0; way < 3; way++) {
        NCCL(ncclCommInitAll(comms, 2, NULL));
        NCCL(ncclBcast(x, 1, ncclInt8, 0, comms[0], stream));
        CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);
        NCCL(way == 2 ? ncclCommRevoke(comms[0], 0) : ncclCommAbort(comms[way]));
        CHECK(cudaStreamSynchronize(stream) == (way == 1 ? cudaErrorLaunchFailure : cudaSuccess));
        if (way == 1)
            GIVES(ncclBcast(x, 1, ncclInt8, 0, comms[0], stream), ncclRemoteError, "rank 1");
        for (int r = 0; r < 2; r++)
            NCCL(ncclCommAbort(r != way ? comms[r] : NULL));
    }

    /* Many programs wait by copying the result back, and must not get a wrong one. */
    NCCL(ncclCommInitAll(comms, 2, NULL));
    NCCL(ncclBcast(x, 1, ncclInt8, 1, comms[0], stream));
    NCCL(ncclCommAbort(comms[1]));
    CHECK(cudaMemcpy(&(char){0}, x, 1, cudaMemcpyDeviceToHost) == cudaErrorLaunchFailure);
    NCCL(ncclCommAbort(comms[0]));
    CUDA(cudaStreamDestroy(stream));
    release(x);
}

/* What nvcc makes of <<<...>>> is in kernel.cu. */
#ifdef __NVCC__
void launch_kernel(void);
#else
unsigned __cudaPushCallConfiguration(void);
#define launch_kernel __cudaPushCallConfiguration
#endif

static void a_kernel_is_refused(void)
{
    launch_kernel();
    CHECK(strstr(cudaGetErrorString(cudaGetLastError()), "cannot launch kernels") != NULL);
}

int main(int argc, char **argv)
{
    const scene scenes[] = {
        SCENE(devices_and_memory),           SCENE(streams_keep_order),
        SCENE(one_process_with_all_devices), SCENE(calls_follow_their_stream),
        SCENE(failures_on_streams),          SCENE(a_kernel_is_refused),
    };
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}
