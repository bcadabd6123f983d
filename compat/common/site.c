#include "common/site.h"

#include <dlfcn.h>

const vendor cuda_vendor = {PLAIT_DEVICE_CUDA, "libcudart.so.13"};
const vendor ascend_vendor = {PLAIT_DEVICE_ASCEND, "libascendcl.so"};

/* Only one that the program or its launcher has loaded; stand-ins are never unloaded. */
static const host_devices *find_stand_in(const vendor *maker)
{
    void *library = dlopen(maker->runtime, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL)
        return NULL;
    const host_devices *(*offer)(void) = dlsym(library, HOST_DEVICES_SYMBOL);
    dlclose(library);
    return offer != NULL ? offer() : NULL;
}

static plait_status find_accelerator(plait_device_kind kind, site *out)
{
    plait_status status = PLAIT_OK;
    if (out->index != CURRENT_DEVICE || plait_device_selected(kind, &out->accelerator) != PLAIT_OK)
        status = plait_device_get(kind, out->index > 0 ? out->index : 0, &out->accelerator);
    if (status == PLAIT_OK)
        out->index = plait_device_index(out->accelerator);
    return status;
}

plait_status site_find(const vendor *maker, int index, site *out)
{
    *out = (site){.index = index, .stand_in = find_stand_in(maker)};
    int count = 0;
    if (out->stand_in == NULL && plait_device_count(maker->kind, &count) == PLAIT_OK && count > 0)
        return find_accelerator(maker->kind, out);
    if (out->stand_in == NULL) {
        out->index = index != CURRENT_DEVICE ? index : 0;
        return PLAIT_OK;
    }
    plait_device *device = NULL; /* which is the first, if none is selected */
    if (index == CURRENT_DEVICE)
        plait_device_selected(PLAIT_DEVICE_HOST, &device);
    else if (plait_device_get(PLAIT_DEVICE_HOST, index, &device) != PLAIT_OK)
        return fail(PLAIT_ERR_ARG, "there is no host device %d; raise --host-devices", index);
    out->index = plait_device_index(device);
    return PLAIT_OK;
}

plait_comm_options site_options(const site *where, const char *name)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = name;
    options.device = where != NULL ? where->accelerator : NULL;
    if (options.device == NULL)
        plait_device_get(PLAIT_DEVICE_HOST, 0, &options.device);
    return options;
}

plait_status site_stream_on_device(const site *where, const void *buffer, void *handle,
                                   plait_stream **out)
{
    if (where->stand_in != NULL)
        return where->stand_in->find_stream(handle, out)
                   ? PLAIT_OK
                   : fail(PLAIT_ERR_ARG, "%p is not a live stream of the host devices", handle);
    plait_device *owner = NULL;
    plait_status status = plait_device_of(buffer, &owner);
    const bool is_host = plait_device_kind_of(owner) == PLAIT_DEVICE_HOST;
    if (status != PLAIT_OK || (is_host && handle == NULL))
        return status;
    /* Nothing says when the application is done with a stream, so its wrapper is kept. */
    status = plait_stream_wrap(where->accelerator, handle, out);
    if (status != PLAIT_OK || !is_host || buffer == NULL)
        return status;
    /* Pinned memory, which the stream may still be writing. */
    status = plait_stream_synchronize(*out);
    *out = NULL;
    return status;
}

void site_expect_cancellation(const site *where)
{
    if (where->stand_in != NULL)
        where->stand_in->expect_cancellation();
}

plait_status site_alloc(const site *where, size_t bytes, void **out)
{
    return where->accelerator != NULL
               ? plait_device_alloc(where->accelerator, bytes, PLAIT_PAGES_HUGE_FIRST, out)
               : plait_mem_alloc(bytes, out);
}

plait_status site_free(void *memory)
{
    int file;
    size_t offset;
    return plait_mem_find(memory, 1, &file, &offset) ? plait_mem_free(memory)
                                                     : plait_device_free(memory);
}
