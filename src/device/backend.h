/* What a back end supplies. Callers have checked the arguments, dealt with zero lengths, and made
 * the device current unless a comment says otherwise. What a back end cannot do is NULL. */
#ifndef DEVICE_BACKEND_H
#define DEVICE_BACKEND_H

#include "device/counter.h"
#include "device/vendor.h"

/* Answers of `locate` other than a device's index. */
enum { LOCATED_ON_HOST = -1, LOCATED_NOWHERE = -2 /* the vendor cannot tell */ };

enum { COPY_BATCH = 256 }; /* the most copies in one call of `copy` or `scatter` */

typedef struct exported_memory {
    unsigned char key[64];
    uintptr_t base; /* of the whole allocation */
    size_t bytes;
} exported_memory;

typedef struct backend {
    const char *name, *help;
    vendor_library *library;
    const char *driver_files[3]; /* a machine with such devices has one of these */
    bool pins_counters;          /* its streams read and write a counter's word themselves */

    /* These need no current device. */
    plait_status (*start)(const char *config_path, int *count);
    plait_status (*stop)(void);
    plait_status (*identify)(plait_device *); /* sets `id` and `model` */
    plait_status (*open)(plait_device *);     /* sets `context`; it may make it current */
    plait_status (*close)(plait_device *);
    plait_status (*context_get)(void **context); /* NULL if the thread has none */
    plait_status (*context_set)(void *context);
    plait_status (*selected)(int *index); /* -1 if the thread has none */
    int (*locate)(const void *memory);    /* it may come before `start` */
    bool (*is_per_thread)(const void *native_stream);

    plait_status (*health)(plait_device *);
    plait_status (*property)(plait_device *, plait_property, int64_t *out);
    plait_status (*attribute)(plait_device *, int attribute, int64_t *out);
    plait_status (*control)(uint32_t type, uintptr_t *arguments, uint32_t count);

    plait_status (*alloc)(plait_device *, size_t bytes, plait_pages, void **out);
    plait_status (*free)(void *memory, size_t bytes);
    plait_status (*pinned_alloc)(plait_device *, size_t bytes, void **out);
    plait_status (*pinned_free)(void *memory, size_t bytes);
    plait_status (*pin)(void *memory, size_t bytes, void **device_address);
    plait_status (*unpin)(void *memory, size_t bytes);
    plait_status (*ipc_export)(const void *memory, exported_memory *out);
    plait_status (*ipc_import)(const exported_memory *, void **base);
    plait_status (*ipc_close)(void *base);

    /* With a NULL stream they return when done. `*failed` is set if one copy is to blame. */
    plait_status (*copy)(plait_device *, const plait_copy *, size_t count, plait_copy_kind,
                         plait_stream *, size_t *failed);
    plait_status (*fill)(void *memory, uint8_t value, size_t bytes, plait_stream *);

    /* Queues copies between places that the device's own cores reach. It may decline, with any
     * error, and then has queued none. */
    plait_status (*scatter)(plait_device *, const plait_copy *, size_t count, plait_stream *);

    plait_status (*stream_create)(plait_stream *); /* sets `native` */
    plait_status (*stream_adopt)(plait_stream *);  /* checks the application's `native` */
    plait_status (*stream_admit)(plait_stream *);  /* whether it can take tasks now */
    plait_status (*stream_wait)(plait_stream *, instant until, bool *done);
    plait_status (*stream_destroy)(plait_stream *, bool force); /* borrowed ones too */
    plait_status (*counter_set)(plait_stream *, counter *, uint32_t value);
    plait_status (*counter_wait)(plait_stream *, counter *, uint32_t value);

    plait_status (*event_create)(void **out);
    plait_status (*event_destroy)(void *event);
    plait_status (*event_record)(void *event, plait_stream *);
    plait_status (*event_wait)(void *event, instant until, bool *done);
    plait_status (*event_wait_on)(void *event, plait_stream *);

    plait_status (*notify_create)(plait_device *, void **out);
    plait_status (*notify_destroy)(void *notify);
    plait_status (*notify_record)(void *notify, plait_stream *);
    plait_status (*notify_wait)(void *notify, plait_stream *);
} backend;

extern const backend host_backend, cuda_backend, ascend_backend;
extern const backend *const backends[DEVICE_KINDS];

/* Calls an operation of a device's back end, with the device current. */
#define ON_DEVICE(device, operation, ...)                                                          \
    __extension__({                                                                                \
        plait_device *const device_ = (device);                                                    \
        device_scope scope_;                                                                       \
        plait_status status_ = device_enter(device_, &scope_);                                     \
        if (status_ == PLAIT_OK) {                                                                 \
            status_ = device_->backend->operation(__VA_ARGS__);                                    \
            device_leave(&scope_);                                                                 \
        }                                                                                          \
        status_;                                                                                   \
    })

#define fail_unable(device, what) fail(PLAIT_ERR_UNSUPPORTED, "%s cannot %s", (device)->name, what)

/* Whether this process can ask the back end about pointers: it is loaded, and not a parent's. */
bool backend_is_live(plait_device_kind kind);

/* Sets an id for a device that has none of its own, from this boot of this machine. */
void device_derive_id(plait_device *device, int64_t chip);

/* ---- Shared by back ends ---- */

/* Repeats `query` until it says done, fails, or `until` has come. */
plait_status poll_until(plait_status (*query)(void *subject, bool *done), void *subject,
                        instant until, bool *done);

/* Notifies for a back end that has none, made of a counter that is 0 or 1. */
plait_status counter_notify_create(plait_device *device, void **out);
plait_status counter_notify_destroy(void *notify);
plait_status counter_notify_record(void *notify, plait_stream *stream);
plait_status counter_notify_wait(void *notify, plait_stream *stream);

/* Copies made by the CPU, in the order of any kind of stream. */
plait_status host_copy(plait_device *device, const plait_copy *copies, size_t count,
                       plait_copy_kind kind, plait_stream *stream, size_t *failed);

/* ---- What a reset releases ---- */

void streams_release_device(plait_device *device);
void counters_release_device(plait_device *device);
void imports_release_device(plait_device *device);
void memory_release_device(plait_device *device);

/* The device for which plait allocated the memory around this address, or NULL. */
plait_device *memory_owner(const void *memory);

#endif
