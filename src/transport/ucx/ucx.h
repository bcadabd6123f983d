/* The wire over UCX, for RDMA fabrics. It begins as an authenticated TCP connection, which carries
 * the workers' addresses and stays to tell of the far end's death. UCX is loaded when the first
 * such wire opens, and keeps no pointer to a caller's memory, so a cancel never waits for it. */
#ifndef TRANSPORT_UCX_UCX_H
#define TRANSPORT_UCX_UCX_H

#include "transport/wire.h"

/* PREFERS_UCX, NEEDS_UCX or 0, for this process's card. It loads nothing. */
uint32_t ucx_inclination(void);

static inline bool ucx_joins(uint32_t own_transports, uint32_t far_transports)
{
    return ((own_transports | far_transports) & NEEDS_UCX) ||
           (own_transports & far_transports & PREFERS_UCX);
}

/* Starts UCX now if this process can use no other network link. Needs the control lock. */
plait_status ucx_start_if_needed(void);

/* Takes over an open connection with no tether, even on failure; so must its far end. The wire
 * moves nothing until a message has crossed UCX each way. If none does, it carries on over the
 * connection's socket, unless an end needs UCX. Needs the control lock. */
plait_status wire_ucx_open(peer *or_null, conn *c, uint32_t far_transports, wire **out);

/* Whether the wire is one of these, and has not fallen back on its socket. */
bool wire_is_ucx(wire *w);

/* For `plait info`. */
void ucx_describe(char *text, size_t capacity);

#endif
