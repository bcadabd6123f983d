/* A path has failed when the far kernel stops acknowledging. To give it something to acknowledge,
 * each check repeats our choice of path to the peer. */
#include "transport/path.h"

#include "base/log.h"
#include "transport/tether.h"

/* A failure shows within four checks. The shortest period still allows for a delayed ACK. */
#define SHORTEST_PERIOD (50 * MILLISECOND)
#define LONGEST_PERIOD (400 * MILLISECOND)

static instant check_period = LONGEST_PERIOD;

void path_set_pace(instant silence)
{
    const instant period = silence == 0 ? LONGEST_PERIOD : silence / 10;
    check_period = period < SHORTEST_PERIOD  ? SHORTEST_PERIOD
                   : period > LONGEST_PERIOD ? LONGEST_PERIOD
                                             : period;
}

bool path_has_backup(const peer *p)
{
    return !p->is_local && !peer_is_self(p) && p->card.backup.port != 0 &&
           self.card.backup.port != 0 &&
           address_is_ipv4(&p->card.backup) == address_is_ipv4(&self.card.backup);
}

route path_route(const peer *p)
{
    route way = route_make(0, p->card.addresses);
    if (!path_has_backup(p))
        return way;
    way.backup_stop = p->path.backup ? 0 : way.count;
    for (int i = way.count++; i > way.backup_stop; i--)
        way.stops[i] = way.stops[i - 1];
    way.stops[way.backup_stop] = (address){.ip = p->card.backup};
    way.own_backup = self.card.backup;
    way.patience = 3 * check_period;
    return way;
}

static void steer(peer *p)
{
    if (p->gone_since != 0 || !path_has_backup(p))
        return;
    const route way = path_route(p);
    list_each (tether, t, &p->tethers)
        tether_steer(t, &way);
}

static void announce(peer *p)
{
    if (p->voice != NULL)
        conn_send(p->voice, NOTICE_PATH, &p->path, sizeof(p->path), -1);
}

static void abide_by(peer *p, path_choice choice)
{
    if (choice.backup != p->path.backup)
        log_info("using the %s path to process %d on %s%s", choice.backup ? "backup" : "first",
                 p->card.pid, p->card.host, choice.is_forced ? ", since the other failed" : "");
    p->path = choice;
    steer(p);
}

static void decide(peer *p, bool backup, bool is_forced)
{
    abide_by(p, (path_choice){p->path.number + 1, backup, is_forced});
    announce(p);
}

void path_choose(peer *p, bool backup)
{
    decide(p, backup, false);
}

static void divert(void *owner, bool to_backup)
{
    peer *p = owner;
    if (p->path.backup != to_backup)
        decide(p, to_backup, true);
}

/* Of two choices made at once, that of the backup wins. */
static void choice_received(peer *from, const void *body, int fd)
{
    (void)fd;
    const path_choice *far = body;
    if (far->number > from->path.number ||
        (far->number == from->path.number && far->backup && !from->path.backup))
        abide_by(from, (path_choice){far->number, far->backup != 0, far->is_forced != 0});
}

static void check(timer *clock)
{
    peer *p = CONTAINER_OF(clock, peer, path_check);
    if (p->gone_since != 0)
        return;
    timer_set(clock, check_period, check);
    bool chosen_path_failed = false;
    list_each (tether, t, &p->tethers)
        chosen_path_failed |= tether_check_stalled(t) && t->on_backup == p->path.backup;
    if (chosen_path_failed)
        divert(p, !p->path.backup);
    steer(p);
    if (p->holders > 0 && p->voice != NULL && p->voice->tether != NULL &&
        tether_is_delivered(p->voice->tether))
        announce(p);
}

void path_adopt(peer *p, const conn *c)
{
    tether *t = c->tether;
    if (t == NULL)
        return;
    t->owner = p;
    t->diverted = divert;
    list_append(&p->tethers, &t->node);
    if (!timer_is_set(&p->path_check))
        timer_set(&p->path_check, check_period, check);
    if (c->greeting.manner & FELL_BACK)
        divert(p, t->on_backup);
    else if (p->path.number != 0)
        announce(p);
    steer(p);
}

void path_forget(peer *p)
{
    timer_cancel(&p->path_check);
    list_each (tether, t, &p->tethers) {
        list_remove(&t->node);
        t->owner = NULL;
    }
}

bool path_is_settled(const peer *p)
{
    list_each (tether, t, &p->tethers)
        if (t->state != TETHER_ENDED && (tether_is_moving(t) || t->on_backup != p->path.backup))
            return false;
    return true;
}

bool path_is_backup(const peer *p)
{
    list_each (tether, t, &p->tethers)
        if (t->on_backup != p->path.backup)
            return t->on_backup;
    return p->path.backup;
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_PATH, sizeof(path_choice), choice_received);
}
