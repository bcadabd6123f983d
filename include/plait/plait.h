/* plait moves tensors between the processes of a job. This header includes all of its API.
 *
 * Errors.    A call that can fail returns a plait_status, and plait_last_error says why.
 * Arguments. The handle comes first. What a call makes is its last argument, `out`; where it can be
 *            queued, the stream is. An array precedes its length. Collectives take `send` and then
 *            `recv`, as MPI's do, and copies take `to` and then `from`, as memcpy does.
 * Owning.    _destroy ends a handle that has work or peers, and may report their failure. _free
 *            releases what has neither, or lets go of a request without ending its work. Both take
 *            NULL. Options, lists and text are copied; buffers are borrowed until the work is done.
 * Options.   A struct that starts with `size` may grow, so start from its _INIT macro. A zero
 *            field, or NULL for the whole, is the default.
 * Units.     A `count` is in elements, and `bytes` in bytes. Ranks and devices are numbered by int.
 * Time.      `timeout_ms` is a deadline: passing it is a failure, and 0 is the default. `wait_ms`
 *            is patience: running out of it cancels nothing, and 0 does not wait. */
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

#include <plait/collective.h>
#include <plait/comm.h>
#include <plait/device.h>
#include <plait/device_memory.h>
#include <plait/elastic.h>
#include <plait/event.h>
#include <plait/group.h>
#include <plait/info.h>
#include <plait/kv.h>
#include <plait/kv_cache.h>
#include <plait/kv_transfer.h>
#include <plait/matmul.h>
#include <plait/memory.h>
#include <plait/path.h>
#include <plait/rank_table.h>
#include <plait/status.h>
#include <plait/stream.h>
#include <plait/trace.h>
#include <plait/transfer.h>
#include <plait/types.h>

#endif
