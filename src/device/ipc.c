/* Lends device memory to the other processes of a host. */
#include "base/list.h"
#include "device/backend.h"

#include <sodium.h>
#include <string.h>

#define HANDLE_MAGIC UINT32_C(0x706c6970)

enum { HANDLE_VERSION = 1 };

typedef struct handle_fields {
    uint32_t magic;
    uint16_t version, kind;
    uint64_t exporter; /* a vendor refuses to import what the same process exported */
    exported_memory allocation;
    uint64_t offset, bytes;
} handle_fields;

_Static_assert(sizeof(handle_fields) <= sizeof(plait_ipc_handle), "the fields must fit");

typedef struct import {
    list_node node;
    plait_device *device;
    void *memory;
    void *base; /* NULL for this process's own memory */
} import;

static struct imports {
    pthread_mutex_t lock;
    list open;
    uint64_t process; /* random, since a pid means nothing across namespaces */
} imports = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t this_process(void)
{
    pthread_mutex_lock(&imports.lock);
    if (imports.process == 0)
        randombytes_buf(&imports.process, sizeof(imports.process));
    const uint64_t process = imports.process;
    pthread_mutex_unlock(&imports.lock);
    return process;
}

static bool lies_inside(const handle_fields *fields)
{
    return fields->offset <= fields->allocation.bytes &&
           fields->bytes <= fields->allocation.bytes - fields->offset;
}

static plait_status export_memory(const void *memory, size_t bytes, plait_ipc_handle *out)
{
    if (memory == NULL || out == NULL)
        return fail_null(out == NULL ? "out" : "memory");
    *out = (plait_ipc_handle){0};
    plait_device *device = accelerator_of(memory);
    if (device == NULL)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "%p is host memory, which is shared through plait_mem_alloc instead", memory);
    if (device->backend->ipc_export == NULL)
        return fail_unable(device, "export its memory; copy it through the host");

    handle_fields fields = {HANDLE_MAGIC, HANDLE_VERSION, device->kind, this_process(),
                            .bytes = bytes};
    const plait_status status = ON_DEVICE(device, ipc_export, memory, &fields.allocation);
    if (status != PLAIT_OK)
        return status;
    fields.offset = (uintptr_t)memory - fields.allocation.base;
    if (!lies_inside(&fields))
        return fail(PLAIT_ERR_ARG, "%zu bytes at %p run past their allocation; export at most %zu",
                    bytes, memory, (size_t)(fields.allocation.bytes - fields.offset));
    memcpy(out, &fields, sizeof(fields));
    return PLAIT_OK;
}

plait_status ipc_export_allocation(const void *memory, size_t bytes, plait_ipc_handle *out,
                                   uint64_t *offset)
{
    const plait_status status = export_memory(memory, bytes, out);
    if (status != PLAIT_OK)
        return status;
    handle_fields fields;
    memcpy(&fields, out, sizeof(fields));
    *offset = fields.offset;
    fields.offset = 0;
    fields.bytes = fields.allocation.bytes;
    memcpy(out, &fields, sizeof(fields));
    return PLAIT_OK;
}

static plait_status check_handle(const handle_fields *fields, const plait_device *device)
{
    if (fields->magic == HANDLE_MAGIC && fields->version != HANDLE_VERSION)
        return fail(PLAIT_ERR_ARG, "the handle is of version %u, not %u; run one release of plait",
                    fields->version, HANDLE_VERSION);
    if (fields->magic != HANDLE_MAGIC || !lies_inside(fields))
        return fail(PLAIT_ERR_ARG, "`handle` is not a handle; pass what plait_ipc_export gave");
    if (fields->kind != device->kind || device->backend->ipc_import == NULL)
        return fail(PLAIT_ERR_UNSUPPORTED, "%s cannot map %s memory; copy it through the host",
                    device->name, plait_device_kind_name(fields->kind));
    return PLAIT_OK;
}

static plait_status import_memory(plait_device *device, const plait_ipc_handle *handle,
                                  size_t *bytes, void **out)
{
    if (handle == NULL || out == NULL)
        return fail_null(out == NULL ? "out" : "handle");
    *out = NULL;
    handle_fields fields;
    memcpy(&fields, handle, sizeof(fields));
    plait_status status = device_resolve(&device);
    if (status == PLAIT_OK)
        status = check_handle(&fields, device);
    if (status != PLAIT_OK)
        return status;

    import *fresh = allocate(sizeof(*fresh));
    if (fresh == NULL)
        return PLAIT_ERR_NOMEM;
    if (fields.exporter != this_process())
        status = ON_DEVICE(device, ipc_import, &fields.allocation, &fresh->base);
    if (status != PLAIT_OK) {
        free(fresh);
        return status;
    }
    fresh->device = device;
    fresh->memory = (char *)(fresh->base != NULL ? fresh->base : (void *)fields.allocation.base) +
                    fields.offset;
    *out = fresh->memory;
    if (bytes != NULL)
        *bytes = fields.bytes;
    pthread_mutex_lock(&imports.lock);
    list_append(&imports.open, &fresh->node);
    pthread_mutex_unlock(&imports.lock);
    return PLAIT_OK;
}

/* Takes the first import of that memory, or for that device, off the list. */
static import *take(const void *memory, const plait_device *device)
{
    import *found = NULL;
    pthread_mutex_lock(&imports.lock);
    list_each (import, each, &imports.open) {
        if (each->memory == memory || each->device == device) {
            list_remove(&each->node);
            found = each;
            break;
        }
    }
    pthread_mutex_unlock(&imports.lock);
    return found;
}

static plait_status close_import(import *old)
{
    const plait_status status =
        old->base != NULL ? ON_DEVICE(old->device, ipc_close, old->base) : PLAIT_OK;
    free(old);
    return status;
}

void imports_release_device(plait_device *device)
{
    for (import *old; (old = take(NULL, device)) != NULL;)
        close_import(old);
}

plait_status plait_ipc_export(const void *memory, size_t bytes, plait_ipc_handle *out)
{
    return api_result(__func__, export_memory(memory, bytes, out));
}

plait_status plait_ipc_import(plait_device *device, const plait_ipc_handle *handle, size_t *bytes,
                              void **out)
{
    return api_result(__func__, import_memory(device, handle, bytes, out));
}

plait_status plait_ipc_close(void *memory)
{
    if (memory == NULL)
        return PLAIT_OK;
    import *old = take(memory, NULL);
    return api_result(__func__, old != NULL ? close_import(old)
                                            : fail(PLAIT_ERR_ARG,
                                                   "%p is not an open import; close what "
                                                   "plait_ipc_import gave, once",
                                                   memory));
}

static void forget_in_child(void)
{
    imports = (struct imports){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
