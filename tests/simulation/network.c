#include "network.h"

#include "collective/overlinks/agreement.h"
#include "collective/overlinks/executor.h"

typedef struct node {
    port port;
    int rank;
    double busy_until;
    double last_sent_at; /* with `last_partner`, tells a batch */
    int last_partner, partners;
    size_t awaited[LANES + 1]; /* messages, by lane; the last counts the agreement's */
    agreement agreement;
    executor executor;
    bool agreed, moved_data, stopped;
} node;

typedef struct host {
    double sends_until, receives_until;
    size_t bytes_in;
} host;

typedef struct delivery {
    double when;
    message *send, *recv;
} delivery;

static struct {
    const world *world;
    node *nodes;
    host *hosts;
    list (*waiting)[2]; /* messages that lack their other half, by a hash and by direction */
    size_t buckets;
    uint8_t *have_talked; /* a bit for each pair */
    double now;
    uint64_t random;
    delivery *heap; /* soonest first */
    size_t count, capacity;
    outcome outcome;
} net;

static void *zeroed(size_t count, size_t bytes_each)
{
    void *memory = calloc(count, bytes_each);
    if (memory == NULL)
        abort();
    return memory;
}

/* ---- The clock ---- */

static void push(delivery next)
{
    if (net.count == net.capacity) {
        net.capacity = 2 * net.capacity + 64;
        delivery *grown = realloc(net.heap, net.capacity * sizeof(delivery));
        if (grown == NULL)
            abort();
        net.heap = grown;
    }
    size_t at = net.count++;
    for (; at > 0 && net.heap[(at - 1) / 2].when > next.when; at = (at - 1) / 2)
        net.heap[at] = net.heap[(at - 1) / 2];
    net.heap[at] = next;
}

static delivery pop(void)
{
    const delivery first = net.heap[0], last = net.heap[--net.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < net.count; at = child) {
        child += child + 1 < net.count && net.heap[child + 1].when < net.heap[child].when;
        if (net.heap[child].when >= last.when)
            break;
        net.heap[at] = net.heap[child];
    }
    net.heap[at] = last;
    return first;
}

/* Takes the next `cost` of something that does one thing at a time, and returns when that ends. */
static double occupy(double *busy_until, double from, picoseconds cost)
{
    return *busy_until = (from > *busy_until ? from : *busy_until) + (double)cost / 1000;
}

/* ---- Messages ---- */

static void note_pair(node *a, node *b)
{
    const size_t ranks = net.world->hosts->ranks;
    const size_t pair = a < b ? a->rank * ranks + b->rank : b->rank * ranks + a->rank;
    if (net.have_talked[pair / 8] >> pair % 8 & 1)
        return;
    net.have_talked[pair / 8] |= 1 << pair % 8;
    a->partners++, b->partners++;
}

static void dispatch(message *send, message *recv)
{
    const world *w = net.world;
    node *sender = &net.nodes[send->envelope.from], *receiver = &net.nodes[send->envelope.to];
    host *from = &net.hosts[host_of(w->hosts, sender->rank)];
    host *to = &net.hosts[host_of(w->hosts, receiver->rank)];
    const link_model *link = from == to ? &w->costs.local : &w->costs.network;
    const bool in_batch = sender->last_partner == receiver->rank && sender->last_sent_at == net.now;
    const picoseconds handling = in_batch ? batched(link->per_message) : link->per_message;
    const picoseconds moving = send->bytes * link->per_byte;
    sender->last_partner = receiver->rank, sender->last_sent_at = net.now;
    note_pair(sender, receiver);

    double when = occupy(&sender->busy_until, net.now, handling + (from == to ? moving : 0));
    if (from != to) {
        const double left = occupy(&from->sends_until, when, moving);
        when = occupy(&to->receives_until, left - (double)moving / 1000, moving);
        to->bytes_in += send->envelope.tag >= TAG_DATA(0, 0) ? send->bytes : 0;
    }
    net.random = net.random * 6364136223846793005U + 1442695040888963407U;
    const double luck = (double)(net.random >> 40) / (1 << 24);
    push((delivery){when + (double)(link->latency + handling) / 1000 + luck * w->jitter, send,
                    recv});
}

static size_t *awaited_with(node *n, const message *m)
{
    const lane *lanes = n->executor.lanes;
    for (size_t i = 0; i < n->executor.lanes_in_use; i++)
        if ((uintptr_t)m >= (uintptr_t)lanes[i].messages &&
            (uintptr_t)m < (uintptr_t)lanes[i].scratch)
            return &n->awaited[i];
    return &n->awaited[LANES];
}

static plait_status post(port *p, message *m, direction way, int partner)
{
    const int own = ((node *)p)->rank;
    envelope *e = &m->envelope;
    e->from = way == OUTWARD ? own : partner;
    e->to = way == OUTWARD ? partner : own;
    m->state = MESSAGE_POSTED;
    ++*awaited_with((node *)p, m);

    const uint64_t hash =
        (e->tag + ((uint64_t)e->from << 40) + ((uint64_t)e->to << 24)) * 0x9e3779b97f4a7c15U;
    list *waiting = net.waiting[(hash >> 32) % net.buckets];
    list_each (message, other, &waiting[!way]) {
        const envelope *o = &other->envelope;
        if (o->from == e->from && o->to == e->to && o->tag == e->tag) {
            list_remove(&other->node);
            net.outcome.unmatched--;
            dispatch(way == OUTWARD ? m : other, way == OUTWARD ? other : m);
            return PLAIT_OK;
        }
    }
    list_append(&waiting[way], &m->node);
    net.outcome.unmatched++;
    return PLAIT_OK;
}

static plait_status explain(port *p, const message *m)
{
    (void)p;
    return fail(PLAIT_ERR_MISMATCH, "the two ends of message %#zx differ in size",
                (size_t)m->envelope.tag);
}

/* ---- Ranks ---- */

static void stop(node *n, plait_status status)
{
    n->stopped = true;
    ++*(status == PLAIT_OK ? &net.outcome.finished : &net.outcome.failed);
}

static void run(node *n)
{
    for (bool again = true; again && !n->stopped;) {
        progress checked = IDLE, moved = IDLE;
        plait_status status =
            n->agreed ? PLAIT_OK : agreement_step(&n->agreement, &n->port, &checked);
        if (status == PLAIT_OK && !n->moved_data)
            status = executor_step(&n->executor, &n->port, &moved);
        n->agreed |= checked == DONE;
        n->moved_data |= moved == DONE;
        if (status != PLAIT_OK || (n->agreed && n->moved_data))
            stop(n, status);
        again = checked == MOVED || moved == MOVED;
    }
}

/* A lane can only move when its whole stage is over, and polling it sooner would take for ever. */
static void complete(int rank, const message *m)
{
    node *n = &net.nodes[rank];
    size_t *awaited = awaited_with(n, m);
    if (--*awaited == 0 || awaited == &n->awaited[LANES])
        run(n);
}

static void deliver(delivery d)
{
    net.now = d.when;
    const bool fits = d.send->bytes == d.recv->bytes;
    const int from = d.send->envelope.from, to = d.send->envelope.to;
    if (fits && (!net.world->moves_no_data || d.send->envelope.tag < TAG_DATA(0, 0)))
        memcpy(d.recv->data, d.send->data, d.send->bytes);
    d.send->state = MESSAGE_DONE;
    d.recv->state = fits ? MESSAGE_DONE : MESSAGE_MISFIT;
    complete(from, d.send);
    complete(to, d.recv);
}

static void set_up(const world *w)
{
    const size_t ranks = w->hosts->ranks;
    memset(&net, 0, sizeof(net));
    net.world = w;
    net.random = w->seed;
    net.nodes = zeroed(ranks, sizeof(node));
    net.hosts = zeroed(w->hosts->hosts, sizeof(host));
    net.buckets = ranks * min_size(ranks, 256);
    net.waiting = zeroed(net.buckets, sizeof(*net.waiting));
    net.have_talked = zeroed(ranks * ranks / 8 + 1, 1);
    for (size_t r = 0; r < ranks; r++)
        net.nodes[r] = (node){{post, explain}, (int)r, .last_partner = -1};
}

static outcome tear_down(void)
{
    outcome *o = &net.outcome;
    for (node *n = net.nodes; n < net.nodes + net.world->hosts->ranks; n++) {
        o->most_partners = n->partners > o->most_partners ? n->partners : o->most_partners;
        agreement_free(&n->agreement);
        executor_free(&n->executor);
    }
    for (int h = 0; h < net.world->hosts->hosts; h++)
        o->most_bytes_in = max_size(o->most_bytes_in, net.hosts[h].bytes_in);
    o->nanoseconds = net.now;
    free(net.nodes);
    free(net.hosts);
    free(net.waiting);
    free(net.have_talked);
    free(net.heap);
    return *o;
}

outcome simulate(const world *w, const algorithm *how, const exchange *exchanges)
{
    const topology flat = topology_flat(w->hosts->ranks);
    const topology *t = w->is_strict && calls[exchanges->kind].reduces ? &flat : w->hosts;
    host_tree *tree = NULL;
    if (!is_flat(t) && host_tree_create(t, &tree) != PLAIT_OK)
        abort();
    set_up(w);
    for (int r = 0; r < t->ranks; r++) {
        node *n = &net.nodes[r];
        const exchange *x = &exchanges[r];
        plait_status status =
            executor_start(&n->executor, x, how != NULL ? how : algorithm_choose(x, t, 0), t, tree);
        if (status == PLAIT_OK)
            status = agreement_start(&n->agreement, &n->port, x, w->hosts);
        if (status != PLAIT_OK)
            stop(n, status);
        run(n);
    }
    while (net.count > 0)
        deliver(pop());
    free(tree);
    return tear_down();
}

topology *even_hosts(int hosts, int each)
{
    int *host_by_rank = zeroed((size_t)hosts * each, sizeof(int));
    for (int r = 0; r < hosts * each; r++)
        host_by_rank[r] = r / each;
    topology *t = NULL;
    if (topology_create(host_by_rank, hosts * each, hosts, &t) != PLAIT_OK)
        abort();
    free(host_by_rank);
    return t;
}
