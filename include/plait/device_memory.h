/* A device's memory, host memory that it can reach, and copies between them. */
#ifndef PLAIT_DEVICE_MEMORY_H
#define PLAIT_DEVICE_MEMORY_H

#include <plait/stream.h>

#define PLAIT_IPC_HANDLE_BYTES 128

/* Huge pages are 2 MiB. CUDA chooses for itself. */
typedef enum plait_pages {
    PLAIT_PAGES_HUGE_FIRST = 0, /* huge above 1 MiB, while there are any */
    PLAIT_PAGES_HUGE_ONLY = 1,
    PLAIT_PAGES_NORMAL_ONLY = 2,
} plait_pages;

typedef enum plait_copy_kind {
    PLAIT_COPY_HOST_TO_HOST = 0,
    PLAIT_COPY_HOST_TO_DEVICE = 1,
    PLAIT_COPY_DEVICE_TO_HOST = 2,
    PLAIT_COPY_DEVICE_TO_DEVICE = 3,
    PLAIT_COPY_AUTO = 4, /* as the pointers say */
} plait_copy_kind;

typedef struct plait_copy {
    void *to;
    size_t capacity; /* of `to` */
    const void *from;
    size_t bytes;
} plait_copy;

/* Names device memory to the other processes of a host. Whoever holds it can write that memory. */
typedef struct plait_ipc_handle {
    unsigned char bytes[PLAIT_IPC_HANDLE_BYTES];
} plait_ipc_handle;

/* The memory is aligned to 64 bytes and not cleared. Zero bytes gives NULL. Freeing NULL is fine,
 * and any pointer that the matching call did not give is PLAIT_ERR_ARG. Free only what no queued
 * work uses; on CUDA, freeing may wait for all of the device's streams. */
PLAIT_API plait_status plait_device_alloc(plait_device *device, size_t bytes, plait_pages pages,
                                          void **out);
PLAIT_API plait_status plait_device_free(void *memory);

/* Likewise for host memory that the device copies at full speed and without blocking the caller. */
PLAIT_API plait_status plait_pinned_alloc(plait_device *device, size_t bytes, void **out);
PLAIT_API plait_status plait_pinned_free(void *memory);

/* Pins existing host memory; PLAIT_ERR_USAGE if some of it is pinned already. `device_address` may
 * be NULL, or gets the address at which the device's kernels see it. */
PLAIT_API plait_status plait_pin(plait_device *device, void *memory, size_t bytes,
                                 void **device_address);
PLAIT_API plait_status plait_unpin(void *memory);

/* With a NULL stream the next three return when done. Otherwise they are queued on the stream,
 * which must be the device's; host memory that is not pinned may then be read at once, or block the
 * caller until the copy is done. After PLAIT_ERR_ARG nothing has moved. */

/* More bytes than `capacity` is PLAIT_ERR_ARG, as is a kind that the pointers contradict. */
PLAIT_API plait_status plait_device_copy(plait_device *device, void *to, size_t capacity,
                                         const void *from, size_t bytes, plait_copy_kind kind,
                                         plait_stream *stream);

/* Copies that all go from the host to the device, or all the other way, in no set order. `failed`
 * may be NULL, or gets the index of the copy to blame, else SIZE_MAX. */
PLAIT_API plait_status plait_device_copy_batch(plait_device *device, const plait_copy *copies,
                                               size_t count, plait_copy_kind kind, size_t *failed,
                                               plait_stream *stream);

PLAIT_API plait_status plait_device_fill(plait_device *device, void *memory, uint8_t value,
                                         size_t bytes, plait_stream *stream);

/* CUDA only. Exports any part of an allocation, whoever made it. The allocation must outlive its
 * imports; the handle needs no freeing. */
PLAIT_API plait_status plait_ipc_export(const void *memory, size_t bytes, plait_ipc_handle *out);

/* Maps exported memory for `device`, in any process of that host, the exporter included. `bytes`
 * may be NULL. Each import needs its own plait_ipc_close. */
PLAIT_API plait_status plait_ipc_import(plait_device *device, const plait_ipc_handle *handle,
                                        size_t *bytes, void **out);
PLAIT_API plait_status plait_ipc_close(void *memory);

#endif
