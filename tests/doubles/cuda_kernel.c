/* The CUDA double knows what plait's one kernel is meant to do, and does that instead. */
#include "doubles/cuda.h"

#include <string.h>

struct CUmod_st {
    chip *chip;
};

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ADMIT(true);
    REQUIRE(strstr(image, ".entry scatter(.param .align 8 .b8 copies[6144])") != NULL, BAD_PTX);
    chip_drain(here());
    *module = object_new(sizeof(**module));
    (*module)->chip = here();
    return 0;
}

CUresult cuModuleUnload(CUmodule module)
{
    ADMIT(false);
    REQUIRE(module->chip == here(), NO_CONTEXT);
    object_free(module);
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ADMIT(true);
    REQUIRE(strcmp(name, "scatter") == 0, NOT_FOUND);
    *function = (CUfunction)module;
    return 0;
}

typedef struct scatter_work {
    size_t count;
    struct {
        CUdeviceptr to, from, bytes;
    } copies[256];
} scatter_work;

/* Unlike a copy engine, a kernel reaches another GPU only through an import. */
static void *reach_from_kernel(const queue *q, CUdeviceptr address, size_t bytes)
{
    const block *b = block_on_device(pointer(address));
    if (b == NULL || (b->chip != q->chip && b->kind != BLOCK_IMPORTED) || (address | bytes) % 16)
        double_abort("a kernel faulted on %zu bytes at %p", bytes, pointer(address));
    return double_view(pointer(address), bytes);
}

static void run_scatter(queue *q, void *argument)
{
    const scatter_work *w = argument;
    for (size_t i = w->count; i-- > 0;) {
        const size_t bytes = w->copies[i].bytes;
        memcpy(reach_from_kernel(q, w->copies[i].to, bytes),
               reach_from_kernel(q, w->copies[i].from, bytes), bytes);
    }
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    ADMIT_ON(stream, q);
    scatter_work w = {.count = grid_y};
    REQUIRE(((CUmodule)function)->chip == q->chip, BAD_HANDLE);
    REQUIRE(grid_x > 0 && grid_y > 0 && grid_y <= COUNT_OF(w.copies) && grid_z == 1, BAD_VALUE);
    REQUIRE(block_x > 0 && block_x <= 1024 && block_y == 1 && block_z == 1, BAD_VALUE);
    REQUIRE(shared_bytes == 0 && extra == NULL, BAD_VALUE);
    memcpy(w.copies, parameters[0], sizeof(w.copies));
    queue_add(q, run_scatter, &w, sizeof(w));
    return 0;
}
