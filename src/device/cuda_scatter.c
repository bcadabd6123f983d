/* Scattered copies within a GPU. The driver takes microseconds over each, even in a batch, in which
 * time the memory could move megabytes. So a kernel makes them, which the driver compiles. */
#include "base/log.h"
#include "device/cuda.h"

extern const char cuda_scatter_ptx[]; /* the build makes it from cuda_scatter.ptx */

typedef struct kernel_copy {
    uint64_t to, from, bytes;
} kernel_copy;

_Static_assert(COPY_BATCH * sizeof(kernel_copy) == 6144, "it is the kernel's parameter");

enum { UNIT_BYTES = 16, THREADS = 256, BYTES_PER_BLOCK = 2 * THREADS * UNIT_BYTES };
enum { MOST_BLOCKS = 4096 }; /* several times what fills a GPU */

static struct loaded {
    CUmodule module;
    CUfunction function;
} kernels[PLAIT_MAX_DEVICES];

void cuda_scatter_load(const plait_device *device)
{
    struct loaded k = {0};
    if (CU(cuModuleLoadData, &k.module, cuda_scatter_ptx) != PLAIT_OK)
        k.module = NULL;
    if (k.module == NULL || CU(cuModuleGetFunction, &k.function, k.module, "scatter") != PLAIT_OK) {
        k.function = NULL;
        log_info("%s will copy scattered blocks one by one: %s", device->name, plait_last_error());
    }
    kernels[device->index] = k;
}

void cuda_scatter_unload(const plait_device *device)
{
    if (kernels[device->index].module != NULL)
        cuda.cuModuleUnload(kernels[device->index].module);
    kernels[device->index] = (struct loaded){0};
}

plait_status cuda_scatter(plait_device *device, const plait_copy *copies, size_t count,
                          plait_stream *stream)
{
    kernel_copy rows[COPY_BATCH] = {0};
    uint64_t all_bits = 0, longest = 1;
    for (size_t i = 0; i < count; i++) {
        rows[i] =
            (kernel_copy){(uintptr_t)copies[i].to, (uintptr_t)copies[i].from, copies[i].bytes};
        all_bits |= rows[i].to | rows[i].from | rows[i].bytes;
        longest = max_size(longest, rows[i].bytes);
    }
    CUfunction function = kernels[device->index].function;
    if (function == NULL || count == 0 || all_bits % UNIT_BYTES != 0)
        return PLAIT_ERR_UNSUPPORTED;
    const unsigned columns = min_size(divide_up(longest, BYTES_PER_BLOCK), MOST_BLOCKS / count);
    return CU(cuLaunchKernel, function, columns, count, 1, THREADS, 1, 1, 0, stream->native,
              (void *[]){rows}, NULL);
}
