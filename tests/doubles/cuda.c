/* A strict libcuda.so.1. It takes only the calls' types from plait, which cuda.h vouches for; its
 * numbers are its own. Where the driver's manual allows two behaviours, it has the less helpful. */
#include "doubles/cuda.h"

#include <stdio.h>

static atomic_bool is_started;

CUresult cuda_admit(const char *call, bool needs_context)
{
    const int injected = double_injected(call);
    if (injected != 0 || !is_started)
        return injected != 0 ? injected : NOT_STARTED;
    const chip *c = chip_current(DOUBLE_CUDA);
    if (!needs_context)
        return 0;
    return c == NULL ? NO_CONTEXT : c->has_fault ? FAULT : 0;
}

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
