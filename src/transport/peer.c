/* The table of peers, and how one becomes gone and dead. */
#include "transport/peer_internal.h"

#include "base/log.h"
#include "base/text.h"
#include "transport/link.h"
#include "transport/path.h"
#include "transport/shortage.h"

#include <string.h>

/* How long what a process sent may still be on its way through the kernel or the network. It is
 * waited out only if the end of the connection does not come first. */
#define LAST_WORDS_PATIENCE (50 * MILLISECOND)

static void (*change_handler)(peer *);

list peers;
static uint64_t last_serial;

void peer_handle_change(void (*handler)(peer *))
{
    change_handler = handler;
}

void peer_changed(peer *p)
{
    change_handler(p);
    bell_ring(self.bell);
}

bool peers_are_told(void)
{
    list_each (peer, p, &peers)
        if (p->introduced && p->voice != NULL && p->silent_since == 0 &&
            !list_empty(&p->voice->outbox))
            return false;
    return true;
}

void peers_visit_connected(void (*visit)(peer *))
{
    list_each (peer, p, &peers)
        if (p->voice != NULL)
            visit(p);
}

peer *peer_find(uint64_t id)
{
    list_each (peer, p, &peers)
        if (p->card.id == id && p->gone_since == 0)
            return p;
    return NULL;
}

static bool is_known_dead(uint64_t id)
{
    list_each (peer, p, &peers)
        if (p->card.id == id && p->has_ended)
            return true;
    return false;
}

plait_status peer_hold(const card *who, const credential *job, peer **out)
{
    peer *p = peer_find(who->id);
    if (p == NULL) {
        p = allocate(sizeof(*p));
        if (p == NULL) {
            shortage_note(PLAIT_ERR_NOMEM); /* it may have dialled us, and is now hung up on */
            return PLAIT_ERR_NOMEM;
        }
        p->card = *who;
        p->serial = ++last_serial;
        text_copy_printable(p->card.host, sizeof(p->card.host), who->host);
        if (peer_is_self(p)) {
            p->is_local = self.card.transports & ALLOWS_SHM;
            p->introduced = true;
            p->bell = self.bell;
        }
        list_append(&peers, &p->node);
        if (is_known_dead(who->id))
            peer_report_dead(who->id);
    }
    p->credential = *job;
    p->holders++;
    *out = p;
    return PLAIT_OK;
}

void parcel_free(parcel *sent)
{
    list_remove(&sent->node);
    shm_unmap(&sent->map);
    fd_close(sent->fd);
    free(sent);
}

/* A connected peer stays for the next communicator, so no close can cross with a new use. */
void peer_release(peer *p)
{
    if (p == NULL || --p->holders > 0 || !list_empty(&p->conns))
        return;
    list_remove(&p->node);
    vigil_end(&p->vigil);
    timer_cancel(&p->burial);
    timer_cancel(&p->last_words);
    path_forget(p);
    link_free(p->link);
    shm_unmap(&p->bell_page);
    for (int i = 0; i < MAX_ARENAS; i++)
        shm_unmap(&p->arenas[i]);
    list_each (parcel, unclaimed, &p->boards)
        parcel_free(unclaimed);
    free(p->gone_reason);
    free(p);
}

/* Needs the peer held. */
static void pronounce_if_dead(peer *p)
{
    if (!p->has_ended || p->gone_since == 0 || p->is_dead)
        return;
    p->is_dead = true;
    peer_changed(p);
}

void peer_drop(peer *p, plait_status status)
{
    if (p->gone_since != 0)
        return;
    p->holders++;
    shortage_note(status);
    p->gone_status = status;
    p->gone_reason = error_duplicate();
    p->gone_since = clock_now();
    log_debug("process %d on %s %s", p->card.pid, p->card.host, peer_gone_reason(p));
    list_each (conn, c, &p->conns)
        conn_close(c);
    p->voice = NULL;
    p->silent_since = 0;
    /* Its link may be on a dead path, from which it will not move now; or a late dial might reach
     * the peer's next object. */
    if (!list_empty(&p->tethers) || link_is_dialing(p->link))
        peer_wind_down(p);
    vigil_hurry(&p->vigil);
    peer_changed(p);
    pronounce_if_dead(p);
    peer_release(p);
}

const char *peer_gone_reason(const peer *p)
{
    return p->gone_reason != NULL ? p->gone_reason : "is gone";
}

bool peer_is_unreached(const peer *p)
{
    return !p->introduced && !p->is_local;
}

route_text peer_addresses(const peer *p)
{
    const route way = route_make(0, p->card.addresses);
    return route_describe(&way);
}

bool peer_is_ready(const peer *p)
{
    return p->introduced && (peer_is_self(p) || (p->voice != NULL && p->voice->is_open));
}

/* ---- Ending ---- */

/* A child of the process may have kept its sockets, so that they never end by themselves. */
static void stop_waiting_for_last_words(timer *t)
{
    peer *p = CONTAINER_OF(t, peer, last_words);
    link_stop_reading(p->link);
    list_each (conn, c, &p->conns) {
        if (c->is_open)
            conn_stop_reading(c);
        else
            conn_close(c);
    }
    p->voice = (conn *)p->conns.first;
    bell_ring(self.bell);
    if (list_empty(&p->conns))
        peer_drop(p, fail(PLAIT_ERR_PEER, p->has_ended ? "died" : DIED_FAR_AWAY));
}

void peer_wind_down(peer *p)
{
    if (!timer_is_set(&p->last_words))
        timer_set(&p->last_words, LAST_WORDS_PATIENCE, stop_waiting_for_last_words);
}

static void bury(timer *t)
{
    peer *p = CONTAINER_OF(t, peer, burial);
    p->holders++;
    peer_wind_down(p);
    list_each (conn, c, &p->conns)
        if (c->is_local) /* nothing is ever on its way through a Unix socket */
            conn_stop_reading(c);
    if (list_empty(&p->conns))
        peer_drop(p, fail(PLAIT_ERR_PEER, "died"));
    pronounce_if_dead(p);
    peer_release(p);
}

/* Handlers run later, from a timer, so that they cannot free peers under this loop or our caller.
 */
void peer_report_dead(uint64_t id)
{
    list_each (peer, p, &peers) {
        if (p->card.id != id || p->has_ended || peer_is_self(p))
            continue;
        p->has_ended = true;
        vigil_end(&p->vigil);
        timer_set(&p->burial, 0, bury);
    }
}

static void process_ended(vigil *v)
{
    peer_report_dead(CONTAINER_OF(v, peer, vigil)->card.id);
}

void peer_watch(peer *p)
{
    if (!p->has_ended)
        vigil_begin(&p->vigil, p->card.pid, &p->card.birth, process_ended);
    heartbeat_start();
}

static void forget_in_child(void)
{
    peers = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
