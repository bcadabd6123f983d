#include "cluster.h"

#include <stdlib.h>
#include <string.h>

struct packet {
    packet *next;
    int serial;        /* the count of messages sent before it */
    int reported_dead; /* if it has no bytes */
    size_t bytes;
    uint8_t data[];
};

static void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL)
        abort();
    return memory;
}

cluster *cluster_create(int size)
{
    cluster *c = zeroed(sizeof(*c));
    c->size = size;
    c->all = ~UINT64_C(0) >> (MAX_MEMBERS - size);
    c->channels = zeroed(sizeof(channel) * size * size);
    for (int rank = 0; rank < size; rank++)
        c->members[rank].cluster = c;
    return c;
}

void cluster_free(cluster *c)
{
    for (int from = 0; from < c->size; from++) {
        consensus_free(c->members[from].machine);
        for (int to = 0; to < c->size; to++)
            while (cluster_lose(c, from, to))
                continue;
    }
    free(c->channels);
    free(c);
}

static packet *enqueue(cluster *c, int from, int to, size_t bytes)
{
    channel *line = cluster_channel(c, from, to);
    packet *p = zeroed(sizeof(*p) + bytes);
    p->serial = c->messages++;
    p->bytes = bytes;
    *(line->first == NULL ? &line->first : &line->last->next) = p;
    line->last = p;
    return p;
}

static packet *dequeue(cluster *c, int from, int to)
{
    channel *line = cluster_channel(c, from, to);
    packet *p = line->first;
    if (p != NULL)
        line->first = p->next;
    return p;
}

static void send_message(void *context, int to, const void *message, size_t bytes)
{
    member *sender = context;
    cluster *c = sender->cluster;
    const int from = (int)(sender - c->members);
    require(c, to >= 0 && to < c->size && to != from);
    if (sender->sends_left > 0 && --sender->sends_left == 0)
        c->dead |= bit(from);
    if (has(c->dead, from))
        return;
    sender->told |= bit(to);
    memcpy(enqueue(c, from, to, bytes)->data, message, bytes);
}

bool outvotes(rank_mask side, rank_mask voters)
{
    const int ayes = __builtin_popcountll(side & voters);
    const int noes = __builtin_popcountll(~side & voters);
    return ayes > noes || (ayes == noes && (side & voters & -voters) != 0);
}

/* Follows every call into a machine. */
static void check_verdict(cluster *c, int rank)
{
    member *m = &c->members[rank];
    const rank_mask told = m->told;
    m->told = 0;
    const verdict *v = consensus_verdict(m->machine);
    if (v == NULL || has(c->dead, rank))
        return;

    rank_mask kept = 0;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < v->count; i++) {
        require(c, v->ranks[i] > (i == 0 ? -1 : v->ranks[i - 1]) && v->ranks[i] < c->size);
        kept |= bit(v->ranks[i]);
        if (c->members[v->ranks[i]].number < least)
            least = c->members[v->ranks[i]].number;
    }
    require(c, v->least == least);
    if (c->decided == 0) {
        require(c, kept != 0 && (kept & ~c->joined) == 0);
        require(c, (kept | c->dead | c->in_doubt) == c->all);
        require(c, outvotes(kept, kept | (c->all & ~c->dead)));
        c->verdict = kept;
        c->least = least;
    }
    require(c, kept == c->verdict);
    if (!has(c->decided, rank))
        require(c, (told | bit(rank) | c->dead | c->decided) == c->all);
    c->decided |= bit(rank);
}

bool cluster_runs(const cluster *c, int rank)
{
    return c->members[rank].machine != NULL && !has(c->dead, rank);
}

void cluster_start(cluster *c, int rank)
{
    if (has(c->started, rank))
        return;
    member *m = &c->members[rank];
    require(c, consensus_create(rank, c->size, send_message, m, &m->machine) == PLAIT_OK);
    c->started |= bit(rank);
}

void cluster_join(cluster *c, int rank, uint64_t number)
{
    cluster_start(c, rank);
    if (!cluster_runs(c, rank))
        return;
    if (!has(c->joined, rank))
        c->members[rank].number = number;
    c->joined |= bit(rank);
    consensus_join(c->members[rank].machine, number);
    check_verdict(c, rank);
}

void cluster_leave(cluster *c, int rank)
{
    consensus_free(c->members[rank].machine);
    c->members[rank].machine = NULL;
}

void cluster_tick(cluster *c, int rank)
{
    if (!cluster_runs(c, rank))
        return;
    consensus_tick(c->members[rank].machine);
    check_verdict(c, rank);
}

void cluster_learn(cluster *c, int rank, int about, standing news)
{
    if (!cluster_runs(c, rank) || rank == about)
        return;
    if (news == STANDING_SILENT)
        c->in_doubt |= bit(rank) | bit(about);
    if (news == STANDING_DEAD)
        c->members[rank].buried |= bit(about);
    consensus_learn(c->members[rank].machine, about, news);
    check_verdict(c, rank);
}

void cluster_witness(cluster *c, int rank, int dead)
{
    require(c, has(c->dead, dead));
    while (cluster_deliver(c, dead, rank))
        continue;
    const bool heard_all = !cluster_channel(c, dead, rank)->latest_lost;
    cluster_learn(c, rank, dead, heard_all ? STANDING_DEAD : STANDING_SILENT);
}

void cluster_report(cluster *c, int from, int to, int dead)
{
    enqueue(c, from, to, 0)->reported_dead = dead;
}

bool cluster_deliver(cluster *c, int from, int to)
{
    if (!cluster_runs(c, to))
        return cluster_lose(c, from, to);
    packet *p = dequeue(c, from, to);
    if (p == NULL)
        return false;
    if (p->bytes == 0) {
        cluster_learn(c, to, p->reported_dead, STANDING_DEAD);
    } else {
        cluster_channel(c, from, to)->latest_lost = false;
        require(c, consensus_receive(c->members[to].machine, from, p->data, p->bytes));
        check_verdict(c, to);
    }
    free(p);
    return true;
}

bool cluster_lose(cluster *c, int from, int to)
{
    packet *p = dequeue(c, from, to);
    if (p == NULL)
        return false;
    cluster_channel(c, from, to)->latest_lost = true;
    free(p);
    return true;
}

/* Delivers what was sent before this call. */
static bool deliver_wave(cluster *c)
{
    const int horizon = c->messages;
    bool moved = false;
    for (int from = 0; from < c->size; from++) {
        for (int to = 0; to < c->size; to++) {
            const channel *line = cluster_channel(c, from, to);
            while (!line->held && line->first != NULL && line->first->serial < horizon)
                moved = cluster_deliver(c, from, to);
        }
    }
    return moved;
}

int cluster_settle(cluster *c)
{
    int delays = 0;
    for (; deliver_wave(c); delays++)
        require(c, delays < 1000); /* they would talk for ever */
    return delays;
}

void cluster_run(cluster *c, int ticks)
{
    for (int tick = 0; tick < ticks; tick++) {
        for (int rank = 0; rank < c->size; rank++)
            cluster_tick(c, rank);
        cluster_settle(c);
    }
}
