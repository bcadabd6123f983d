#include "inside.h"

#include "comm/comm.h"
#include "transport/path.h"

peer *peer_of_rank(const plait_comm *comm, int rank)
{
    return comm->members[rank].peer;
}

peer_state state_of(const peer *p)
{
    control_lock();
    const peer_state state = {peer_is_ready(p), p->gone_since != 0, p->is_dead,
                              p->silent_since != 0, path_is_backup(p)};
    control_unlock();
    return state;
}

void connect_to(peer *p)
{
    control_lock();
    peer_connect(p);
    control_unlock();
}

void hang_up_on(peer *p)
{
    control_lock();
    peer_drop(p, fail(PLAIT_ERR_PEER, "was hung up on"));
    control_unlock();
}

void report_death_of(const peer *p)
{
    control_lock();
    peer_report_dead(p->card.id);
    control_unlock();
}

void stop_watching(peer *p)
{
    control_lock();
    vigil_end(&p->vigil);
    p->card.birth.scope = 0;
    control_unlock();
}

void suggest_paths(const char *first, const char *backup)
{
    ip_address found[2][MAX_ADDRESSES];
    bool named;
    if (address_resolve(first, found[0], &named) != PLAIT_OK ||
        address_resolve(backup, found[1], &named) != PLAIT_OK)
        abort();
    control_lock();
    endpoint_suggest_paths(found[0], found[1]);
    control_unlock();
}

void hasten_path_checks(void)
{
    control_lock();
    path_set_pace(500 * MILLISECOND);
    control_unlock();
}

peer *hold_again(const peer *p, bool as_earlier_process)
{
    card who = p->card;
    who.id += as_earlier_process;
    who.birth.tick -= as_earlier_process;
    peer *fresh;
    control_lock();
    if (peer_hold(&who, &p->credential, &fresh) != PLAIT_OK)
        abort();
    peer_connect(fresh);
    control_unlock();
    return fresh;
}

void let_go(peer *p)
{
    control_lock();
    peer_release(p);
    control_unlock();
}
