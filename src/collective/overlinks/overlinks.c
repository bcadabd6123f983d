#include "collective/overlinks/overlinks.h"

#include "base/log.h"
#include "base/text.h"
#include "comm/health.h"

plait_status post_message(plait_comm *comm, message *m, direction way, int partner)
{
    peer_link *l = NULL;
    if (partner != PLAIT_ANY_SOURCE) {
        const plait_status status = link_to(comm->members[partner].peer, &comm->credential, &l);
        if (status != PLAIT_OK)
            return status;
    }
    m->envelope.comm = comm->id;
    m->envelope.from = way == OUTWARD ? comm->rank : partner;
    m->envelope.to = way == OUTWARD ? partner : comm->rank;
    (way == OUTWARD ? link_send : link_recv)(l, m);
    return PLAIT_OK;
}

static plait_status post(port *p, message *m, direction way, int partner)
{
    overlinks *o = (overlinks *)p;
    m->envelope = (envelope){.tag = m->envelope.tag, .sequence = (uint32_t)o->number};
    return post_message(o->comm, m, way, partner);
}

static plait_status explain(port *p, const message *m)
{
    overlinks *o = (overlinks *)p;
    const int partner = m->envelope.from == o->comm->rank ? m->envelope.to : m->envelope.from;
    /* Sizes differ only if calls do. Some rank's agreement check will show how, and tell us. */
    if (message_poll(m) == MESSAGE_MISFIT)
        return PLAIT_OK;
    if (o->lost_at == 0)
        o->lost_at = clock_now();
    return health_explain_loss(o->comm, partner, o->lost_at, o->waiter);
}

static plait_status map_hosts(overlinks *o)
{
    const plait_comm *comm = o->comm;
    int *hosts = allocate(comm->size * sizeof(int));
    if (hosts == NULL)
        return PLAIT_ERR_NOMEM;
    for (int r = 0; r < comm->size; r++)
        hosts[r] = comm->members[r].host;
    const plait_status status = topology_create(hosts, comm->size, comm->hosts, &o->hosts);
    free(hosts);
    return status;
}

plait_status overlinks_start(overlinks *o, plait_comm *comm, const exchange *x, uint64_t number)
{
    o->port = (port){post, explain};
    o->comm = comm;
    o->number = number;
    o->agreed = false;
    o->flat = topology_flat(comm->size);

    /* A group that is forming may not know its hosts yet. */
    plait_status status = comm->hosts > 1 && o->hosts == NULL ? map_hosts(o) : PLAIT_OK;
    const topology *hosts = o->hosts != NULL ? o->hosts : &o->flat;
    const bool reduces = calls[x->kind].reduces;
    const topology *t = reduces && comm->order == PLAIT_ORDER_STRICT ? &o->flat : hosts;
    if (status == PLAIT_OK && reduces && !is_flat(t) && o->tree == NULL)
        status = host_tree_create(t, &o->tree);
    if (status != PLAIT_OK)
        return status;

    /* Until the group has formed, its ranks may not agree on PLAIT_ALGORITHM. */
    const algorithm *how =
        algorithm_choose(x, t, comm->stage == COMM_FORMING ? 0 : comm->algorithm);
    o->algorithm = how;
    status = executor_start(&o->executor, x, how, t, o->tree);
    return status == PLAIT_OK ? agreement_start(&o->agreement, &o->port, x, hosts) : status;
}

__attribute__((cold)) static void log_service(const overlinks *o)
{
    const schedule *s = &o->executor.schedule;
    char wires[32] = "";
    for (const step *t = s->steps; t < s->steps + s->count; t++) {
        const bool is_message = t->kind == STEP_SEND || t->kind == STEP_RECV;
        const char *name =
            is_message ? link_wire_name(o->comm->members[t->partner].peer->link) : NULL;
        if (name != NULL && strstr(wires, name) == NULL)
            text_append(wires, sizeof(wires), "%s%s", *wires == '\0' ? ", over " : " and ", name);
    }
    log_write("rank %d ran %s as %s%s", o->comm->rank,
              signature_text(&o->executor.exchange->signature).text, o->algorithm->name, wires);
}

plait_status overlinks_step(overlinks *o, waiter *w, progress *made)
{
    o->waiter = w;
    progress checked = IDLE;
    plait_status status = o->agreed ? PLAIT_OK : agreement_step(&o->agreement, &o->port, &checked);
    o->agreed |= checked == DONE;
    if (status == PLAIT_OK)
        status = executor_step(&o->executor, &o->port, made);
    if (*made == DONE && !o->agreed)
        *made = IDLE;
    if (*made == IDLE && checked != IDLE)
        *made = MOVED;
    if (*made == DONE && log_threshold >= LOG_DEBUG)
        log_service(o);
    return status;
}

void overlinks_cancel(overlinks *o)
{
    agreement_cancel(&o->agreement, o->comm->size);
    executor_cancel(&o->executor);
}

void overlinks_free(overlinks *o)
{
    agreement_free(&o->agreement);
    executor_free(&o->executor);
    free(o->tree);
    free(o->hosts);
}
