/* Devices: the host's NUMA nodes, NVIDIA GPUs and Ascend NPUs. A vendor's library is loaded and
 * started by the first call that needs it. Any thread may make any call, with no device selected.
 * Wherever a device is passed, NULL means host device 0. What a device cannot do is
 * PLAIT_ERR_UNSUPPORTED. */
#ifndef PLAIT_DEVICE_H
#define PLAIT_DEVICE_H

#include <plait/status.h>

#define PLAIT_MAX_DEVICES 64 /* of each kind */

/* There is one handle for each device. It is never freed. */
typedef struct plait_device plait_device;

typedef enum plait_device_kind {
    PLAIT_DEVICE_HOST = 0,
    PLAIT_DEVICE_CUDA = 1,
    PLAIT_DEVICE_ASCEND = 2,
} plait_device_kind;

typedef enum plait_property {
    PLAIT_PROPERTY_MEMORY_BYTES = 0,
    PLAIT_PROPERTY_FREE_BYTES = 1,
    PLAIT_PROPERTY_CORES = 2,        /* CPUs, multiprocessors or AI cores */
    PLAIT_PROPERTY_VECTOR_CORES = 3, /* Ascend */
    PLAIT_PROPERTY_CHIP = 4,         /* NUMA node, PCI bus or physical chip */
    PLAIT_PROPERTY_CAPABILITY = 5,   /* CUDA: 90 for compute capability 9.0 */
    PLAIT_PROPERTY_POD = 6,          /* Ascend: the super pod */
    PLAIT_PROPERTY_POD_DEVICE = 7,   /* Ascend: the device's id in it */
} plait_property;

/* "host", "cuda" or "ascend". Never NULL. */
PLAIT_API const char *plait_device_kind_name(plait_device_kind kind);

/* ---- Back ends. Most programs need none of these four. ---- */

/* Loads the vendor's library, or says why it is unavailable. Later calls repeat the outcome. */
PLAIT_API plait_status plait_backend_load(plait_device_kind kind);

/* Starts the vendor's runtime, unless it is running. `config_path` is NULL, or ACL's JSON file. */
PLAIT_API plait_status plait_backend_start(plait_device_kind kind, const char *config_path);

/* Resets the devices, and stops the runtime unless the application had started it. */
PLAIT_API plait_status plait_backend_stop(plait_device_kind kind);

/* Forgets the outcome of loading, so that the next call tries again. Stop the back end first. */
PLAIT_API plait_status plait_backend_unload(plait_device_kind kind);

/* ---- Devices ---- */

/* If the back end is unavailable, `*out` is 0 and the error says why. */
PLAIT_API plait_status plait_device_count(plait_device_kind kind, int *out);

/* `index` is the vendor's, so it follows CUDA_VISIBLE_DEVICES and the like. */
PLAIT_API plait_status plait_device_get(plait_device_kind kind, int index, plait_device **out);

/* The device whose memory this is, whoever allocated it. NULL for ordinary and pinned memory. */
PLAIT_API plait_status plait_device_of(const void *memory, plait_device **out);

PLAIT_API plait_device_kind plait_device_kind_of(const plait_device *device);
PLAIT_API int plait_device_index(const plait_device *device);
PLAIT_API const char *plait_device_name(const plait_device *device);  /* such as "cuda:0" */
PLAIT_API const char *plait_device_model(const plait_device *device); /* the vendor's words */

/* An error unless the device is healthy. */
PLAIT_API plait_status plait_device_check(plait_device *device);

/* Checks that each device exists and is healthy, and returns the first failure. */
PLAIT_API plait_status plait_device_verify(plait_device_kind kind, const int *indices, int count);

/* Makes it the calling thread's device, for the vendor's own calls. */
PLAIT_API plait_status plait_device_select(plait_device *device);

/* This thread's device of that kind, whoever selected it; PLAIT_ERR_USAGE if it has none. */
PLAIT_API plait_status plait_device_selected(plait_device_kind kind, plait_device **out);

/* Gives up plait's hold on the device; other users in the process keep theirs. It is
 * PLAIT_ERR_USAGE while a stream, event or notify of the device exists. Memory that plait allocated
 * or pinned for it is released. The next call opens the device again. */
PLAIT_API plait_status plait_device_reset(plait_device *device);

PLAIT_API plait_status plait_device_property(plait_device *device, plait_property property,
                                             int64_t *out);

/* A property by the vendor's own number: a CUdevice_attribute or an aclrtDevAttr. */
PLAIT_API plait_status plait_device_attribute(plait_device *device, int attribute, int64_t *out);

/* The vendor's escape hatch: Ascend's rtGeneralCtrl. */
PLAIT_API plait_status plait_device_control(plait_device *device, uint32_t type,
                                            uintptr_t *arguments, uint32_t count);

#endif
