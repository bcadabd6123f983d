/* The CUDA double's memory and copies. */
#include "doubles/cuda.h"

#include <string.h>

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
