/* A vendor's library of collectives. */
#ifndef COLLECTIVE_ONDEVICE_VENDOR_H
#define COLLECTIVE_ONDEVICE_VENDOR_H

#include "comm/signature.h"
#include "device/device.h"
#include "device/vendor.h"

/* All-reduce, reduce, reduce-scatter, all-gather, broadcast in place, send or receive. Those that
 * do not reduce move PLAIT_I8. */
typedef struct vendor_call {
    call_kind kind;
    const void *send;
    void *recv;
    size_t count;
    plait_dtype type;
    plait_op op;
    int rank; /* the root or the peer */
    void *handle;
    plait_stream *stream;

    /* HCCL only: unless NULL, this queues an operator of the vendor's instead, described by `send`.
     */
    plait_status (*launch_operator)(const struct vendor_call *);
} vendor_call;

enum { VENDOR_GROUP_NAME_BYTES = 128 };

/* The device is current for all calls but `launch`. */
typedef struct vendor {
    const char *name;
    vendor_library *library;
    size_t id_bytes;
    bool blocks_its_thread; /* its calls wait for other ranks, and cannot be aborted */

    bool (*reduces)(plait_dtype, plait_op);
    plait_status (*make_id)(void *id);
    plait_status (*open)(const void *id, int rank, int size, const char *buffer_name,
                         void **handle);

    /* Queues calls that do not wait for each other, on any handles and devices. */
    plait_status (*launch)(const vendor_call *, size_t count);

    /* Returns a failure in the background. `*busy`: it is still opening, or launching. */
    plait_status (*poll)(void *handle, bool *busy);
    void (*close)(void *handle, bool abort);
} vendor;

extern const vendor nccl_vendor, hccl_vendor;

/* What Ascend's operators know a communicator by. */
plait_status hccl_group_name(void *handle, char name[VENDOR_GROUP_NAME_BYTES]);

static inline const vendor *vendor_for(const plait_device *accelerator)
{
    return accelerator->kind == PLAIT_DEVICE_CUDA ? &nccl_vendor : &hccl_vendor;
}

#endif
