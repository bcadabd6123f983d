/* Paths on which the sink reads the source's memory itself. The source lends its view as offsets in
 * named windows, which the sink opens and keeps open. Where no path serves, bytes go by the wire.
 *
 * A path is one table. These run on the channel's thread, without the hub's lock. */
#ifndef TRANSFER_DIRECT_H
#define TRANSFER_DIRECT_H

#include "transfer/hub.h"
#include "transfer/lane.h"

#include <plait/kv.h>

typedef struct window_name {
    unsigned char bytes[128];
} window_name;

typedef struct direct_path {
    plait_kv_path id;
    size_t slice_bytes; /* read at a time, which bounds the wait of a cancel */

    /* The window that holds a span, and the span's place in it. `*name` comes zeroed. */
    bool (*locate)(channel *, const span *, window_name *name, uint64_t *offset);

    /* Opens a window for copies into the memory of `reader`. It may leave `out->memory` NULL, and
     * ring the channel's bell when it is worth asking again. */
    plait_status (*open)(channel *, const window_name *, plait_device *reader, span *out);
    void (*close)(const span *window); /* may be NULL */

    /* Starts copies that lane_wait finishes. */
    plait_status (*read)(lane *, cursor *to, cursor *from, size_t bytes, bool streaming);
} direct_path;

extern const direct_path direct_mapped, direct_device_ipc;

#endif
