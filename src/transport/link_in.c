/* The receiving half of a link: frames are read, and matched with receives in either order. */
#include "transport/link_internal.h"

#include "kernel/kernel.h"
#include "transport/arena.h"

#include <string.h>

/* After this much a poll returns, so that the caller can use the data while it is in cache. */
#define BYTES_PER_POLL (64 * KIB)
#define BYTES_PER_PULL (256 * KIB)

static bool matches(const envelope *wanted, bool from_any, const envelope *came)
{
    return wanted->tag == came->tag && wanted->sequence == came->sequence &&
           wanted->comm == came->comm && wanted->to == came->to &&
           (from_any || wanted->from == came->from);
}

static message *first_match(const list *posted, bool from_any, const envelope *came)
{
    list_each (message, m, posted)
        if (matches(&m->envelope, from_any, came))
            return m;
    return NULL;
}

static message *find_receive(peer_link *l, const envelope *came)
{
    message *exact = first_match(&l->posted, false, came);
    message *any = first_match(&links.posted_for_any, true, came);
    return exact == NULL || (any != NULL && any->age < exact->age) ? any : exact;
}

/* Gives a receive to a message. If they do not fit, the receive is over. */
static bool pair(peer_link *l, message *m, const envelope *came, size_t bytes)
{
    const bool fit = bytes == m->bytes && came->type == m->envelope.type;
    list_remove(&m->node);
    m->link = l;
    m->envelope = *came;
    m->sent_bytes = bytes;
    if (!fit)
        message_finish(m, MESSAGE_MISFIT);
    return fit;
}

static void owe_credit(peer_link *l, const frame *eager)
{
    l->credit_owed += credit_for(eager->bytes);
    if (l->credit_owed >= INITIAL_CREDIT / 2 && list_empty(&l->outbox) && !l->unwritable)
        out_queue(l, &l->credit_note, FRAME_CREDIT, NULL, 0);
}

static void accept_offer(peer_link *l, message *m)
{
    m->moved = 0;
    list_append(&l->accepted, &m->node);
    out_queue(l, &m->departure, FRAME_ACCEPT, NULL, 0);
}

static void take_offer(peer_link *l, message *m, const envelope *came, const offer *terms)
{
    if (!pair(l, m, came, terms->bytes))
        return;
    m->offer = *terms;
    if (l->end_reason != NULL)
        message_finish(m, MESSAGE_LOST);
    else if (l->wire->peer_revocations != NULL && arena_view(l->peer, terms->place, m->bytes))
        list_append(&l->pulling, &m->node);
    else
        accept_offer(l, m);
}

bool in_pull(peer_link *l)
{
    message *m = (message *)l->pulling.first;
    const size_t bytes = min_size(m->bytes - m->moved, BYTES_PER_PULL);
    kernel_copy(m->data + m->moved, arena_view(l->peer, m->offer.place, m->bytes) + m->moved, bytes,
                m->streaming);
    if ((m->moved += bytes) < m->bytes)
        return true;

    /* The reads above come before this check: had the sender taken its buffer back and changed it,
     * we would see the count that it raised first. The count covers all its offers, so if it has
     * moved we ask for the data the ordinary way. */
    atomic_thread_fence(memory_order_acquire);
    list_remove(&m->node);
    if (*l->wire->peer_revocations == m->offer.revocations)
        out_queue(l, &m->departure, FRAME_PULLED, NULL, 0);
    else
        accept_offer(l, m);
    return true;
}

/* ---- Strays ---- */

void in_drop_stray(peer_link *l, stray *s)
{
    if (l->arrival.stray == s)
        l->arrival.stray = NULL; /* its credit is owed when the frame ends */
    else if (s->header.kind == FRAME_EAGER)
        owe_credit(l, &s->header);
    list_remove(&s->node);
    free(s);
}

/* NULL if nobody will ever want the message, or if the link ends for want of memory. */
static stray *keep_stray(peer_link *l, size_t bytes)
{
    const envelope *came = &l->arrival.header.envelope;
    for (size_t i = 0; i < min_size(links.retirements, COUNT_OF(links.retired)); i++)
        if (links.retired[i].comm == came->comm && links.retired[i].to == came->to)
            return NULL;

    stray *s = malloc(sizeof(*s) + bytes);
    if (s == NULL) {
        error_set_nomem(bytes);
        link_starve(l);
        return NULL;
    }
    *s = (stray){.age = links.clock++, .header = l->arrival.header, .offer = l->arrival.offer};
    list_append(&l->strays, &s->node);
    return s;
}

static void take_stray(peer_link *l, message *m, stray *s)
{
    if (s->header.kind == FRAME_OFFER) {
        take_offer(l, m, &s->header.envelope, &s->offer);
    } else if (pair(l, m, &s->header.envelope, s->header.bytes)) {
        const bool whole = l->arrival.stray != s;
        if (m->bytes > 0)
            memcpy(m->data, s->data, whole ? m->bytes : l->arrival.payload_read);
        if (whole)
            message_finish(m, MESSAGE_DONE);
        else
            l->arrival.message = m;
    }
    in_drop_stray(l, s);
}

static stray *find_stray(const peer_link *l, bool from_any, const envelope *wanted)
{
    list_each (stray, s, &l->strays)
        if (matches(wanted, from_any, &s->header.envelope))
            return s;
    return NULL;
}

void link_recv(peer_link *l, message *m)
{
    links_lock();
    message_start(l, m);
    peer_link *source = l;
    stray *oldest = l != NULL ? find_stray(l, false, &m->envelope) : NULL;
    if (l == NULL) {
        list_each (peer_link, other, &links.all) {
            stray *s = find_stray(other, true, &m->envelope);
            if (s != NULL && (oldest == NULL || s->age < oldest->age))
                oldest = s, source = other;
        }
    }

    if (oldest != NULL)
        take_stray(source, m, oldest);
    else if (l != NULL && l->end_reason != NULL)
        message_finish(m, MESSAGE_LOST);
    else
        list_append(l != NULL ? &l->posted : &links.posted_for_any, &m->node);
    links_unlock();
}

/* ---- Frames ---- */

static bool is_sound(const frame *f)
{
    static const size_t most[] = {[FRAME_EAGER] = MAX_EAGER_BYTES,
                                  [FRAME_OFFER] = sizeof(offer),
                                  [FRAME_DATA] = MAX_FRAME_BYTES,
                                  [FRAME_CREDIT] = 0};
    return f->version == WIRE_VERSION && f->kind >= FRAME_EAGER && f->kind <= FRAME_CREDIT &&
           f->bytes <= most[f->kind];
}

/* Decides where a payload goes. A receive is often posted just after the previous message has
 * finished, so an unwanted payload is left on the wire for one poll before it costs a copy. */
static bool route_payload(peer_link *l, bool eagerly)
{
    arrival *a = &l->arrival;
    if (a->header.kind == FRAME_EAGER) {
        message *m = find_receive(l, &a->header.envelope);
        if (m == NULL && !eagerly && !a->passed_over && a->header.bytes > 0) {
            a->passed_over = true;
            return false;
        }
        if (m == NULL)
            a->stray = keep_stray(l, a->header.bytes);
        else if (pair(l, m, &a->header.envelope, a->header.bytes))
            a->message = m;
    } else if (a->header.kind == FRAME_DATA) {
        list_each (message, m, &l->accepted)
            if (m->offer.number == a->header.envelope.tag && m->moved == a->header.offset &&
                a->header.bytes <= m->bytes - m->moved)
                a->message = m;
    }
    a->routed = true;
    return true;
}

static void finish_frame(peer_link *l)
{
    arrival *a = &l->arrival;
    message *m = a->message;
    l->credit += a->header.credit;
    switch (a->header.kind) {
    case FRAME_EAGER:
        if (a->stray == NULL)
            owe_credit(l, &a->header);
        if (m != NULL)
            message_finish(m, MESSAGE_DONE);
        break;
    case FRAME_OFFER:
        if ((m = find_receive(l, &a->header.envelope)) != NULL)
            take_offer(l, m, &a->header.envelope, &a->offer);
        else
            keep_stray(l, 0);
        break;
    case FRAME_DATA:
        if (m != NULL && (m->moved += a->header.bytes) == m->bytes)
            message_finish(m, MESSAGE_DONE);
        break;
    case FRAME_ACCEPT:
    case FRAME_PULLED:
        out_answered(l, &a->header);
        break;
    default:
        break;
    }
    a->header_read = a->payload_read = 0;
    a->routed = a->passed_over = false;
    a->message = NULL;
    a->stray = NULL;
}

static ssize_t read_passed(peer_link *l, void *into, size_t most, bool streaming)
{
    const size_t bytes = min_size(most, l->passed_end - l->passed);
    kernel_copy(into, l->passed, bytes, streaming);
    l->passed += bytes;
    return (ssize_t)bytes;
}

/* False if nothing came. */
static bool read_into(peer_link *l, void *into, size_t bytes, bool streaming, size_t *count)
{
    const ssize_t got = l->passed != NULL ? read_passed(l, into, bytes, streaming)
                                          : l->wire->ops->read(l->wire, into, bytes, streaming);
    if (got == WIRE_ENDED) {
        link_end(l, DIED_FAR_AWAY);
        return false;
    }
    *count += got;
    l->bytes_read += got;
    return got > 0;
}

static bool read_payload(peer_link *l)
{
    static char discarded[16 * KIB];
    arrival *a = &l->arrival;
    const size_t left = a->header.bytes - a->payload_read;
    char *base = a->message != NULL              ? a->message->data + a->message->moved
                 : a->stray != NULL              ? a->stray->data
                 : a->header.kind == FRAME_OFFER ? (char *)&a->offer
                                                 : NULL;
    if (base == NULL)
        return read_into(l, discarded, min_size(left, sizeof(discarded)), false, &a->payload_read);
    return read_into(l, base + a->payload_read, left, a->message != NULL && a->message->streaming,
                     &a->payload_read);
}

/* Advances the current frame by one read. False if there is no point in trying again at once. */
static bool read_step(peer_link *l, bool eagerly)
{
    arrival *a = &l->arrival;
    if (a->header_read < sizeof(frame)) {
        if (!read_into(l, (char *)&a->header + a->header_read, sizeof(frame) - a->header_read,
                       false, &a->header_read))
            return false;
        if (a->header_read < sizeof(frame))
            return true;
        if (!is_sound(&a->header))
            link_end(l, "sent a frame that makes no sense");
    }
    if (l->end_reason != NULL || (!a->routed && !route_payload(l, eagerly)))
        return false;
    if (l->end_reason != NULL || (a->payload_read < a->header.bytes && !read_payload(l)))
        return false;
    if (a->payload_read == a->header.bytes)
        finish_frame(l);
    return l->end_reason == NULL;
}

bool in_expected(const peer_link *l)
{
    return !list_empty(&l->posted) || !list_empty(&l->accepted) || !list_empty(&l->offered) ||
           l->arrival.message != NULL || !list_empty(&links.posted_for_any);
}

/* What is not taken now is copied by the wire, so there is no gain in putting a stray off. */
static size_t take_passed(wire *w, const char *data, size_t bytes)
{
    peer_link *l = w->peer->link;
    l->passed = data;
    l->passed_end = data + bytes;
    while (l->passed < l->passed_end && l->end_reason == NULL && read_step(l, true))
        continue;
    const size_t taken = l->passed - data;
    l->passed = NULL;
    return taken;
}

bool in_read(peer_link *l, bool eagerly)
{
    const uint64_t before = l->bytes_read;
    if (l->wire->ops->pass_on != NULL && l->wire->ops->pass_on(l->wire, take_passed))
        return l->bytes_read != before;
    while (read_step(l, eagerly) &&
           (in_expected(l) ? l->bytes_read - before < BYTES_PER_POLL : eagerly))
        continue;
    return l->bytes_read != before || l->end_reason != NULL;
}
