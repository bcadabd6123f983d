#include "network.h"

#include "collective/agreement.h"
#include "collective/executor.h"

#define LATENCY_NS 5000.0
#define PER_MESSAGE_NS 1500.0
#define PER_BYTE_NS 0.2

typedef struct node {
    port port;
    int rank;
    double busy_until; /* it sends one message at a time */
    list waiting[2];   /* messages for this rank that lack their other half, by direction */
    agreement agreement;
    executor executor;
    bool agreed, moved_data, stopped;
} node;

typedef struct delivery {
    double when;
    message *send, *recv;
} delivery;

static struct {
    node *nodes;
    double now, jitter;
    uint64_t random;
    delivery *heap; /* soonest first */
    size_t count, capacity;
    outcome outcome;
} net;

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

static void dispatch(message *send, message *recv)
{
    node *sender = &net.nodes[send->envelope.from];
    sender->busy_until = (net.now > sender->busy_until ? net.now : sender->busy_until) +
                         PER_MESSAGE_NS + (double)send->bytes * PER_BYTE_NS;
    net.random = net.random * 6364136223846793005U + 1442695040888963407U;
    const double luck = (double)(net.random >> 40) / (1 << 24);
    push((delivery){sender->busy_until + LATENCY_NS + luck * net.jitter, send, recv});
}

static plait_status post(port *p, message *m, direction way, int partner)
{
    const int own = ((node *)p)->rank;
    m->envelope.from = way == OUTWARD ? own : partner;
    m->envelope.to = way == OUTWARD ? partner : own;
    m->state = MESSAGE_POSTED;
    list *waiting = net.nodes[m->envelope.to].waiting;
    list_each (message, other, &waiting[!way]) {
        if (other->envelope.from == m->envelope.from && other->envelope.tag == m->envelope.tag) {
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

static void deliver(delivery d)
{
    net.now = d.when;
    const bool fits = d.send->bytes == d.recv->bytes;
    if (fits)
        memcpy(d.recv->data, d.send->data, d.send->bytes);
    node *sender = &net.nodes[d.send->envelope.from], *receiver = &net.nodes[d.send->envelope.to];
    d.send->state = MESSAGE_DONE;
    d.recv->state = fits ? MESSAGE_DONE : MESSAGE_MISFIT;
    run(sender);
    run(receiver);
}

outcome simulate(const algorithm *how, const exchange *exchanges, double jitter, uint64_t seed)
{
    const int ranks = exchanges[0].size;
    memset(&net, 0, sizeof(net));
    net.jitter = jitter;
    net.random = seed;
    if ((net.nodes = calloc(ranks, sizeof(node))) == NULL)
        abort();
    for (int r = 0; r < ranks; r++) {
        node *n = &net.nodes[r];
        n->port = (port){post, explain};
        n->rank = r;
        plait_status status = executor_start(&n->executor, &exchanges[r], how);
        if (status == PLAIT_OK)
            status = agreement_start(&n->agreement, &n->port, &exchanges[r]);
        if (status != PLAIT_OK)
            stop(n, status);
        run(n);
    }
    while (net.count > 0)
        deliver(pop());

    for (int r = 0; r < ranks; r++) {
        agreement_free(&net.nodes[r].agreement);
        executor_free(&net.nodes[r].executor);
    }
    free(net.nodes);
    free(net.heap);
    net.outcome.nanoseconds = net.now;
    return net.outcome;
}
