#include "comm/ballot.h"

#include "base/interrupt.h"
#include "base/text.h"
#include "comm/consensus/consensus.h"
#include "comm/health.h"
#include "comm/neighbours.h"

#include <inttypes.h>
#include <string.h>

#define TICK (20 * MILLISECOND)
/* In a large group a round takes longer, and impatience would have every pair connect. */
#define LONG_TICK (250 * MILLISECOND)
#define REDIAL_PERIOD (500 * MILLISECOND)
/* After the deadline has ruled out those who never came, the rest still need time to vote. */
#define MOST_VOTING_TIME (2 * SECOND)
#define LEAST_VOTING_TIME (200 * MILLISECOND)

typedef struct ballot {
    list_node node;
    plait_comm *comm;
    uint64_t which;
    consensus *consensus;
    timer tick;
    unsigned ticks;
    instant deadline; /* 0 until this rank votes */
    instant timeout;
    bool is_awaited, is_updating;
    atomic_bool is_decided;
    bool is_reached[]; /* by rank, in a large group */
} ballot;

/* The consensus's message follows it. */
typedef struct vote_header {
    uint64_t comm, which;
    uint32_t from, to;
} vote_header;

typedef struct dropping {
    uint64_t comm, rank;
} dropping;

/* Communicators that were freed after their members had moved on, for ranks that wake late. */
static struct {
    uint64_t ids[256];
    size_t count;
} outlived;

static bool was_outlived(uint64_t id)
{
    for (size_t i = 0; i < min_size(outlived.count, COUNT_OF(outlived.ids)); i++)
        if (outlived.ids[i] == id)
            return true;
    return false;
}

bool ballots_may_have_moved_on(uint64_t id)
{
    return outlived.count > COUNT_OF(outlived.ids) || was_outlived(id);
}

/* A notice to a rank of this process, held until its sender's state machine has come to rest. */
typedef struct letter {
    timer delivery;
    notice_type type;
    size_t bytes;
    alignas(uint64_t) char body[];
} letter;

static void deliver(timer *t)
{
    letter *l = CONTAINER_OF(t, letter, delivery);
    peer *own = peer_find(self.card.id);
    if (own != NULL)
        peer_notify(own, l->type, l->body, l->bytes, -1);
    free(l);
}

/* Unlike peer_notify this never runs a handler, not even that of a failed dial. A notice that
 * cannot be sent counts as lost. */
static void post(peer *to, notice_type type, const void *body, size_t bytes)
{
    letter *l = peer_is_self(to) ? allocate(sizeof(*l) + bytes) : NULL;
    if (l != NULL) {
        l->type = type;
        l->bytes = bytes;
        memcpy(l->body, body, bytes);
        timer_set(&l->delivery, 0, deliver);
    } else if (to->voice != NULL) {
        peer_notify(to, type, body, bytes, -1);
    }
}

/* As opposed to answering, later on, one that has missed it. */
static bool is_spreading_verdict(const ballot *b)
{
    return b->which == SHRINK_BALLOT && consensus_verdict(b->consensus) != NULL && !b->is_decided;
}

static void send_vote(void *context, int to, const void *message, size_t bytes)
{
    const ballot *b = context;
    vote_header *vote = allocate(sizeof(*vote) + bytes);
    if (vote == NULL)
        return; /* as if it were lost */
    if (consensus_is_public(b->consensus) && b->comm->board.head != NULL)
        b->comm->board.head->has_public_votes = true;
    *vote = (vote_header){b->comm->id, b->which, b->comm->rank, to};
    memcpy(vote + 1, message, bytes);
    if (!is_spreading_verdict(b) ||
        bulletin_post(b->comm, BULLETIN_VERDICT, vote, sizeof(*vote) + bytes))
        post(b->comm->members[to].peer, NOTICE_VOTE, vote, sizeof(*vote) + bytes);
    free(vote);
}

static standing standing_of(const ballot *b, int rank)
{
    const member *m = &b->comm->members[rank];
    /* One that has moved on may be in another group, so it must be outvoted like any other. */
    if (m->successor == NO_SUCCESSOR ||
        (m->successor == SUCCESSOR_UNKNOWN && comm_witnessed_death(b->comm, rank)))
        return STANDING_DEAD;
    const bool out_of_touch = m->has_left || m->peer->gone_since != 0 ||
                              m->peer->silent_since != 0 || (m->was_lost && !m->peer->introduced);
    const bool too_late =
        b->deadline != 0 && clock_now() >= b->deadline && !consensus_has_joined(b->consensus, rank);
    return out_of_touch || too_late ? STANDING_SILENT : STANDING_EXPECTED;
}

static bool includes(const int *ranks, int count, int rank)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] == rank)
            return true;
    return false;
}

static void close_ballot(ballot *b)
{
    if (b->which != SHRINK_BALLOT)
        b->comm->last_ballot_closed = max_size(b->comm->last_ballot_closed, b->which);
    list_remove(&b->node);
    timer_cancel(&b->tick);
    consensus_free(b->consensus);
    free(b);
}

static void reach(const ballot *b, int rank)
{
    if (b->which == SHRINK_BALLOT && b->is_awaited)
        comm_renew_member(b->comm, rank);
    peer_connect(b->comm->members[rank].peer);
    health_look_for_locked(b->comm, rank);
}

/* A large group connects only the pairs that the machine has come to need. False if none is new. */
static bool reach_newly_needed(ballot *b)
{
    bool is_any_new = false;
    for (int r = 0; r < b->comm->size && comm_is_large(b->comm); r++) {
        if (b->is_reached[r] || !consensus_needs(b->consensus, r))
            continue;
        b->is_reached[r] = is_any_new = true;
        const bool was_connected = comm_is_connected(b->comm, r);
        reach(b, r);
        if (!was_connected)
            consensus_brief(b->consensus, r);
    }
    return is_any_new;
}

static void read_bulletin(const ballot *b)
{
    const bulletin *posted = bulletin_read(b->comm, BULLETIN_VERDICT);
    if (posted == NULL || b->which != SHRINK_BALLOT)
        return;
    const vote_header *vote = (const vote_header *)posted->body;
    consensus_receive(b->consensus, (int)vote->from, vote + 1, posted->bytes - sizeof(*vote));
}

static void update(ballot *b)
{
    if (b->is_updating) /* a dial that failed at once; the loop below will come to it */
        return;
    b->is_updating = true;
    read_bulletin(b);
    do {
        for (int r = 0; r < b->comm->size && !b->is_decided; r++)
            if (r != b->comm->rank)
                consensus_learn(b->consensus, r, standing_of(b, r));
    } while (reach_newly_needed(b));
    b->is_updating = false;

    const verdict *v = consensus_verdict(b->consensus);
    if (v == NULL || b->is_decided)
        return;
    if (b->which == SHRINK_BALLOT) {
        b->comm->moved_on = true;
        if (!includes(v->ranks, v->count, b->comm->rank))
            health_drop(b->comm);
    }
    b->is_decided = true;
    bell_ring(self.bell);
}

void ballots_update(plait_comm *comm)
{
    list_each (ballot, b, &comm->ballots)
        update(b);
}

/* In a small group everyone is in touch with everyone, if only to learn who is silent. */
static void reach_all(const ballot *b)
{
    for (int r = 0; r < b->comm->size; r++)
        if (!comm_is_large(b->comm) || b->is_reached[r])
            reach(b, r);
}

static instant tick_length(const ballot *b)
{
    return comm_is_large(b->comm) ? LONG_TICK : TICK;
}

static void tick(timer *t)
{
    ballot *b = CONTAINER_OF(t, ballot, tick);
    const bool abandoned = !b->is_awaited && (b->is_decided || clock_now() >= b->deadline);
    if (abandoned && b->which != SHRINK_BALLOT)
        close_ballot(b);
    if (abandoned)
        return;
    if (++b->ticks % (REDIAL_PERIOD / tick_length(b)) == 0)
        reach_all(b);
    consensus_tick(b->consensus);
    update(b);
    timer_set(&b->tick, tick_length(b), tick);
}

/* NULL for want of memory. */
static ballot *open_ballot(plait_comm *comm, uint64_t which)
{
    list_each (ballot, b, &comm->ballots)
        if (b->which == which)
            return b;
    ballot *b = allocate(sizeof(*b) + comm->size * sizeof(bool));
    if (b == NULL ||
        consensus_create(comm->rank, comm->size, send_vote, b, &b->consensus) != PLAIT_OK) {
        free(b);
        return NULL;
    }
    b->comm = comm;
    b->which = which;
    list_append(&comm->ballots, &b->node);
    /* A listener too must be able to pass on what it hears. */
    for (int r = 0; r < comm->size && !comm_is_large(comm); r++)
        peer_connect(comm->members[r].peer);
    update(b);
    return b;
}

static bool vote_received(peer *from, const void *body, size_t bytes)
{
    const vote_header *vote = body;
    if (bytes < sizeof(*vote))
        return false;
    plait_comm *comm = comm_find(vote->comm, vote->to);
    if (comm == NULL && vote->which == SHRINK_BALLOT && was_outlived(vote->comm))
        post(from, NOTICE_DROPPED, &(dropping){vote->comm, vote->from}, sizeof(dropping));
    if (comm == NULL || comm->has_left ||
        (vote->which != SHRINK_BALLOT && vote->which <= comm->last_ballot_closed))
        return true;
    if (vote->from >= (uint32_t)comm->size || vote->from == vote->to)
        return false;

    ballot *b = open_ballot(comm, vote->which);
    if (b == NULL)
        return true;
    /* It may have lost its connection before the verdict came, and be asking over a new one. */
    if (b->which == SHRINK_BALLOT && b->is_decided && b->deadline != 0)
        comm_renew_member(comm, (int)vote->from);
    const bool sound =
        consensus_receive(b->consensus, (int)vote->from, vote + 1, bytes - sizeof(*vote));
    update(b);
    return sound;
}

/* A rank that the verdict kept has heard it first: over the same connection, or from the board. */
static void dropping_received(peer *from, const void *body, int fd)
{
    (void)from, (void)fd;
    const dropping *news = body;
    plait_comm *comm = comm_find(news->comm, news->rank);
    if (comm != NULL && !comm->moved_on)
        health_drop(comm);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle_sized(NOTICE_VOTE, vote_received);
    peer_handle(NOTICE_DROPPED, sizeof(dropping), dropping_received);
}

void ballots_free(plait_comm *comm)
{
    list_each (ballot, b, &comm->ballots)
        close_ballot(b);
    if (comm->moved_on && !comm->dropped)
        outlived.ids[outlived.count++ % COUNT_OF(outlived.ids)] = comm->id;
}

static plait_status cast_locked(plait_comm *comm, uint64_t which, uint64_t number, instant timeout,
                                ballot **out)
{
    ballot *b = open_ballot(comm, which);
    if (b == NULL)
        return PLAIT_ERR_NOMEM;
    b->timeout = timeout;
    b->deadline = clock_now() + timeout;
    b->is_awaited = out != NULL;
    reach_all(b);
    update(b);
    consensus_join(b->consensus, number);
    update(b);
    timer_set(&b->tick, tick_length(b), tick);
    if (out != NULL)
        *out = b;
    return PLAIT_OK;
}

plait_status ballot_cast(plait_comm *comm, uint64_t which, uint64_t number)
{
    control_lock();
    const plait_status status = cast_locked(comm, which, number, comm->timeout, NULL);
    control_unlock();
    return status;
}

static plait_status fail_undecided(const ballot *b)
{
    char absent[600] = "";
    for (int r = 0, named = 0; r < b->comm->size && named < 5; r++)
        if (r != b->comm->rank && standing_of(b, r) == STANDING_SILENT)
            text_append(absent, sizeof(absent), "%s%s", named++ > 0 ? ", " : "",
                        label_rank(b->comm, r).text);
    return fail(
        PLAIT_ERR_TIMEOUT,
        "%" PRId64 " ms passed with no majority, for lack of a vote from %s, who may be alive; %s",
        b->timeout / MILLISECOND, *absent != '\0' ? absent : "ranks out of reach",
        b->which == SHRINK_BALLOT ? "call again when they are in touch, or if you know that they "
                                    "are not coming back, use plait_comm_shrink_without"
                                  : "the join may have succeeded without this rank, so destroy the "
                                    "communicator and come back with plait_comm_join");
}

static plait_status count_up(const ballot *b, tally *out)
{
    const plait_comm *comm = b->comm;
    const verdict *v = consensus_verdict(b->consensus);
    if (comm->dropped || comm->has_left)
        return comm->dropped ? health_error(comm)
                             : fail(PLAIT_ERR_ABORTED, "the communicator was aborted; destroy it");
    if (v == NULL)
        return fail_undecided(b);
    *out = (tally){allocate(v->count * sizeof(int)), v->count, v->least};
    if (out->ranks == NULL)
        return PLAIT_ERR_NOMEM;
    memcpy(out->ranks, v->ranks, v->count * sizeof(int));
    return PLAIT_OK;
}

plait_status ballot_vote(plait_comm *comm, uint64_t which, uint64_t number, instant timeout,
                         tally *out)
{
    ballot *b = NULL;
    control_lock();
    plait_status status = cast_locked(comm, which, number, timeout, &b);
    control_unlock();
    if (status != PLAIT_OK)
        return status;

    /* Polite, since the control thread does the work, perhaps on this core. */
    const instant until = b->deadline + tick_length(b) +
                          (instant)max_size(LEAST_VOTING_TIME, min_size(timeout, MOST_VOTING_TIME));
    for (waiter w = {.polite = true};
         !b->is_decided && !comm->dropped && !comm->has_left && clock_now() < until;) {
        if (wait_interrupted(&w))
            plait_comm_abort(comm);
        wait_at_most(&w, until);
        wait_pause(&w, self.bell);
    }

    control_lock();
    status = count_up(b, out);
    b->is_awaited = false;
    control_unlock();
    return status;
}

void ballot_move_on(plait_comm *comm, const int *ranks, int count)
{
    control_lock();
    comm->moved_on = true;
    const bool tells_all = !comm_is_large(comm) || comm->rank == ranks[0];
    for (int r = 0, next = 0; r < comm->size; r++) {
        const member *m = &comm->members[r];
        if (next < count && ranks[next] == r)
            next++;
        else if (!m->has_left && (tells_all || comm_is_connected(comm, r)))
            peer_notify(m->peer, NOTICE_DROPPED, &(dropping){comm->id, r}, sizeof(dropping), -1);
    }
    control_unlock();
}
