/* Finds peers that are stopped or cut off. We ask a quiet peer for a word rather than expect one,
 * since its patience may differ from ours.
 *
 * Silence is counted in beats of our own timer, not read from the clock. A stretch in which this
 * process did not run, and so could neither ask nor hear, is then one beat however long it was. */
#include "transport/peer_internal.h"

enum { BEATS_BEFORE_ASKING = 2, BEATS_OF_PATIENCE = 8 };

static struct heart {
    timer timer;
    instant period;
} heart;

static bool is_expected_to_answer(const peer *p)
{
    return p->holders > 0 && !list_empty(&p->conns);
}

/* When a network heals, TCP may take seconds longer to revive one direction than the other. A peer
 * whose questions are still stuck must go on hearing us, or it would give up on us anew. */
static void speak_unasked(peer *p)
{
    if (peer_is_ready(p) && !conn_has_backlog(p->voice))
        peer_notify(p, NOTICE_PONG, NULL, 0, -1);
}

/* A meeting outdates a silence, as TCP may be slow to repeat the question. Within a host none is
 * lost, so each further stretch of patience counts anew, even for groups that have met since. */
static void renew_silence(peer *p)
{
    if (++p->quiet_beats % BEATS_OF_PATIENCE != 0 || p->asked_at == 0)
        return;
    p->silent_since = p->asked_at;
    p->asked_at = clock_now();
    peer_changed(p);
}

/* The first beat after a word ends only part of a period, hence the strict comparisons. */
static void count_quiet_beat(peer *p)
{
    if (p->silent_since != 0) {
        (p->is_local ? renew_silence : speak_unasked)(p);
        return;
    }
    if (++p->quiet_beats > BEATS_BEFORE_ASKING && p->asked_at == 0 && peer_is_ready(p)) {
        p->asked_at = clock_now();
        peer_notify(p, NOTICE_PING, NULL, 0, -1);
    }
    if (p->quiet_beats > BEATS_OF_PATIENCE) {
        p->silent_since = p->asked_at != 0 ? p->asked_at : clock_now();
        peer_changed(p);
    }
}

static void beat(timer *t)
{
    (void)t;
    bool any_connected = false;
    /* The change handler may release any peer, so each is held until we have its successor. */
    for (peer *p = (peer *)peers.first, *next; p != NULL; p = next) {
        const bool counts = is_expected_to_answer(p);
        any_connected |= !list_empty(&p->conns);
        p->holders++;
        if (counts)
            count_quiet_beat(p);
        next = (peer *)p->node.next;
        peer_release(p);
    }
    if (any_connected)
        heartbeat_start();
}

void heartbeat_start(void)
{
    if (heart.period != 0 && !timer_is_set(&heart.timer))
        timer_set(&heart.timer, heart.period, beat);
}

void heartbeat_set_patience(instant patience)
{
    if (patience / BEATS_OF_PATIENCE == heart.period)
        return;
    heart.period = patience / BEATS_OF_PATIENCE;
    timer_cancel(&heart.timer);
    if (!list_empty(&peers))
        heartbeat_start();
}

void heartbeat_heard(peer *p)
{
    p->quiet_beats = 0;
    if (p->silent_since == 0)
        return;
    p->silent_since = 0;
    peer_changed(p);
}

void peer_report_silent(peer *p)
{
    if (!p->is_local || p->voice != NULL)
        return;
    p->holders++;
    peer_connect(p);
    if (p->voice != NULL && heart.period != 0) {
        p->silent_since = clock_now();
        peer_changed(p);
    }
    peer_release(p);
}

static void ping_received(peer *from, const void *body, int fd)
{
    (void)body, (void)fd;
    peer_notify(from, NOTICE_PONG, NULL, 0, -1);
}

static void pong_received(peer *from, const void *body, int fd)
{
    (void)body, (void)fd;
    from->asked_at = 0;
}

static void forget_in_child(void)
{
    heart = (struct heart){0};
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_PING, 0, ping_received);
    peer_handle(NOTICE_PONG, 0, pong_received);
    pthread_atfork(NULL, NULL, forget_in_child);
}
