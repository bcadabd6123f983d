/* How a connection comes to be trusted.
 *
 *     acceptor -> CHALLENGE  version, nonce
 *     dialer   -> HELLO      greeting (purpose, job, both ends, both nonces), proof
 *     acceptor -> WELCOME    proof, or REFUSAL and a reason
 *
 * A proof is a MAC of the greeting under the job's key. The dialer proves itself first, so a
 * stranger leaves with nothing to guess keys against. */
#include "transport/conn_internal.h"
#include "transport/socket.h"

#include "base/process.h"
#include "base/text.h"
#include "transport/shortage.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { CHALLENGE = 0x69616c70 /* "plai" */, HELLO, WELCOME, REFUSAL };
typedef enum refusal { WRONG_PLACE, WRONG_SECRET } refusal;

typedef struct challenge {
    uint32_t version;
    uint8_t nonce[NONCE_BYTES];
} challenge;

typedef struct hello {
    greeting greeting;
    uint8_t proof[PROOF_BYTES];
} hello;

/* Connections that have proved nothing are few and short-lived, and the oldest makes way. A real
 * rank that was too slow dials again. */
enum { MAX_STRANGERS = 128, MAX_REDIALS = 16 };
#define STRANGER_PATIENCE (10 * SECOND)
#define CONNECT_PATIENCE (3 * SECOND) /* while other addresses remain */

static const conn_handlers *services[PURPOSE_COUNT];

static struct door {
    uint64_t identity;
    list strangers;
    int stranger_count;
} door;

void conn_set_identity(uint64_t id)
{
    door = (struct door){.identity = id};
}

void conn_serve(conn_purpose purpose, const conn_handlers *handlers)
{
    services[purpose] = handlers;
}

/* ---- The acceptor ---- */

static void turn_away(conn *c, plait_status why)
{
    shortage_note(why);
    door.stranger_count--;
    conn_close(c);
}

static void stranger_expired(timer *t)
{
    turn_away(CONTAINER_OF(t, conn, timer), PLAIT_ERR_TIMEOUT);
}

static void acceptor_received(conn *c, const packet *p)
{
    const hello *h = p->body;
    if (p->type != HELLO || p->bytes != sizeof(*h) || h->greeting.speaker != DIALER ||
        h->greeting.purpose >= PURPOSE_COUNT || services[h->greeting.purpose] == NULL ||
        memcmp(h->greeting.acceptor_nonce, c->greeting.acceptor_nonce, NONCE_BYTES) != 0) {
        turn_away(c, PLAIT_ERR_AUTH);
        return;
    }

    bool job_known = false;
    const credential *proven = NULL;
    if (h->greeting.to == 0 || h->greeting.to == door.identity)
        proven =
            keyring_match(h->greeting.job, &h->greeting, sizeof(greeting), h->proof, &job_known);
    if (proven == NULL) {
        const uint32_t reason = job_known ? WRONG_SECRET : WRONG_PLACE;
        conn_send_now(c, REFUSAL, &reason, sizeof(reason));
        turn_away(c, PLAIT_ERR_AUTH);
        return;
    }

    c->credential = *proven;
    c->greeting = h->greeting;
    c->greeting.speaker = ACCEPTOR;
    uint8_t proof[PROOF_BYTES];
    credential_prove(proven, &c->greeting, sizeof(greeting), proof);
    const plait_status status = conn_send_now(c, WELCOME, proof, sizeof(proof));
    if (status != PLAIT_OK) {
        turn_away(c, status);
        return;
    }
    list_remove(&c->node);
    door.stranger_count--;
    c->handlers = services[c->greeting.purpose];
    conn_open(c);
}

static void resume_listening(timer *t)
{
    watch_change(&CONTAINER_OF(t, listener, pause)->watch, EPOLLIN);
}

static plait_status challenge_stranger(const listener *l, conn *c, int fd)
{
    challenge question = {.version = WIRE_VERSION};
    random_fill(question.nonce, NONCE_BYTES);
    plait_status status = conn_attach(c, fd);
    if (status != PLAIT_OK ||
        (status = conn_send_now(c, CHALLENGE, &question, sizeof(question))) != PLAIT_OK)
        return status;
    memcpy(c->greeting.acceptor_nonce, question.nonce, NONCE_BYTES);
    c->is_local = l->is_local;
    c->listener_label = l->label;
    if (door.stranger_count >= MAX_STRANGERS)
        turn_away((conn *)door.strangers.first, PLAIT_ERR_TIMEOUT);
    list_append(&door.strangers, &c->node);
    door.stranger_count++;
    timer_set(&c->timer, STRANGER_PATIENCE, stranger_expired);
    return PLAIT_OK;
}

/* A caller that we have no room for stays in the backlog, or dials again. */
static void listener_ready(watch *w)
{
    static const conn_handlers accepting = {.received = acceptor_received, .closed = turn_away};
    listener *l = CONTAINER_OF(w, listener, watch);

    conn *c = conn_create(&accepting);
    const int fd = c != NULL ? socket_accept(w->fd) : -1;
    const bool is_nobody = c != NULL && fd < 0 && (errno == EAGAIN || errno == ECONNABORTED);
    if (fd >= 0) {
        const plait_status status = challenge_stranger(l, c, fd);
        if (status == PLAIT_OK)
            return;
        shortage_note(status);
    }
    conn_close(c);
    if (is_nobody)
        return;
    if (door.stranger_count > 0) {
        turn_away((conn *)door.strangers.first, PLAIT_ERR_TIMEOUT);
    } else {
        watch_change(w, 0);
        timer_set(&l->pause, 20 * MILLISECOND, resume_listening);
    }
}

plait_status listener_open(listener *l, address *where)
{
    *l = (listener){.watch = {socket_listen(where), listener_ready},
                    .is_local = where->unix_name != 0};
    char text[ADDRESS_TEXT_BYTES];
    if (l->watch.fd < 0)
        return fail_errno("cannot listen on %s", address_text(where, text));
    const plait_status status = watch_add(&l->watch, EPOLLIN);
    if (status != PLAIT_OK)
        listener_close(l);
    return status;
}

void listener_close(listener *l)
{
    timer_cancel(&l->pause);
    watch_remove(&l->watch);
    fd_close(l->watch.fd);
    l->watch.fd = -1;
}

/* ---- The dialer ---- */

typedef struct dialing {
    route way;
    int stop, redials;
    bool challenged;
    bool has_had_more_time;              /* the current stop */
    bool any_unanswered, surely_refused; /* in this round of the stops */
    plait_status verdict;
    char attempts[640]; /* each address tried, and what came of it */
} dialing;

static void dial_stop(conn *c);

static bool is_at_backup(const dialing *d)
{
    return route_has_backup(&d->way) && d->stop == d->way.backup_stop;
}

static uint16_t manner_of(const conn *c)
{
    const dialing *d = c->dialing;
    if (!route_has_backup(&d->way))
        return 0;
    return (c->greeting.purpose != FOR_MOVING ? TETHERED : 0) | (is_at_backup(d) ? ON_BACKUP : 0) |
           (is_at_backup(d) != route_prefers_backup(&d->way) ? FELL_BACK : 0);
}

/* Moves past the current address, for the reason in the error text. */
static void note_attempt(conn *c, plait_status status)
{
    dialing *d = c->dialing;
    char text[ADDRESS_TEXT_BYTES];
    text_append(d->attempts, sizeof(d->attempts), "%s%s (%s)", d->stop > 0 ? ", " : "",
                address_text(&d->way.stops[d->stop], text), plait_last_error());
    if (status != PLAIT_ERR_PEER)
        d->verdict = status; /* says more than that nobody was there */
    /* A lesser address, such as a container bridge's, may well lead to some other host. */
    const int best_first_stop = route_prefers_backup(&d->way) ? 1 : 0;
    d->surely_refused |= c->was_refused && (d->stop == best_first_stop || is_at_backup(d));
    c->was_refused = false;
    d->stop++;
}

static void give_up_stop(conn *c, plait_status status)
{
    note_attempt(c, status);
    conn_detach(c);
    dial_stop(c);
}

static void redial(timer *t)
{
    dial_stop(CONTAINER_OF(t, conn, timer));
}

/* A process that has accepted but does not answer may only be stopped, so it keeps its chance.
 * With two paths that chance is limited, since the path may have failed in mid-handshake. */
static void connect_expired(timer *t)
{
    conn *c = CONTAINER_OF(t, conn, timer);
    struct tcp_info info;
    socklen_t length = sizeof(info);
    dialing *d = c->dialing;
    if (d->has_had_more_time ||
        (getsockopt(c->watch.fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         info.tcpi_state == TCP_SYN_SENT)) {
        d->any_unanswered = true;
        give_up_stop(c, fail(PLAIT_ERR_PEER, "no answer"));
    } else if (route_has_backup(&d->way)) {
        d->has_had_more_time = true;
        timer_set(t, CONNECT_PATIENCE, connect_expired);
    }
}

/* False if every stop has had its last chance. */
static bool has_stop_left(dialing *d)
{
    if (d->stop == d->way.count && route_has_backup(&d->way) && d->any_unanswered &&
        !d->surely_refused && d->verdict == PLAIT_ERR_PEER) {
        d->stop = 0;
        d->any_unanswered = false;
        d->attempts[0] = '\0';
        d->way.patience += d->way.patience < CONNECT_PATIENCE ? d->way.patience / 2 : 0;
    }
    return d->stop < d->way.count;
}

/* Starts on the current address, or the next that does not fail at once. */
static plait_status try_stops(conn *c)
{
    dialing *d = c->dialing;
    while (has_stop_left(d)) {
        const address *where = &d->way.stops[d->stop];
        c->is_local = where->unix_name != 0;
        c->greeting.manner = manner_of(c);
        d->challenged = d->has_had_more_time = false;
        const int fd = socket_dial(where, is_at_backup(d) ? &d->way.own_backup : NULL);
        if (fd < 0 && errno == EAGAIN) { /* its backlog is full */
            timer_set(&c->timer, MILLISECOND, redial);
            return PLAIT_OK;
        }
        if (fd >= 0) {
            if (route_has_backup(&d->way))
                timer_set(&c->timer, d->way.patience, connect_expired);
            else if (d->stop + 1 < d->way.count)
                timer_set(&c->timer, CONNECT_PATIENCE, connect_expired);
            return conn_attach(c, fd);
        }
        if (socket_is_starved())
            return fail_errno("cannot open a socket");
        note_attempt(c, fail(PLAIT_ERR_PEER, "%s", strerrordesc_np(errno)));
    }
    c->was_refused = d->surely_refused;
    return fail(d->verdict, "tried %s", d->attempts);
}

static void dial_stop(conn *c)
{
    const plait_status status = try_stops(c);
    if (status != PLAIT_OK)
        conn_fail(c, status);
}

/* An acceptor that hangs up may only have been short of room. */
static void dialer_closed(conn *c, plait_status status)
{
    if (!(c->dialing->challenged || c->was_hung_up) || c->dialing->redials++ == MAX_REDIALS) {
        give_up_stop(c, status);
        return;
    }
    conn_detach(c);
    dial_stop(c);
}

static plait_status answer_challenge(conn *c, const challenge *question)
{
    if (question->version != WIRE_VERSION)
        return fail(PLAIT_ERR_MISMATCH,
                    "it speaks protocol %u and we speak %d; use one version of plait on all ranks",
                    question->version, WIRE_VERSION);
    c->dialing->challenged = true;
    c->greeting.speaker = DIALER;
    memcpy(c->greeting.acceptor_nonce, question->nonce, NONCE_BYTES);
    random_fill(c->greeting.dialer_nonce, NONCE_BYTES);
    hello h = {.greeting = c->greeting};
    credential_prove(&c->credential, &h.greeting, sizeof(greeting), h.proof);
    /* Once it has the proof the acceptor uses the connection, so its reply must not be lost. */
    const plait_status status = conn_reserve(c, PROOF_BYTES);
    return status == PLAIT_OK ? conn_send_now(c, HELLO, &h, sizeof(h)) : status;
}

static plait_status judge_reply(conn *c, const packet *p)
{
    const bool refused = p->type == REFUSAL && p->bytes == sizeof(uint32_t);
    const bool welcomed = p->type == WELCOME && p->bytes == PROOF_BYTES && c->dialing->challenged;
    if (!refused && !welcomed)
        return fail(PLAIT_ERR_PEER, "it does not speak plait's protocol");
    c->was_refused = refused && *(const uint32_t *)p->body == WRONG_PLACE;
    if (c->was_refused)
        return fail(PLAIT_ERR_PEER, "it is not in this job");
    c->greeting.speaker = ACCEPTOR;
    if (refused || !credential_verify(&c->credential, &c->greeting, sizeof(greeting), p->body))
        return fail(PLAIT_ERR_AUTH,
                    "it holds another secret; ranks need the same unique id or, on hosts that "
                    "share no home folder, the same PLAIT_TOKEN");
    return PLAIT_OK;
}

static void dialer_received(conn *c, const packet *p)
{
    const bool is_challenge =
        p->type == CHALLENGE && p->bytes >= sizeof(challenge) && !c->dialing->challenged;
    const plait_status status = is_challenge ? answer_challenge(c, p->body) : judge_reply(c, p);
    if (is_shortage(status)) {
        dialer_closed(c, status);
    } else if (status != PLAIT_OK) {
        give_up_stop(c, status);
    } else if (!is_challenge) {
        free(c->dialing);
        c->dialing = NULL;
        conn_open(c);
    }
}

plait_status conn_dial(const route *way, conn_purpose purpose, uint64_t to, const credential *held,
                       const conn_handlers *handlers, void *owner, conn **out)
{
    static const conn_handlers dialer = {.received = dialer_received, .closed = dialer_closed};
    conn *c = conn_create(&dialer);
    if (c == NULL || (c->dialing = allocate(sizeof(dialing))) == NULL) {
        conn_close(c);
        return PLAIT_ERR_NOMEM;
    }
    c->dialing->way = *way;
    c->dialing->verdict = PLAIT_ERR_PEER;
    c->handlers = handlers;
    c->owner = owner;
    c->credential = *held;
    c->greeting = (greeting){.purpose = purpose, .job = held->job, .from = door.identity, .to = to};

    const plait_status status = try_stops(c);
    if (status == PLAIT_OK)
        *out = c;
    else
        conn_close(c);
    return status;
}
