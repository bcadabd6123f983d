/* A strict ACL: devices and memory. With OLD_RELEASE it lacks every call that plait does without.
 */
#include "doubles/acl.h"

#include <string.h>
#include <unistd.h>

static atomic_bool is_started;

int aclInit(const char *config_path)
{
    ADMIT(false);
    REQUIRE(config_path == NULL || access(config_path, R_OK) == 0, BAD_FILE);
    return atomic_exchange(&is_started, true) ? STARTED_ALREADY : 0;
}

int aclFinalize(void)
{
    ADMIT(false);
    for (int device = 0; device < DOUBLE_DEVICES; device++)
        if (chip_at(DOUBLE_ACL, device)->references > 0)
            double_abort("aclFinalize came while device %d was still in use", device);
    return atomic_exchange(&is_started, false) ? 0 : NOT_STARTED;
}

const char *aclGetRecentErrMsg(void)
{
    return here() != NULL && here()->has_fault ? "EZ9999: the double's fault" : NULL;
}

int aclrtGetDeviceCount(uint32_t *count)
{
    ADMIT(false);
    *count = DOUBLE_DEVICES;
    return 0;
}

int aclrtSetDevice(int32_t device)
{
    ADMIT(false);
    chip *c = chip_at(DOUBLE_ACL, device);
    REQUIRE(is_started, NOT_STARTED);
    REQUIRE(c != NULL, BAD_DEVICE);
    chip_retain(c);
    chip_bind(DOUBLE_ACL, c);
    return 0;
}

int aclrtResetDevice(int32_t device)
{
    ADMIT(false);
    chip *c = chip_at(DOUBLE_ACL, device);
    return c != NULL && chip_release(c) ? 0 : BAD_DEVICE;
}

int aclrtGetDevice(int32_t *device)
{
    ADMIT(false);
    REQUIRE(here() != NULL, NO_CONTEXT);
    *device = here()->index;
    return 0;
}

int aclrtGetCurrentContext(void **context)
{
    ADMIT(false);
    *context = here();
    return *context != NULL ? 0 : NO_CONTEXT;
}

int aclrtSetCurrentContext(void *context)
{
    ADMIT(false);
    chip *c = context;
    REQUIRE(c != NULL && c->vendor == DOUBLE_ACL && c->references > 0, BAD_VALUE);
    chip_bind(DOUBLE_ACL, c);
    return 0;
}

int aclrtGetMemInfo(int memory, size_t *free_bytes, size_t *total_bytes)
{
    ADMIT(true);
    *total_bytes = memory == 1 ? DOUBLE_DEVICE_BYTES : 0; /* it has HBM, and no DDR */
    *free_bytes = memory == 1 ? DOUBLE_DEVICE_BYTES - here()->used_bytes : 0;
    return 0;
}

int aclrtMalloc(void **memory, size_t bytes, int policy)
{
    ADMIT(true);
    REQUIRE(bytes > 0 && policy >= 0 && policy <= 5, BAD_VALUE);
    /* Huge pages are the scarcer. */
    const block *b =
        policy % 3 != 1 || bytes <= DOUBLE_DEVICE_BYTES / 4 ? block_allocate(here(), bytes) : NULL;
    REQUIRE(b != NULL, NO_MEMORY);
    *memory = b->device_address;
    return 0;
}

/* Unlike CUDA's, these wait for no stream. */
int aclrtFree(void *memory)
{
    ADMIT(true);
    return block_release(BLOCK_DEVICE, memory) ? 0 : BAD_VALUE;
}

int aclrtFreeHost(void *memory)
{
    ADMIT(true);
    return block_release(BLOCK_PINNED, memory) ? 0 : BAD_VALUE;
}

int aclrtMallocHost(void **memory, size_t bytes)
{
    ADMIT(true);
    REQUIRE(bytes > 0, BAD_VALUE);
    const block *b = block_allocate_pinned(here(), bytes);
    REQUIRE(b != NULL, NO_MEMORY);
    *memory = b->host_address;
    return 0;
}

static bool fits(const void *memory, size_t bytes, bool on_device)
{
    const place where = place_of(memory, bytes);
    if (where == PLACE_DEVICE)
        return on_device && block_on_device(memory)->chip->vendor == DOUBLE_ACL;
    return where != PLACE_NONE && !on_device;
}

static bool is_sound(const void *to, size_t capacity, const void *from, size_t bytes, int kind)
{
    return bytes > 0 && bytes <= capacity && kind >= 0 && kind <= 3 &&
           fits(to, bytes, kind == 1 || kind == 3) && fits(from, bytes, kind == 2 || kind == 3);
}

int aclrtMemcpy(void *to, size_t capacity, const void *from, size_t bytes, int kind)
{
    ADMIT(true);
    REQUIRE(is_sound(to, capacity, from, bytes, kind), BAD_VALUE);
    copy_now(to, from, bytes);
    return 0;
}

int aclrtMemcpyAsync(void *to, size_t capacity, const void *from, size_t bytes, int kind,
                     void *stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(is_sound(to, capacity, from, bytes, kind), BAD_VALUE);
    REQUIRE(kind != 0, UNSUPPORTED);
    queue_add_copy(q, to, from, bytes);
    const bool blocks = place_of(kind == 1 ? from : to, bytes) == PLACE_PAGEABLE;
    return blocks && mark_wait(queue_mark(q), NEVER) != PASSED ? FAULT : 0;
}

int aclrtMemset(void *memory, size_t capacity, int32_t value, size_t bytes)
{
    ADMIT(true);
    REQUIRE(bytes <= capacity && fits(memory, bytes, true), BAD_VALUE);
    memset(double_view(memory, bytes), value, bytes);
    return 0;
}

int aclrtMemsetAsync(void *memory, size_t capacity, int32_t value, size_t bytes, void *stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(bytes <= capacity && fits(memory, bytes, true), BAD_VALUE);
    queue_add_fill(q, memory, value, bytes);
    return 0;
}

#ifdef OLD_RELEASE

const char *aclrtGetSocName(void)
{
    return NULL;
}

#else

const char *aclrtGetSocName(void)
{
    return "Test double of an NPU";
}

int aclrtQueryDeviceStatus(int32_t device, int *status)
{
    ADMIT(false);
    REQUIRE(chip_at(DOUBLE_ACL, device) != NULL, BAD_DEVICE);
    *status = double_has_fault(DOUBLE_ACL, device);
    return 0;
}

int aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t *value)
{
    ADMIT(false);
    REQUIRE(device < DOUBLE_DEVICES, BAD_DEVICE);
    const int64_t values[] = {[101] = 24,         [201] = 48,           [301] = DOUBLE_DEVICE_BYTES,
                              [402] = 8 + device, [403] = 100 + device, [405] = 7};
    REQUIRE((size_t)attribute < COUNT_OF(values) && values[attribute] != 0, BAD_VALUE);
    *value = values[attribute];
    return 0;
}

int aclrtPointerGetAttributes(const void *memory, aclrtPtrAttributes *found)
{
    ADMIT(true);
    const place where = place_of(memory, 1);
    *found = (aclrtPtrAttributes){.location.type = where == PLACE_PINNED ? 0 : 2};
    if (fits(memory, 1, true))
        found->location = (aclrtMemLocation){block_on_device(memory)->chip->index, 1};
    return 0;
}

int aclrtHostRegister(void *memory, uint64_t bytes, int type, void **device_address)
{
    ADMIT(true);
    REQUIRE(type == 0 && bytes > 0 && (uintptr_t)memory % 4096 == 0, BAD_VALUE);
    const block *b = block_register(here(), memory, bytes);
    REQUIRE(b != NULL, BAD_VALUE);
    *device_address = b->device_address;
    return 0;
}

int aclrtHostUnregister(void *memory)
{
    ADMIT(true);
    return block_release(BLOCK_REGISTERED, memory) ? 0 : BAD_VALUE;
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are the vendor's. */
int aclrtMemcpyBatch(void **to, size_t *capacities, void **from, size_t *sizes, size_t count,
                     aclrtMemcpyBatchAttr *attributes, size_t *starts, size_t attribute_count,
                     size_t *failed)
/* NOLINTEND(readability-non-const-parameter) */
{
    *failed = SIZE_MAX;
    ADMIT(true);
    REQUIRE(count > 0 && attribute_count == 1 && starts[0] == 0, BAD_VALUE);
    uint32_t words[8];
    memcpy(words, attributes, sizeof(words));
    const bool inward = words[1] == 1;
    REQUIRE(words[1] + words[3] == 1 && (words[4] | words[5] | words[6] | words[7]) == 0,
            BAD_VALUE);
    for (size_t i = 0; i < count; i++) {
        *failed = i;
        REQUIRE(is_sound(to[i], capacities[i], from[i], sizes[i], inward ? 1 : 2), BAD_VALUE);
        REQUIRE(double_device_of(inward ? to[i] : from[i]) == (int)words[inward ? 0 : 2],
                BAD_VALUE);
    }
    *failed = SIZE_MAX;
    for (size_t i = count; i-- > 0;) /* they have no set order */
        copy_now(to[i], from[i], sizes[i]);
    return 0;
}

#endif
