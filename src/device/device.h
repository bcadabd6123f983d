/* What the layers above need of devices, beyond the public calls. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "base/error.h"

#include <plait/device_memory.h>
#include <plait/event.h>
#include <plait/info.h>

#include <stdatomic.h>

#define DEVICE_KINDS (PLAIT_DEVICE_ASCEND + 1)
#define DEVICE_ID_BYTES 16

struct plait_device {
    plait_device_kind kind;
    int index;
    unsigned char id[DEVICE_ID_BYTES]; /* equal in two processes only for the same hardware */
    char name[16], model[96];

    /* The rest is this layer's own. */
    const struct backend *backend;
    void *context;
    atomic_bool is_open; /* stored after `context` */
    _Atomic int users;   /* streams, events and notifies */
};

/* Whether the CPU must keep out of its memory. False for NULL. */
static inline bool device_is_accelerator(const plait_device *device)
{
    return device != NULL && device->kind != PLAIT_DEVICE_HOST;
}

/* Turns NULL into host device 0, and refuses what is no device. */
plait_status device_resolve(plait_device **device);

/* False once it is known that this machine has no accelerator. */
extern atomic_bool accelerators_possible;

plait_device *accelerator_find(const void *memory);

/* The GPU or NPU that holds `memory`, whoever allocated it. NULL if the CPU may touch it. */
static inline plait_device *accelerator_of(const void *memory)
{
    /* Relaxed: whoever has a device's pointer has synchronized with the start of its back end. */
    if (!atomic_load_explicit(&accelerators_possible, memory_order_relaxed))
        return NULL;
    return accelerator_find(memory);
}

/* The one that this thread has selected, or NULL. Like accelerator_of, it loads nothing. */
plait_device *accelerator_selected(void);

/* Makes a device current on this thread, for calls to a vendor's library, until device_leave
 * restores what the application had. After a failure there is nothing to leave. */
typedef struct device_scope {
    const struct backend *backend; /* NULL if nothing changed */
    void *previous;
} device_scope;

plait_status device_enter(plait_device *device, device_scope *scope);
void device_leave(const device_scope *scope);

/* Any number of copies of one kind, not PLAIT_COPY_AUTO, in no set order and with no checks;
 * `capacity` is ignored. Neighbours are merged, and the rest go to the vendor in batches. The array
 * is not kept. With a NULL stream it returns when done. */
plait_status device_copy(plait_device *device, const plait_copy *copies, size_t count,
                         plait_copy_kind kind, plait_stream *stream);

/* Likewise, but far faster for many small copies. All ends are the accelerator's own memory or
 * imported for it, and the stream is not NULL. */
plait_status device_copy_within(plait_device *device, const plait_copy *copies, size_t count,
                                plait_stream *stream);

/* A handle on the whole allocation around `memory`, which starts `*offset` bytes into it. */
plait_status ipc_export_allocation(const void *memory, size_t bytes, plait_ipc_handle *out,
                                   uint64_t *offset);

/* Takes what accelerator_of says of the two ends. */
static inline plait_copy_kind copy_kind_between(const plait_device *to, const plait_device *from)
{
    return (plait_copy_kind)(device_is_accelerator(to) + 2 * device_is_accelerator(from));
}

void devices_describe(plait_fact_visitor *visit, void *context);

#endif
