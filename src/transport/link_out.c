/* The sending half of a link. */
#include "transport/link_internal.h"

#include "transport/arena.h"

#include <string.h>

/* Below this, two copies through a ring beat one copy and a round trip. */
#define MIN_PULLED_BYTES (16 * KIB)

enum { FRAMES_PER_WRITE = 32 };

void out_queue(peer_link *l, departure *d, frame_kind kind, const void *payload, size_t bytes)
{
    d->header = (frame){.version = WIRE_VERSION, .kind = kind, .bytes = bytes};
    if (d->message != NULL) {
        d->header.envelope = d->message->envelope;
        d->header.offset = d->message->moved;
        if (kind != FRAME_EAGER && kind != FRAME_OFFER)
            d->header.envelope.tag = d->message->offer.number;
    }
    d->payload = payload;
    d->sent = 0;
    list_append(&l->outbox, &d->node);
}

void link_send(peer_link *l, message *m)
{
    const place where = m->bytes >= MIN_PULLED_BYTES && l->peer->is_local
                            ? arena_locate(m->data, m->bytes)
                            : NOWHERE;
    if (where != NOWHERE)
        arena_lend(l->peer, where);

    links_lock();
    message_start(l, m);
    if (l->end_reason != NULL || l->unwritable) {
        message_finish(m, MESSAGE_LOST);
    } else if (where == NOWHERE && m->bytes <= MAX_EAGER_BYTES &&
               credit_for(m->bytes) <= l->credit) {
        l->credit -= credit_for(m->bytes);
        out_queue(l, &m->departure, FRAME_EAGER, m->data, m->bytes);
    } else {
        m->offer = (offer){l->offers_made++, m->bytes, where, l->revocations};
        list_append(&l->offered, &m->node);
        out_queue(l, &m->departure, FRAME_OFFER, &m->offer, sizeof(m->offer));
    }
    /* With no system call to share, there is no reason to wait for the next poll. */
    if (l->outbox.first == &m->departure.node && l->wire != NULL && l->wire->ops->arm == NULL)
        out_flush(l);
    links_unlock();
}

/* Each frame joins the end of the queue, so a long message does not hold up the others. */
static void queue_data(peer_link *l, message *m)
{
    const size_t bytes = min_size(m->bytes - m->moved, MAX_FRAME_BYTES);
    out_queue(l, &m->departure, FRAME_DATA, bytes > 0 ? m->data + m->moved : NULL, bytes);
    m->moved += bytes;
}

/* An answer that finds no offer is for a send that was cancelled. */
void out_answered(peer_link *l, const frame *answer)
{
    list_each (message, m, &l->offered) {
        if (m->offer.number != answer->envelope.tag || m->departure.node.owner != NULL)
            continue;
        list_remove(&m->node);
        if (answer->kind == FRAME_PULLED)
            message_finish(m, MESSAGE_DONE);
        else
            queue_data(l, m);
        return;
    }
}

static void departed(peer_link *l, departure *d)
{
    list_remove(&d->node);
    message *m = d->message;
    if (m == NULL) {
        if (d != &l->credit_note)
            free(d);
    } else if (d->header.kind == FRAME_DATA && m->moved < m->bytes) {
        queue_data(l, m);
    } else if (d->header.kind != FRAME_OFFER && d->header.kind != FRAME_ACCEPT) {
        message_finish(m, MESSAGE_DONE);
    }
}

static void revoke_offers(peer_link *l)
{
    l->revocations++;
    if (l->wire == NULL || l->wire->own_revocations == NULL)
        return;
    /* The peer checks this after it reads, so it must be visible before the buffer changes. */
    *l->wire->own_revocations = l->revocations;
    atomic_thread_fence(memory_order_seq_cst);
}

/* A receive that has all its data does not mind that the sender cannot be told. */
void out_abandon(peer_link *l)
{
    revoke_offers(l);
    l->unwritable = true;
    list_each (departure, d, &l->outbox) {
        if (d->message == NULL || d->header.kind == FRAME_PULLED)
            departed(l, d);
        else
            message_finish(d->message, MESSAGE_LOST);
    }
}

static size_t frame_bytes(const departure *d)
{
    return sizeof(frame) + d->header.bytes;
}

bool out_flush(peer_link *l)
{
    struct iovec pieces[2 * FRAMES_PER_WRITE], *piece = pieces;
    list_each (departure, d, &l->outbox) {
        if (d->sent == 0) {
            d->header.credit += l->credit_owed;
            l->credit_owed = 0;
        }
        const size_t of_header = min_size(d->sent, sizeof(frame)), of_payload = d->sent - of_header;
        if (of_header < sizeof(frame))
            *piece++ = (struct iovec){(char *)&d->header + of_header, sizeof(frame) - of_header};
        if (of_payload < d->header.bytes)
            *piece++ =
                (struct iovec){(char *)d->payload + of_payload, d->header.bytes - of_payload};
        if (piece + 2 > pieces + COUNT_OF(pieces))
            break;
    }

    const ssize_t written =
        l->unwritable ? WIRE_ENDED : l->wire->ops->write(l->wire, pieces, (int)(piece - pieces));
    if (written == WIRE_ENDED) {
        out_abandon(l); /* reading goes on: the peer's last messages may be waiting */
        return true;
    }
    l->bytes_written += written;
    for (size_t left = written; left > 0;) {
        departure *d = (departure *)l->outbox.first;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that is freed has left the list. */
        const size_t taken = min_size(left, frame_bytes(d) - d->sent);
        left -= taken;
        if ((d->sent += taken) == frame_bytes(d))
            departed(l, d);
    }
    return written > 0;
}

/* The peer must get whole frames with true contents, so one that has begun goes on from a copy. */
static void finish_from_copy(peer_link *l, departure *begun)
{
    departure *copy = allocate(sizeof(*copy) + begun->header.bytes);
    if (copy == NULL) {
        link_starve(l);
        return;
    }
    *copy =
        (departure){.header = begun->header, .payload = (char *)(copy + 1), .sent = begun->sent};
    if (begun->header.bytes > 0)
        memcpy(copy + 1, begun->payload, begun->header.bytes);
    list_insert(&l->outbox, &copy->node, &begun->node);
}

void out_withdraw(peer_link *l, message *m)
{
    if (m->node.owner == &l->offered && m->offer.place != NOWHERE)
        revoke_offers(l);

    departure *d = &m->departure;
    if (d->node.owner == NULL)
        return;
    if (d->sent > 0) {
        finish_from_copy(l, d);
        return;
    }
    l->credit_owed += d->header.credit;
    if (d->header.kind == FRAME_EAGER)
        l->credit += credit_for(d->header.bytes);
}
