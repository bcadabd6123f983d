/* A flow moves one view's bytes into another's, across a channel. Either end may ask for it, but it
 * is always the sink that writes its own memory, and the source that vouches for the bytes after
 * they have been read. message.h shows the exchange.
 *
 * Everything here needs the hub's lock. */
#ifndef TRANSFER_FLOW_H
#define TRANSFER_FLOW_H

#include "base/table.h"
#include "transfer/hub.h"
#include "transfer/view.h"

#include <plait/kv.h>

typedef struct flow flow;

struct request {
    uint64_t id;
    bool is_source; /* this end would be */
    bool has_checksum;
    const void *body; /* aligned like malloc's, and valid during the handler */
    size_t bytes;
};

typedef enum flow_state {
    FLOW_IDLE,    /* not started, or ended */
    FLOW_QUEUED,  /* ours, waiting for room on the channel */
    FLOW_ASKED,   /* ours, waiting to be accepted */
    FLOW_PENDING, /* theirs, waiting for flow_accept */

    FLOW_OFFERING, /* a source that has yet to choose its path */
    FLOW_SENDING,
    FLOW_LENT,
    FLOW_VOUCHED, /* the source's memory is no longer needed */

    FLOW_RECEIVING,
    FLOW_READING,
    FLOW_CHECKING, /* a sink that has read a loan, and waits to hear that it was still good */
    FLOW_SETTLING, /* a sink that has succeeded, whatever happens next */
} flow_state;

struct flow {
    list_node node; /* on one of the channel's lists of work */

    /* The owner fills these in, and zeroes the rest. */
    view view;
    size_t withheld_spans; /* a source keeps back so many at the view's end: see flow_release */
    bool is_source, has_checksum;
    instant deadline; /* 0 for none */
    /* Called once for a flow that was started or adopted, with the error text set. The view has
     * been freed, and its memory will not be touched again. It may free the flow. */
    void (*ended)(flow *, plait_status);
    /* Lets a source's owner object just before it vouches. May be NULL; must change nothing. */
    plait_status (*verify)(flow *);

    /* The owner may read these. */
    flow_state state;
    size_t bytes;
    plait_kv_path path;

    channel *channel;
    list_node member;
    table_entry by_id;
    bool is_ours;
    plait_device *device; /* of some of the view, or NULL */
    struct letter *request;
    struct loan *loan;
    size_t moved, lent_bytes;
    cursor cursor;
    uint32_t checksum;
};

/* Room for the body of the flow's request, to be filled before flow_start. It needs no lock. */
void *flow_prepare(flow *f, size_t body_bytes);

/* Frees what a flow that was never started or adopted holds. It needs no lock. */
void flow_discard(flow *f);

void flow_start(flow *f, channel *ch);

/* Makes `f` the answer to a request. It then waits for flow_accept, which needs its view. */
void flow_adopt(flow *f, channel *ch, const request *asked);
void flow_accept(flow *f);

/* Keeps back only so many spans from now on. */
void flow_release(flow *f, size_t withheld_spans);

/* Ends the flow now, without the far end's help, for the reason in the error text. */
void flow_abort(flow *f, plait_status status);

/* Likewise, but lets it finish if it no longer needs its memory. */
void flow_revoke(flow *f, plait_status status);

#endif
