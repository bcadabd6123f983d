#include "transfer/channel.h"

#include "base/interrupt.h"

list hubs;

plait_status hub_wait(hub *h, bool (*is_over)(void *), void *argument, instant deadline)
{
    for (waiter w = {.polite = true}; !is_over(argument); wait_pause(&w, &h->bell)) {
        if (clock_now() >= deadline)
            return PLAIT_ERR_TIMEOUT;
        if (wait_interrupted(&w))
            return PLAIT_ERR_ABORTED;
        wait_at_most(&w, deadline);
    }
    return PLAIT_OK;
}

plait_status hub_check_open(const hub *h)
{
    return h->node.owner != NULL
               ? PLAIT_OK
               : fail(PLAIT_ERR_USAGE, "this end has been stopped; make a new one");
}

plait_status hub_check_link_kind(plait_link_kind kind)
{
    if ((unsigned)kind <= PLAIT_LINK_NETWORK)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%d is not a kind of link; use PLAIT_LINK_AUTO", (int)kind);
}

plait_status hub_open(hub *h, plait_link_kind kind)
{
    static const uint32_t allowed[] = {UINT32_MAX, ALLOWS_SHM, UINT32_MAX ^ ALLOWS_SHM};
    h->identity.endpoint = self.card.id;
    h->identity.transports = self.card.transports & allowed[kind];
    if (h->identity.transports == 0)
        return fail(PLAIT_ERR_ARG, "PLAIT_TRANSPORTS forbids a %s link; change one of the two",
                    kind == PLAIT_LINK_LOCAL ? "local" : "network");
    control_lock();
    list_append(&hubs, &h->node);
    control_unlock();
    return PLAIT_OK;
}

static void stop_listening(hub *h)
{
    if (h->listener != NULL)
        listener_close(h->listener);
    free(h->listener);
    h->listener = NULL;
}

plait_status hub_listen(hub *h, address *where)
{
    listener *l = NULL;
    if (where != NULL && (l = allocate(sizeof(*l))) == NULL)
        return PLAIT_ERR_NOMEM;
    control_lock();
    plait_status status = hub_check_open(h);
    if (status == PLAIT_OK && l != NULL)
        status = listener_open(l, where);
    if (status == PLAIT_OK) {
        stop_listening(h);
        if ((h->listener = l) != NULL)
            l->label = h->identity.life;
    } else {
        free(l);
    }
    control_unlock();
    return status;
}

static channel *channel_at(list_node *node)
{
    return CONTAINER_OF(node, channel, node);
}

void hub_retract_device_memory(hub *h)
{
    for (list_node *n = h->channels.first; n != NULL; n = n->next)
        if (channel_at(n)->state == CHANNEL_OPEN && channel_at(n)->has_lent_device_memory)
            out_say(channel_at(n), SAY_RETRACT, 0, 0);
}

typedef struct leaving {
    hub *hub;
    uint64_t name;
} leaving;

static bool is_parting(list_node *node, const leaving *l)
{
    return channel_at(node)->state == CHANNEL_PARTING && channel_at(node)->face.far.name == l->name;
}

static bool goodbyes_are_heard(void *argument)
{
    const leaving *l = argument;
    pthread_mutex_lock(l->hub->lock);
    list_node *n = l->hub->channels.first;
    while (n != NULL && !is_parting(n, l))
        n = n->next;
    pthread_mutex_unlock(l->hub->lock);
    return n == NULL;
}

plait_status hub_await_goodbyes(hub *h, uint64_t name, instant deadline)
{
    leaving l = {h, name};
    const plait_status status = hub_wait(h, goodbyes_are_heard, &l, deadline);
    pthread_mutex_lock(h->lock);
    for (list_node *n = h->channels.first; n != NULL; n = n->next)
        if (is_parting(n, &l))
            channel_stop(channel_at(n));
    pthread_mutex_unlock(h->lock);
    return status;
}

static bool has_no_channels(void *argument)
{
    hub *h = argument;
    pthread_mutex_lock(h->lock);
    const bool none = list_empty(&h->channels);
    pthread_mutex_unlock(h->lock);
    return none;
}

void hub_close(hub *h)
{
    control_lock();
    list_remove(&h->node);
    stop_listening(h);
    control_unlock();

    pthread_mutex_lock(h->lock);
    for (list_node *n = h->channels.first; n != NULL; n = n->next)
        channel_close(channel_at(n), WITH_GOODBYE, fail(PLAIT_ERR_ABORTED, "this end was closed"));
    pthread_mutex_unlock(h->lock);
    while (hub_wait(h, has_no_channels, h, NEVER) != PLAIT_OK)
        continue;
}

static void forget_in_child(void)
{
    hubs = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
