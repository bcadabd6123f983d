/* The parts of the Ascend back end. */
#ifndef DEVICE_ASCEND_H
#define DEVICE_ASCEND_H

#include "device/acl_api.h"
#include "device/stream_internal.h"

extern struct acl_calls {
    ACL_CALLS(VENDOR_POINTER, VENDOR_POINTER)
    RUNTIME_CALLS(VENDOR_POINTER)
} acl;

plait_status acl_result(const char *call, int code);

/* An optional call that is missing is PLAIT_ERR_UNSUPPORTED. */
#define ACL(call, ...)                                                                             \
    (acl.call != NULL ? acl_result(#call, acl.call(__VA_ARGS__))                                   \
                      : fail(PLAIT_ERR_UNSUPPORTED,                                                \
                             "this release of CANN lacks " #call "; install a newer one"))

plait_status ascend_event_create(void **out);

/* ---- ascend_relay.c ---- */

plait_status relay_start(plait_stream *stream);
plait_status relay_counter_set(plait_stream *stream, counter *c, uint32_t value);
plait_status relay_counter_wait(plait_stream *stream, counter *c, uint32_t value);

/* Ends the stream's relay, if it has one, and destroys the stream unless it is borrowed. */
plait_status relay_destroy_stream(plait_stream *stream, bool force);

#endif
