/* The direct path for device memory: the sink maps the source's allocation through the vendor's
 * IPC, and its own device copies from it. */
#include "transfer/direct.h"

#include "device/device.h"

_Static_assert(sizeof(plait_ipc_handle) <= sizeof(window_name), "a window's name is a handle");

static bool locate(channel *ch, const span *wanted, window_name *name, uint64_t *offset)
{
    /* Within a process there is no import to keep freed memory readable. */
    const channel_face *face = face_of(ch);
    if (wanted->device == NULL || face->far.endpoint == face->hub->identity.endpoint)
        return false;
    return ipc_export_allocation(wanted->memory, wanted->bytes, (plait_ipc_handle *)name, offset) ==
           PLAIT_OK;
}

static plait_status open_import(channel *ch, const window_name *name, plait_device *reader,
                                span *out)
{
    (void)ch;
    if (reader == NULL)
        return fail(PLAIT_ERR_UNSUPPORTED, "the destination is not on one device");
    out->device = reader;
    return plait_ipc_import(reader, (const plait_ipc_handle *)name, &out->bytes,
                            (void **)&out->memory);
}

static void close_import(const span *window)
{
    plait_ipc_close(window->memory);
}

const direct_path direct_device_ipc = {
    PLAIT_KV_PATH_DEVICE_IPC, 256 * MIB, locate, open_import, close_import, lane_copy};
