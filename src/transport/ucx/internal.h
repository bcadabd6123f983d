/* What the files of the UCX wire share. One worker serves the whole process, under a lock that
 * comes after all others. The functions here need it, unless a comment says otherwise. */
#ifndef TRANSPORT_UCX_INTERNAL_H
#define TRANSPORT_UCX_INTERNAL_H

#include "base/table.h"
#include "transport/ucx/api.h"
#include "transport/ucx/ucx.h"

/* ---- library.c, with no lock ---- */

extern struct ucx_calls {
    UCX_CALLS(VENDOR_POINTER)
} ucp;

bool has_rdma_device(void);
plait_status ucx_create_context(ucp_context_h *out);

/* PLAIT_OK, or an error that says what UCX could not do. */
plait_status ucx_check(ucs_status_t status, const char *attempt);

static inline bool ucx_is_error(ucs_status_ptr_t outcome)
{
    return (uintptr_t)outcome >= (uintptr_t)UCS_ERR_LAST;
}

/* ---- crate.c ---- */

/* Starts the header of each active message; a few bytes of the stream may follow it. WIRE_VERSION
 * covers it. */
typedef struct waybill {
    uint64_t ticket;   /* names the receiving wire, and is known only to its two ends */
    uint64_t position; /* of the payload in the stream: messages may overtake each other */
    uint64_t read;     /* how much of the opposite stream the sender has taken */
} waybill;

#define CRATE_BYTES (256 * KIB)

/* A stretch of a stream, in memory that UCX may use for as long as it likes. */
typedef struct crate {
    list_node node;
    waybill waybill;
    char *data;
    size_t bytes;
    ucp_mem_h registration; /* NULL for a small one, which UCX copies anyway */
    bool is_filling;        /* UCX is still reading it from the sender */
} crate;

crate *crate_take(size_t bytes); /* NULL with the error text set */
void crate_return(crate *c);
void crates_unregister(void);

/* The parameters of an operation on the crate, all but its callback. */
ucp_request_param_t crate_parameters(crate *c);

/* ---- The wire ---- */

typedef enum wire_phase { WIRE_MEETING, WIRE_OPEN, WIRE_FALLEN_BACK } wire_phase;
typedef enum verdict { VERDICT_NONE, VERDICT_HEARD, VERDICT_UNHEARD } verdict;

typedef struct ucx_wire {
    list_node node;
    wire wire;
    table_entry by_ticket;
    wire *_Atomic socket; /* serves in our place once fallen back */

    wire_phase phase;
    ucp_ep_h ep;
    uint64_t far_ticket;
    bool has_heard; /* anything over UCX */
    bool is_cut;    /* nothing more can be written, and nothing more will come */
    bool is_armed, is_armed_for_writing, must_stir;

    /* Positions in the outgoing stream, and then in the incoming one. */
    uint64_t written, far_read, far_arrived;
    uint64_t receipt_wanted, receipt_asked;
    uint64_t arrived, read, read_told;
    uint64_t receipt_owed;   /* 0 for none */
    list crates;             /* incoming, by position */
    struct landing *landing; /* of a read that is polling the worker */
    wire_taker *taker;       /* or in its place */

    /* Under the control lock. */
    conn *conn;
    struct introduction_by_ucx *far;
    bool may_fall_back, has_introduced, has_greeted_again, is_closed;
    verdict own_verdict, far_verdict;
    failure trouble;
    timer patience;
} ucx_wire;

static inline ucx_wire *ucx_wire_of(wire *w)
{
    return CONTAINER_OF(w, ucx_wire, wire);
}

/* ---- worker.c ---- */

typedef enum ucx_state { UCX_UNUSED, UCX_STARTING, UCX_RUNNING, UCX_UNAVAILABLE } ucx_state;

extern struct ucx {
    _Atomic ucx_state state; /* `reason` and the handles are set before it */
    failure reason;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_bytes;

    list wires; /* changing it needs the control lock too */
    table wires_by_ticket;
    size_t requests; /* that UCX has yet to complete */
} ucx;

void ucx_lock(void);
void ucx_unlock(void);

/* Starts the thread, which starts UCX. Needs the control lock instead. */
void ucx_begin(void);

/* False if nothing happened. */
bool ucx_progress(void);

/* For an operation that UCX did not finish at once, and then for its callback. */
void ucx_request_begun(void);
void ucx_request_ended(void *request);

/* UCX may keep part of a send that it calls done, and moves that only when it is polled. */
void ucx_wrote(void);

/* Has the thread call wires_attend soon. */
void ucx_summon(void);

/* Has the thread watch the worker from now on, since the caller is going to sleep. */
void ucx_hand_over(void);

/* ---- remote.c ---- */

/* The endpoint for a process, which all wires to it share. */
plait_status remote_reach(uint64_t id, const ucp_address_t *where, ucp_ep_h *out);
void remotes_close(bool only_failed);

/* ---- stream.c. The first five take the lock themselves. ---- */

ssize_t stream_write(ucx_wire *u, const struct iovec *pieces, int count);
ssize_t stream_read(ucx_wire *u, const struct iovec *pieces, int count, bool streaming);
bool stream_pass_on(ucx_wire *u, wire_taker *take);
void stream_arm(ucx_wire *u, bool for_writing);
bool stream_is_delivered(ucx_wire *u);

ucs_status_t stream_receive(void *unused, const void *header, size_t header_bytes, void *data,
                            size_t bytes, const ucp_am_recv_param_t *manner);

/* Sends a waybill alone. */
void stream_signal(ucx_wire *u);

/* Stirs the wire soon, if it is armed and has work. */
void stream_changed(ucx_wire *u);

void stream_cut(ucx_wire *u);
void stream_discard(ucx_wire *u);

/* ---- wire_ucx.c ---- */

/* Does what needs the control lock. Needs that instead. */
void wires_attend(void);

/* Whether some wire counts on the thread to see messages come, or go. */
bool wires_are_waiting(void);

/* Whether a closed wire's last words have yet to arrive. */
bool wires_are_lingering(void);

/* ---- meeting.c, with the control lock too ---- */

/* What travels on the connection. */
enum { UCX_INTRODUCTION = 1, UCX_HEARD, UCX_UNHEARD, UCX_ASK_RECEIPT, UCX_RECEIPT };

/* False if the packet makes no sense. */
bool meeting_hear(ucx_wire *u, const packet *p);

/* True once both verdicts are in. `u->trouble` then says whether UCX serves. */
bool meeting_advance(ucx_wire *u);

#endif
