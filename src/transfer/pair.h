/* What the files of pairs and segments share. One lock serves them all, since a segment is open to
 * every pair of its process. */
#ifndef TRANSFER_PAIR_H
#define TRANSFER_PAIR_H

#include "transfer/flow.h"

extern pthread_mutex_t pairs_lock;

struct plait_pair {
    hub hub;
    unsigned generation;
    uint64_t timeout_ms;
    bool has_checksum;
    _Atomic int holders; /* the handle, and each call */
    atomic_bool has_met; /* or failed to */

    /* Under the lock. */
    list_node linked;
    channel *channel;
    plait_link_kind link;
    uint64_t far_endpoint;
    failure ending, queued_failure;
    list arrivals, receives; /* messages that wait for a receive, or the reverse */
    void *imports;           /* a tsearch tree */
};

/* A request's body starts with this. For segments, the ranges follow. */
typedef struct pair_request {
    enum { PAIR_MESSAGE, PAIR_SEGMENTS } kind;
    uint32_t type;
    uint64_t count;
} pair_request;

plait_status pair_check_handle(const plait_pair *pair);
plait_status pair_check(const plait_pair *pair, plait_pair_role role, const char *action);
void pair_release(plait_pair *pair);
void pairs_retract_device_memory(void); /* needs the lock */

/* ---- pair_call.c ---- */

/* Checks one of the caller's buffers, and finds its device. */
plait_status call_read_buffer(const void *buffer, size_t count, plait_dtype type, span *out);

/* Runs a call, now or on the stream. `draft` has its view and, unless it is a receive, its request;
 * they are freed whatever the status. */
plait_status call_submit(plait_pair *pair, pair_request what, flow *draft, plait_stream *stream);

/* These need the lock. */
plait_status calls_hear_message(plait_pair *pair, const request *asked);
void calls_fail_receives(plait_pair *pair);

/* ---- segment.c ---- */

/* Needs the lock. */
plait_status segments_serve(channel *ch, const request *asked);

#endif
