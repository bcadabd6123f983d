/* Products on an accelerator's memory. All their work is queued at the call, by its thread. */
#ifndef MATMUL_ONDEVICE_ONDEVICE_H
#define MATMUL_ONDEVICE_ONDEVICE_H

#include "device/device.h"
#include "matmul/problem.h"

#include <pthread.h>

/* What products keep with a stream. The stream's order makes it safe to reuse at once. */
typedef struct outfit {
    pthread_mutex_t in_use;
    plait_device *device;
    struct device_block *blocks; /* the largest first; freeing the rest would wait for the device */
    void *handle;                /* the vendor library's */
    void (*free_handle)(void *);
} outfit;

/* Aligned as the device's allocations are. It is good until the next call of this. */
plait_status outfit_memory(outfit *o, size_t bytes, char **out);

typedef struct device_call {
    const char *entry;
    plait_comm *comm; /* NULL for plait_matmul */
    const problem *problem;
    plait_stream *stream;
    outfit *outfit;
} device_call;

/* Errors name their entry. */
plait_status device_product(const char *entry, plait_comm *comm, const problem *p,
                            plait_stream *stream);

/* The device is current for these. */
plait_status cuda_product(const device_call *c);
plait_status ascend_product(const device_call *c);

#define fail_lacking(p, what)                                                                      \
    fail(PLAIT_ERR_UNSUPPORTED, "%s has no product with %s; do without, or use host memory",       \
         (p)->device->name, what)

#endif
