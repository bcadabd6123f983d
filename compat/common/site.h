/* Where a communicator's data lives: on an accelerator, on a stand-in's device, or in plain host
 * memory. That decides what a vendor's stream handle means. */
#ifndef COMPAT_COMMON_SITE_H
#define COMPAT_COMMON_SITE_H

#include "common/dropin.h"

/* What a stand-in for a vendor's runtime offers the drop-ins, from a function of this name. */
#define HOST_DEVICES_SYMBOL "plait_host_devices_1"

typedef struct host_devices {
    bool (*find_stream)(void *handle, plait_stream **out); /* NULL: run it now */
    void (*expect_cancellation)(void);
} host_devices;

typedef struct vendor {
    plait_device_kind kind;
    const char *runtime; /* the name under which a stand-in would be loaded */
} vendor;

extern const vendor cuda_vendor, ascend_vendor;

typedef struct site {
    int index;
    plait_device *accelerator;    /* or NULL */
    const host_devices *stand_in; /* or NULL */
} site;

enum { CURRENT_DEVICE = -1 };

/* With neither an accelerator nor a stand-in, any index will do. */
plait_status site_find(const vendor *maker, int index, site *out);

/* NULL keeps the communicator off accelerators. */
plait_comm_options site_options(const site *where, const char *name);

plait_status site_stream_on_device(const site *where, const void *buffer, void *handle,
                                   plait_stream **out);

/* The stream for a call on `buffer`, or NULL if it is to block. A vendor's stream cannot show that
 * an earlier call failed, so a call that would be queued gets the error of `comm` instead. */
static inline plait_status site_stream(const site *where, plait_comm *comm, const void *buffer,
                                       void *handle, plait_stream **out)
{
    *out = NULL;
    if (where->accelerator == NULL && where->stand_in == NULL)
        return PLAIT_OK;
    const plait_status status = site_stream_on_device(where, buffer, handle, out);
    return status == PLAIT_OK && *out != NULL ? plait_comm_async_error(comm) : status;
}

/* Calls that are about to be revoked are then no failure of their streams. */
void site_expect_cancellation(const site *where);

/* The memory that is fastest to communicate from. */
plait_status site_alloc(const site *where, size_t bytes, void **out);
plait_status site_free(void *memory);

#endif
