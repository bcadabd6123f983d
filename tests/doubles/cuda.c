/* A strict libcuda.so.1. It takes only the calls' types from plait, which cuda.h vouches for; its
 * numbers are its own. Where the driver's manual allows two behaviours, it has the less helpful. */
#include "device/cuda_api.h"
#include "doubles/parts.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

CUDA_CALLS(DECLARE, DECLARE)
CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode);
CUresult cuStreamEndCapture(CUstream stream, void **graph);

enum {
    BAD_VALUE = 1,
    NO_MEMORY = 2,
    NOT_STARTED = 3,
    BAD_DEVICE = 101,
    NO_CONTEXT = 201,
    BAD_PTX = 218,
    BAD_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    FAULT = 700,
    ALREADY_PINNED = 712,
    NOT_PINNED = 713,
};

struct CUevent_st {
    chip *chip;
    mark point;
};

static atomic_bool is_started;

static CUresult admit(const char *call, bool needs_context)
{
    const int injected = double_injected(call);
    if (injected != 0 || !is_started)
        return injected != 0 ? injected : NOT_STARTED;
    const chip *c = chip_current(DOUBLE_CUDA);
    if (!needs_context)
        return 0;
    return c == NULL ? NO_CONTEXT : c->has_fault ? FAULT : 0;
}

#define ADMIT(needs_context)                                                                       \
    const CUresult refusal = admit(__func__, needs_context);                                       \
    REQUIRE(refusal == 0, refusal)

#define ADMIT_ON(stream, q)                                                                        \
    ADMIT(true);                                                                                   \
    queue *q = queue_find(DOUBLE_CUDA, stream); /* NOLINT(bugprone-macro-parentheses) */           \
    REQUIRE((q) != NULL && (q)->chip == here(), BAD_HANDLE)

static chip *here(void)
{
    return chip_current(DOUBLE_CUDA);
}

static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static CUresult code_of(outcome result)
{
    return result == PASSED ? 0 : result == PENDING ? NOT_READY : FAULT;
}

/* ---- Devices ---- */

CUresult cuInit(unsigned flags)
{
    const int injected = double_injected(__func__);
    REQUIRE(injected == 0, injected);
    REQUIRE(flags == 0, BAD_VALUE);
    is_started = true;
    return 0;
}

CUresult cuGetErrorString(CUresult code, const char **words)
{
    *words = code == FAULT       ? "an illegal memory access"
             : code == NO_MEMORY ? "out of memory"
                                 : NULL;
    return *words != NULL ? 0 : BAD_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    ADMIT(false);
    *count = DOUBLE_DEVICES;
    return 0;
}

#define ADMIT_DEVICE(device)                                                                       \
    ADMIT(false);                                                                                  \
    REQUIRE(chip_at(DOUBLE_CUDA, device) != NULL, BAD_DEVICE)

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ADMIT_DEVICE(ordinal);
    *device = ordinal;
    return 0;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device)
{
    ADMIT_DEVICE(device);
    snprintf(name, capacity, "Test double of a GPU");
    return 0;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ADMIT_DEVICE(device);
    *uuid = (CUuuid){"double of GPU"};
    uuid->bytes[15] = (char)device;
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ADMIT_DEVICE(device);
    const int values[] = {[1] = 1024, [16] = 132, [33] = 0x18 + device, [75] = 8, [76] = 9};
    REQUIRE(attribute < COUNT_OF(values) && values[attribute] != 0, BAD_VALUE);
    *value = values[attribute];
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ADMIT_DEVICE(device);
    chip_retain(chip_at(DOUBLE_CUDA, device));
    *context = (CUcontext)chip_at(DOUBLE_CUDA, device);
    return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ADMIT_DEVICE(device);
    return chip_release(chip_at(DOUBLE_CUDA, device)) ? 0 : NO_CONTEXT;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ADMIT(false);
    *context = (CUcontext)here();
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ADMIT(false);
    chip *c = (chip *)context;
    REQUIRE(c == NULL || (c->vendor == DOUBLE_CUDA && c->references > 0), NO_CONTEXT);
    chip_bind(DOUBLE_CUDA, c);
    return 0;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ADMIT(false);
    REQUIRE(here() != NULL, NO_CONTEXT);
    *device = here()->index;
    return 0;
}

/* ---- Memory ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the vendor's. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *asked, void **values,
                                CUdeviceptr address)
{
    ADMIT(here() != NULL);
    const block *b = block_on_host(pointer(address));
    const bool is_pinned = double_device_of(pointer(address)) < 0;
    if (b == NULL)
        b = block_on_device(pointer(address));
    const bool is_known = b != NULL && b->chip->vendor == DOUBLE_CUDA;
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(asked[i] == 2 || asked[i] == 9, BAD_VALUE);
        if (asked[i] == 2)
            *(unsigned *)values[i] = !is_known ? 0 : is_pinned ? 1 : 2;
        else
            *(int *)values[i] = is_known ? b->chip->index : -2;
    }
    return 0;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    ADMIT(true);
    *total_bytes = DOUBLE_DEVICE_BYTES;
    *free_bytes = DOUBLE_DEVICE_BYTES - here()->used_bytes;
    return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    ADMIT(true);
    REQUIRE(bytes > 0, BAD_VALUE);
    const block *b = block_allocate(here(), bytes);
    REQUIRE(b != NULL, NO_MEMORY);
    *address = (uintptr_t)b->device_address;
    return 0;
}

static bool drain_and_release(block_kind kind, const void *start)
{
    chip_drain(here());
    return block_release(kind, start);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ADMIT(true);
    return drain_and_release(BLOCK_DEVICE, pointer(address)) ? 0 : BAD_VALUE;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    ADMIT(true);
    const block *b = block_on_device(pointer(address));
    REQUIRE(b != NULL, NOT_FOUND);
    *base = (uintptr_t)b->device_address;
    *bytes = b->bytes;
    return 0;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    ADMIT(true);
    REQUIRE(bytes > 0 && flags < 8, BAD_VALUE);
    const block *b = block_allocate_pinned(here(), bytes);
    REQUIRE(b != NULL, NO_MEMORY);
    *memory = b->host_address;
    return 0;
}

CUresult cuMemFreeHost(void *memory)
{
    ADMIT(true);
    return drain_and_release(BLOCK_PINNED, memory) ? 0 : BAD_VALUE;
}

CUresult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags)
{
    ADMIT(true);
    REQUIRE(memory != NULL && bytes > 0 && flags < 4 && double_device_of(memory) < 0, BAD_VALUE);
    return block_register(here(), memory, bytes) != NULL ? 0 : ALREADY_PINNED;
}

CUresult cuMemHostUnregister(void *memory)
{
    ADMIT(true);
    return drain_and_release(BLOCK_REGISTERED, memory) ? 0 : NOT_PINNED;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags)
{
    ADMIT(true);
    const block *b = block_on_host(memory);
    REQUIRE(b != NULL && flags == 0, BAD_VALUE);
    *address = (uintptr_t)b->device_address + ((char *)memory - b->host_address);
    return 0;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr base)
{
    ADMIT(true);
    const block *b = block_on_device(pointer(base));
    REQUIRE(b != NULL && b->kind == BLOCK_DEVICE && b->device_address == pointer(base), BAD_VALUE);
    block_export(b, handle);
    return 0;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *base, CUipcMemHandle handle, unsigned flags)
{
    ADMIT(true);
    REQUIRE(!block_key_is_own(&handle), NO_CONTEXT);
    const block *b = flags == 1 ? block_import(&handle) : NULL;
    REQUIRE(b != NULL, BAD_VALUE);
    *base = (uintptr_t)b->device_address;
    return 0;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base)
{
    ADMIT(true);
    return block_release(BLOCK_IMPORTED, pointer(base)) ? 0 : BAD_VALUE;
}

/* ---- Copies ---- */

static bool can_copy(const void *to, const void *from, size_t bytes)
{
    return place_of(to, bytes) != PLACE_NONE && place_of(from, bytes) != PLACE_NONE;
}

static bool is_device(const void *memory)
{
    const block *b = block_on_device(memory);
    return double_device_of(memory) >= 0 && b->chip->vendor == DOUBLE_CUDA;
}

typedef struct staged_copy {
    void *to;
    size_t bytes;
    char data[];
} staged_copy;

static void run_staged(queue *q, void *argument)
{
    (void)q;
    const staged_copy *c = argument;
    copy_now(c->to, c->data, c->bytes);
}

/* A pageable source is read at once, out of stream order. A pageable destination blocks. */
static CUresult start_copy(queue *q, void *to, const void *from, size_t bytes)
{
    REQUIRE(can_copy(to, from, bytes), BAD_VALUE);
    if (is_device(to) && place_of(from, bytes) == PLACE_PAGEABLE) {
        staged_copy *c = object_new(sizeof(*c) + bytes);
        *c = (staged_copy){to, bytes};
        memcpy(c->data, from, bytes);
        queue_add(q, run_staged, c, sizeof(*c) + bytes);
        object_free(c);
        return 0;
    }
    queue_add_copy(q, to, from, bytes);
    const bool blocks =
        place_of(to, bytes) == PLACE_PAGEABLE || !(is_device(to) || is_device(from));
    return blocks ? code_of(mark_wait(queue_mark(q), NEVER)) : 0;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes)
{
    ADMIT_ON(NULL, q);
    REQUIRE(is_device(pointer(to)) && !is_device(from), BAD_VALUE);
    const CUresult code = start_copy(q, pointer(to), from, bytes);
    return code != 0 || place_of(from, bytes) == PLACE_PAGEABLE
               ? code
               : code_of(mark_wait(queue_mark(q), NEVER));
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
    ADMIT_ON(NULL, q);
    REQUIRE(!is_device(to) && is_device(pointer(from)), BAD_VALUE);
    const CUresult code = start_copy(q, to, pointer(from), bytes);
    return code != 0 ? code : code_of(mark_wait(queue_mark(q), NEVER));
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ADMIT_ON(NULL, q);
    REQUIRE(is_device(pointer(to)) && is_device(pointer(from)), BAD_VALUE);
    return start_copy(q, pointer(to), pointer(from), bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ADMIT_ON(stream, q);
    return start_copy(q, pointer(to), pointer(from), bytes);
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are the vendor's. */
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                               CUmemcpyAttributes *attributes, size_t *starts,
                               size_t attribute_count, CUstream stream)
/* NOLINTEND(readability-non-const-parameter) */
{
    ADMIT_ON(stream, q);
    REQUIRE((uintptr_t)stream > 1 && count > 0, BAD_VALUE);
    REQUIRE(attribute_count == 1 && starts[0] == 0 && attributes->srcAccessOrder == 1, BAD_VALUE);
    for (size_t i = 0; i < count; i++)
        REQUIRE(sizes[i] > 0 && can_copy(pointer(to[i]), pointer(from[i]), sizes[i]), BAD_VALUE);
    for (size_t i = count; i-- > 0;) /* they have no set order */
        queue_add_copy(q, pointer(to[i]), pointer(from[i]), sizes[i]);
    return 0;
}

CUresult cuMemsetD8Async(CUdeviceptr memory, unsigned char value, size_t bytes, CUstream stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(place_of(pointer(memory), bytes) == PLACE_DEVICE, BAD_VALUE);
    queue_add_fill(q, pointer(memory), value, bytes);
    return 0;
}

/* ---- Kernels. It knows what plait's one kernel is meant to do, and does that instead. ---- */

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

/* ---- Streams ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ADMIT(true);
    REQUIRE(flags <= 1, BAD_VALUE);
    *stream = (CUstream)queue_create(here());
    return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(q != here()->default_queue, BAD_HANDLE);
    queue_destroy(q, false);
    return 0;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ADMIT(true);
    const queue *q = queue_find(DOUBLE_CUDA, stream);
    REQUIRE(q != NULL, BAD_HANDLE);
    *context = (CUcontext)q->chip;
    return 0;
}

/* A capture records nothing: it is here to be noticed. */
CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode)
{
    (void)mode;
    ADMIT_ON(stream, q);
    q->is_capturing = true;
    return 0;
}

CUresult cuStreamEndCapture(CUstream stream, void **graph)
{
    ADMIT_ON(stream, q);
    q->is_capturing = false;
    *graph = NULL;
    return 0;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ADMIT_ON(stream, q);
    *status = q->is_capturing;
    return 0;
}

CUresult cuStreamQuery(CUstream stream)
{
    ADMIT_ON(stream, q);
    return code_of(mark_wait(queue_mark(q), 0));
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ADMIT_ON(stream, q);
    return code_of(mark_wait(queue_mark(q), NEVER));
}

typedef struct word_work {
    CUdeviceptr address;
    uint32_t value;
} word_work;

static _Atomic uint32_t *word_of(const word_work *w)
{
    return double_view(pointer(w->address), sizeof(uint32_t));
}

static void write_word(queue *q, void *argument)
{
    (void)q;
    *word_of(argument) = ((word_work *)argument)->value;
}

static void wait_for_word(queue *q, void *argument)
{
    const word_work *w = argument;
    for (unsigned polls = 0; (int32_t)(*word_of(w) - w->value) < 0 && !q->chip->has_fault; polls++)
        usleep(polls < 100 ? 20 : 500);
}

static CUresult queue_word(queue *q, void (*run)(queue *, void *), word_work w, unsigned flags)
{
    REQUIRE(flags == 0 && w.address % 4 == 0 && block_on_device(pointer(w.address)) != NULL,
            BAD_VALUE);
    queue_add(q, run, &w, sizeof(w));
    return 0;
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value,
                                 unsigned flags)
{
    ADMIT_ON(stream, q);
    return queue_word(q, write_word, (word_work){address, value}, flags);
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value,
                                unsigned flags)
{
    ADMIT_ON(stream, q);
    return queue_word(q, wait_for_word, (word_work){address, value}, flags);
}

/* ---- Events ---- */

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ADMIT(true);
    REQUIRE(flags < 8, BAD_VALUE);
    *event = object_new(sizeof(**event));
    (*event)->chip = here();
    return 0;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ADMIT(true);
    object_free(event);
    return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(event->chip == q->chip, BAD_HANDLE);
    mark_write(&event->point, q);
    return 0;
}

CUresult cuEventQuery(CUevent event)
{
    ADMIT(true);
    return code_of(mark_wait(mark_read(&event->point), 0));
}

CUresult cuEventSynchronize(CUevent event)
{
    ADMIT(true);
    return code_of(mark_wait(mark_read(&event->point), NEVER));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ADMIT_ON(stream, q);
    REQUIRE(flags == 0, BAD_VALUE);
    queue_add_wait(q, mark_read(&event->point));
    return 0;
}
