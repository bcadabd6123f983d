/* How the two ends of a connection agree on whether UCX joins them. Each does the same:
 *
 *     INTRODUCTION        its ticket and its worker's address, once UCX has started
 *     a waybill           over UCX, once it has the other's introduction
 *     HEARD or UNHEARD    its verdict: the other's waybill came, or here is why it will not
 *
 * UCX serves if both have heard. The verdict is the last packet until both are in, so the socket is
 * then free to carry the stream itself. */
#include "transport/ucx/internal.h"

#include <string.h>

typedef struct introduction_by_ucx {
    uint64_t endpoint, ticket;
    uint64_t has_device; /* which decides UCX's transports, and the sizes of their segments */
    char address[];
} introduction;

bool meeting_hear(ucx_wire *u, const packet *p)
{
    if (u->far_verdict != VERDICT_NONE)
        return false;
    if (p->type == UCX_INTRODUCTION && p->bytes > sizeof(introduction) && u->far == NULL) {
        if ((u->far = allocate(p->bytes)) != NULL)
            memcpy(u->far, p->body, p->bytes);
        else
            failure_keep(&u->trouble, PLAIT_ERR_NOMEM);
    } else if (p->type == UCX_UNHEARD) {
        u->far_verdict = VERDICT_UNHEARD;
        failure_keep(&u->trouble, fail(PLAIT_ERR_PEER, "the other process says: %.*s",
                                       (int)p->bytes, (const char *)p->body));
    } else if (p->type == UCX_HEARD) {
        u->far_verdict = VERDICT_HEARD;
    } else {
        return false;
    }
    return true;
}

static plait_status introduce(ucx_wire *u)
{
    introduction *own = allocate(sizeof(*own) + ucx.address_bytes);
    if (own == NULL)
        return PLAIT_ERR_NOMEM;
    *own = (introduction){self.card.id, u->by_ticket.hash, has_rdma_device()};
    memcpy(own->address, ucx.address, ucx.address_bytes);
    conn_send(u->conn, UCX_INTRODUCTION, own, sizeof(*own) + ucx.address_bytes, -1);
    free(own);
    u->has_introduced = true;
    return PLAIT_OK;
}

static plait_status greet(ucx_wire *u)
{
    if (u->far->has_device != has_rdma_device())
        return fail(PLAIT_ERR_UNSUPPORTED, "only one of the two hosts has an RDMA device");
    u->far_ticket = u->far->ticket;
    const plait_status status =
        remote_reach(u->far->endpoint, (const ucp_address_t *)u->far->address, &u->ep);
    if (status == PLAIT_OK)
        stream_signal(u);
    return status;
}

static plait_status try_ucx(ucx_wire *u)
{
    if (ucx.state != UCX_RUNNING)
        return ucx.state == UCX_UNAVAILABLE ? failure_raise(&ucx.reason) : PLAIT_OK;
    plait_status status = u->has_introduced ? PLAIT_OK : introduce(u);
    if (status == PLAIT_OK && u->far != NULL && u->far_ticket == 0)
        status = greet(u);
    if (status == PLAIT_OK && u->far_ticket != 0 && u->ep == NULL)
        status = fail(PLAIT_ERR_PEER, "UCX's connection failed; check the fabric");
    return status;
}

/* An endpoint that had failed unnoticed, while nobody polled, is only found out by using it. */
static void greet_again_if_lost(ucx_wire *u)
{
    if (u->far_ticket == 0 || u->ep != NULL || u->has_greeted_again ||
        u->trouble.status != PLAIT_OK)
        return;
    u->has_greeted_again = true;
    const plait_status status = greet(u);
    /* After our HEARD the far end will not fall back, so with no endpoint the wire is cut. */
    if (u->own_verdict == VERDICT_NONE)
        failure_keep(&u->trouble, status);
}

bool meeting_advance(ucx_wire *u)
{
    greet_again_if_lost(u);
    if (u->own_verdict == VERDICT_NONE) {
        if (u->trouble.status == PLAIT_OK)
            failure_keep(&u->trouble, try_ucx(u));
        if (u->trouble.status != PLAIT_OK) {
            u->own_verdict = VERDICT_UNHEARD;
            conn_send(u->conn, UCX_UNHEARD, u->trouble.text, strlen(u->trouble.text), -1);
        } else if (u->has_heard && u->ep != NULL) {
            u->own_verdict = VERDICT_HEARD;
            conn_send(u->conn, UCX_HEARD, NULL, 0, -1);
        }
    }
    return u->own_verdict != VERDICT_NONE && u->far_verdict != VERDICT_NONE;
}
