/* A communicator's channels. */
#include "proxy/channel.h"

#include <stdlib.h>
#include <time.h>

plait_status proxy_create(const site *where, proxy **out)
{
    if ((*out = calloc(1, sizeof(**out))) == NULL)
        return fail_nomem();
    (*out)->site = *where;
    pthread_mutex_init(&(*out)->lock, NULL);
    return PLAIT_OK;
}

void proxy_set_members(proxy *p, plait_comm *members)
{
    proxy_leave(p);
    p->members = members;
}

plait_status proxy_channel(proxy *p, const call *c, channel **out)
{
    const int me = plait_comm_rank(p->members);
    channel wanted = {p->channels, p, EVERYONE, EVERYONE, me, .size = plait_comm_size(p->members)};
    if (call_is_message(c)) {
        wanted.from = c->kind == SEND ? me : c->partner;
        wanted.to = c->kind == SEND ? c->partner : me;
        wanted.rank = c->kind == RECV, wanted.size = 2;
    }
    for (*out = p->channels; *out != NULL; *out = (*out)->next)
        if ((*out)->from == wanted.from && (*out)->to == wanted.to)
            return PLAIT_OK;

    void *box = NULL;
    const plait_status status = plait_mem_alloc(sizeof(mailbox), &box);
    if (status != PLAIT_OK)
        return status;
    if ((*out = malloc(sizeof(wanted))) == NULL) {
        plait_mem_free(box);
        return fail_nomem();
    }
    wanted.box = box;
    **out = wanted;
    p->channels = *out;
    return PLAIT_OK;
}

plait_status proxy_error(proxy *p)
{
    if (p == NULL)
        return PLAIT_OK;
    pthread_mutex_lock(&p->lock);
    const plait_status status = failure_raise(&p->failure);
    pthread_mutex_unlock(&p->lock);
    return status;
}

void proxy_quiesce(proxy *p)
{
    while (p != NULL && p->running > 0)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void proxy_leave(proxy *p)
{
    while (p != NULL && p->channels != NULL) {
        channel *ch = p->channels;
        p->channels = ch->next;
        channel_close(ch);
        site_free(ch->on_host.memory);
        site_free(ch->on_device.memory);
        plait_mem_free(ch->box);
        free(ch);
    }
}

void proxy_free(proxy *p)
{
    if (p == NULL)
        return;
    proxy_leave(p);
    pthread_mutex_destroy(&p->lock);
    free(p);
}
