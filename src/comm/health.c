#include "comm/health.h"

#include "base/log.h"
#include "base/text.h"
#include "comm/ballot.h"
#include "comm/neighbours.h"
#include "comm/recorder/recorder.h"
#include "transport/link.h"
#include "transport/shortage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* News and data travel apart, so each gets this long to catch up with the other. */
#define GRACE (200 * MILLISECOND)

enum { MOST_CULPRITS_TOLD = 16 };

typedef struct failure_notice {
    uint64_t comm;
    uint64_t call; /* the first that the failed rank did not finish */
    uint32_t status;
    char text[ERROR_TEXT_BYTES - 8 - 4 * MOST_CULPRITS_TOLD];
    uint32_t culprit_count, culprits[MOST_CULPRITS_TOLD];
} failure_notice;

_Static_assert(sizeof(failure_notice) <= BULLETIN_BYTES, "it may go on the board");

rank_label label_rank(const plait_comm *comm, int rank)
{
    const card *who = rank == comm->rank ? &self.card : &comm->members[rank].peer->card;
    rank_label label;
    snprintf(label.text, sizeof(label.text), "rank %d (pid %d on %s", rank, who->pid, who->host);
    const int in_job = comm->record != NULL ? comm->record->members[rank].job_rank : rank;
    text_append(label.text, sizeof(label.text), in_job != rank ? ", the job's rank %d)" : ")",
                in_job);
    return label;
}

static plait_status fail_dropped(const plait_comm *comm)
{
    return fail(PLAIT_ERR_DROPPED,
                "rank %d has been dropped: the others found it out of touch or left it out, and "
                "have gone on without it; destroy the communicator, and come back with "
                "plait_comm_join",
                comm->rank);
}

plait_status health_error(const plait_comm *comm)
{
    if (comm->dropped)
        return fail_dropped(comm);
    return comm->failed ? failure_raise(&comm->error) : PLAIT_OK;
}

/* Needs the control lock. False if an earlier error has stuck. */
static bool stick(plait_comm *comm, plait_status status, uint64_t call)
{
    if (comm->failed)
        return false;
    failure_keep(&comm->error, shortage_explain(status));
    comm->failed_call = call;
    comm->failed_at = clock_now();
    /* In this order: trouble without a failure sends callers to look at the members, which a
     * communicator that is still forming may not have. */
    comm->failed = true;
    comm->troubled = true;
    log_info("rank %d of \"%s\" failed: %s", comm->rank, comm->name, comm->error.text);
    recorder_comm_failed(comm);
    bell_ring(self.bell);
    return true;
}

/* Every rank passes the news on, so it reaches those with no connection to where it began, and
 * always arrives before the farewell of a rank that leaves because of it. */
static void spread(const plait_comm *comm, const failure_notice *notice)
{
    if (bulletin_post(comm, BULLETIN_FAILURE, notice, sizeof(*notice)))
        comm_tell_connected(comm, NOTICE_FAILED, notice, sizeof(*notice));
}

static void apply_failure(plait_comm *comm, const failure_notice *notice)
{
    if (comm->id != notice->comm || comm->has_left)
        return;
    for (size_t i = 0; i < min_size(notice->culprit_count, MOST_CULPRITS_TOLD); i++)
        if (notice->culprits[i] < (uint32_t)comm->size)
            health_note_culprit(comm, notice->culprits[i]);
    error_set("%.*s", (int)sizeof(notice->text), notice->text);
    if (stick(comm, notice->status, notice->call))
        spread(comm, notice);
}

void health_read_bulletin(plait_comm *comm)
{
    const bulletin *posted = bulletin_read(comm, BULLETIN_FAILURE);
    if (posted != NULL && !comm->failed)
        apply_failure(comm, (const failure_notice *)posted->body);
}

/* For a rank of this process that has yet to take its seat. */
static struct {
    failure_notice notices[16];
    size_t count;
} recent;

static void failure_received(peer *from, const void *body, int fd)
{
    (void)from, (void)fd;
    const failure_notice notice = *(const failure_notice *)body;
    if (recent.notices[(recent.count - 1) % COUNT_OF(recent.notices)].comm != notice.comm)
        recent.notices[recent.count++ % COUNT_OF(recent.notices)] = notice;
    list_each (plait_comm, comm, &seated_comms)
        apply_failure(comm, &notice);
}

void health_catch_up(plait_comm *comm)
{
    for (size_t i = 0; i < min_size(recent.count, COUNT_OF(recent.notices)); i++)
        apply_failure(comm, &recent.notices[i]);
    farewells_catch_up(comm);
}

/* All of it needs the lock: the control thread may be giving the communicator its id and seats. */
static plait_status fail_locked(plait_comm *comm, plait_status status)
{
    failure_notice notice = {.comm = comm->id, .call = comm->calls_done, .status = status};
    if (status == PLAIT_ERR_PEER || status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_MISMATCH ||
        status == PLAIT_ERR_REVOKED) {
        snprintf(notice.text, sizeof(notice.text), "%.950s", plait_last_error());
    } else {
        notice.status = PLAIT_ERR_PEER;
        snprintf(notice.text, sizeof(notice.text), "%s failed: %.800s",
                 label_rank(comm, comm->rank).text, plait_last_error());
        health_note_culprit(comm, comm->rank);
    }
    for (int r = 0; r < comm->size && notice.culprit_count < MOST_CULPRITS_TOLD; r++)
        if (comm->members[r].is_blamed)
            notice.culprits[notice.culprit_count++] = r;
    if (stick(comm, status, 0))
        spread(comm, &notice);
    comm->failed_call = 0; /* whoever fails here has no more use for grace */
    return health_error(comm);
}

plait_status health_fail(plait_comm *comm, plait_status status)
{
    control_lock();
    status = fail_locked(comm, status);
    control_unlock();
    return status;
}

void health_drop(plait_comm *comm)
{
    stick(comm, fail_dropped(comm), 0);
    comm->failed_call = 0;
    comm->dropped = comm->moved_on = true;
    bell_ring(self.bell);
}

/* Across hosts, and among many ranks of one, most members have no connection to one that is lost,
 * so they are told. That is no proof of a death, which only travels inside a ballot, together with
 * the dead rank's votes. */
static void member_changed(peer *p)
{
    /* One that never reached it cannot know whether it said farewell to the others. */
    const bool is_lost = p->gone_since != 0 && (p->introduced || p->gone_by_report);
    const bool is_out_of_touch =
        !p->is_local && (p->silent_since != 0 ||
                         (p->gone_since != 0 && p->parting == PARTED_BLIND && !p->gone_by_report));
    list_each (plait_comm, comm, &seated_comms) {
        bool is_member = false, is_news = false, fell_silent = false;
        for (member *m = comm->members; m < comm->members + comm->size; m++) {
            if (m->peer != p || m->has_left)
                continue;
            health_read_bulletin(comm);
            comm->troubled = is_member = true;
            comm->doubts_network |= is_out_of_touch;
            is_news |= is_lost && !m->loss_told;
            m->loss_told |= is_lost;
            fell_silent |= p->silent_since != 0 && !m->silence_told;
            m->silence_told = p->silent_since != 0;
        }
        if (is_news && !comm_is_meshed(comm))
            comm_tell_connected(comm, NOTICE_VANISHED, &p->card.id, sizeof(p->card.id));
        if (fell_silent && comm->hosts == 1 && comm_is_large(comm))
            comm_tell_connected(comm, NOTICE_SILENT, &p->card.id, sizeof(p->card.id));
        if (is_member)
            ballots_update(comm);
    }
}

static void vanishing_received(peer *from, const void *body, int fd)
{
    (void)from, (void)fd;
    peer *lost = peer_find(*(const uint64_t *)body);
    if (lost == NULL || lost->introduced || lost->voice != NULL)
        return; /* our own connection will tell, after its last words */
    lost->gone_by_report = true;
    peer_drop(lost, fail(PLAIT_ERR_PEER, lost->is_local ? "died" : DIED_FAR_AWAY));
}

static void silence_received(peer *from, const void *body, int fd)
{
    (void)from, (void)fd;
    peer *quiet = peer_find(*(const uint64_t *)body);
    if (quiet != NULL)
        peer_report_silent(quiet);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_FAILED, sizeof(failure_notice), failure_received);
    peer_handle(NOTICE_VANISHED, sizeof(uint64_t), vanishing_received);
    peer_handle(NOTICE_SILENT, sizeof(uint64_t), silence_received);
    peer_handle_change(member_changed);
}

/* ---- Can an operation still finish? ---- */

/* In this order: a farewell is handled before the end of its connection. */
static bool has_vanished(const member *m)
{
    return m->peer->gone_since != 0 && !m->has_left;
}

/* After a partition has healed, TCP may take a while to try an old connection again. */
static bool is_silent(const plait_comm *comm, int rank)
{
    const member *m = &comm->members[rank];
    return m->peer->silent_since > comm->met_at && m->peer->gone_since == 0 && !m->has_left;
}

/* Only a board can show it. */
static bool has_finished(const plait_comm *comm, int rank, uint64_t call)
{
    return comm->board.head != NULL && comm->board.head->seats[rank].calls_done > call;
}

/* The first member to vanish without finishing `call`, or -1. Later ones may be its victims. */
static int first_to_vanish(const plait_comm *comm, uint64_t call)
{
    int first = -1;
    for (int r = 0; r < comm->size; r++) {
        const member *m = &comm->members[r];
        if (has_vanished(m) && !has_finished(comm, r, call) &&
            (first < 0 || m->peer->gone_since < comm->members[first].peer->gone_since))
            first = r;
    }
    return first;
}

/* A member that has gone quiet without finishing `call`, or -1. */
static int first_silent(const plait_comm *comm, uint64_t call)
{
    for (int r = 0; r < comm->size; r++)
        if (is_silent(comm, r) && !has_finished(comm, r, call))
            return r;
    return -1;
}

static plait_status blame(const plait_comm *comm, int rank)
{
    const member *m = &comm->members[rank];
    const rank_label who = label_rank(comm, rank);
    health_note_culprit(comm, rank);
    if (!m->has_left && m->peer->gone_since == 0 && peer_is_unreached(m->peer))
        return fail(PLAIT_ERR_PEER,
                    "%s answers neither calls nor heartbeats at %s, so it is frozen or cut off; "
                    "check the firewall and PLAIT_IFNAME, or raise PLAIT_SILENCE_MS",
                    who.text, peer_addresses(m->peer).text);
    if (!m->has_left && m->peer->gone_since == 0)
        return fail(
            PLAIT_ERR_PEER,
            "%s has stopped answering heartbeats, so it is frozen or cut off; if it was only "
            "paused, raise PLAIT_SILENCE_MS",
            who.text);
    if (!m->has_left)
        return fail(m->peer->gone_status, "%s %s", who.text, peer_gone_reason(m->peer));
    if (m->calls_done == NOT_A_CALL)
        return fail(PLAIT_ERR_PEER, "%s has left the group, while other ranks still needed it",
                    who.text);
    return fail(PLAIT_ERR_PEER,
                "%s %s after %" PRIu64 " collective calls, while other ranks still needed it",
                who.text, m->aborted ? "aborted" : "left the group",
                m->calls_done - (m->calls_done > 0));
}

static bool grace_is_over(instant since, waiter *w)
{
    wait_at_most(w, since + GRACE);
    return clock_now() >= since + GRACE;
}

plait_status health_check_call(const plait_comm *comm, uint64_t call, waiter *w)
{
    if (comm->failed && (call >= comm->failed_call || grace_is_over(comm->failed_at, w)))
        return health_error(comm);

    /* With no board we cannot see whether a dead rank had done its part. If it had not, the ranks
     * that it was to send to will say so at once. */
    const int dead = first_to_vanish(comm, call);
    if (dead >= 0 &&
        (comm->board.head != NULL || grace_is_over(comm->members[dead].peer->gone_since, w)))
        return blame(comm, dead);

    for (int r = 0; r < comm->size; r++)
        if (comm->members[r].has_left && comm->members[r].calls_done <= call)
            return blame(comm, dead >= 0 ? dead : r);
    const int silent = first_silent(comm, call);
    return silent >= 0 ? blame(comm, silent) : PLAIT_OK;
}

static bool has_said_all(const member *m)
{
    return m->has_left && link_has_read(m->peer->link, m->link_bytes);
}

plait_status health_check_partner(const plait_comm *comm, int rank, bool blocking, const waiter *w)
{
    if (comm->failed)
        return health_error(comm);
    if (rank != PLAIT_ANY_SOURCE) /* a death shows as the end of the link */
        return has_said_all(&comm->members[rank]) || is_silent(comm, rank) ? blame(comm, rank)
                                                                           : PLAIT_OK;
    if (w->phase != WAIT_DOZING)
        return PLAIT_OK;

    /* Nothing has come for a while, and the rank that was to send may be one that is no more. */
    const int dead = first_to_vanish(comm, NOT_A_CALL), silent = first_silent(comm, NOT_A_CALL);
    if (dead >= 0 || silent >= 0)
        return blame(comm, dead >= 0 ? dead : silent);
    int left = 0;
    for (int r = 0; r < comm->size; r++) {
        if (!has_said_all(&comm->members[r]))
            continue;
        if (comm->members[r].aborted || (++left == comm->size - 1 && blocking))
            return blame(comm, r);
    }
    return PLAIT_OK;
}

plait_status health_check_present(const plait_comm *comm, int rank)
{
    const member *m = &comm->members[rank];
    return m->peer->gone_since != 0 || m->has_left ? blame(comm, rank) : PLAIT_OK;
}

plait_status health_explain_loss(const plait_comm *comm, int rank, instant since, waiter *w)
{
    const plait_status status = health_check_present(comm, rank);
    if (status != PLAIT_OK || !grace_is_over(since, w))
        return status;
    health_note_culprit(comm, rank);
    return fail(PLAIT_ERR_PEER, "%s %s", label_rank(comm, rank).text,
                link_end_reason(comm->members[rank].peer->link));
}

/* ---- The user's view ---- */

plait_status plait_comm_abort(plait_comm *comm)
{
    if (comm == NULL)
        return PLAIT_OK;
    const plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    control_lock();
    comm->aborted = true;
    stick(comm, fail(PLAIT_ERR_ABORTED, "the communicator was aborted; destroy it"), 0);
    comm->failed_call = 0;
    health_leave_locked(comm); /* in one hold: the thread that this wakes may destroy it */
    bell_ring(self.bell);
    control_unlock();
    return PLAIT_OK;
}

static plait_status report_locked(plait_comm *comm)
{
    if (comm->failed)
        return health_error(comm);
    if (!comm->troubled || comm->stage == COMM_FORMING)
        return PLAIT_OK;
    int culprit = first_to_vanish(comm, NOT_A_CALL);
    for (int r = 0; r < comm->size && culprit < 0; r++)
        if (comm->members[r].has_left && comm->members[r].aborted)
            culprit = r;
    if (culprit >= 0)
        return blame(comm, culprit);
    /* Silence can end, but an error that has been reported must stay. */
    culprit = first_silent(comm, NOT_A_CALL);
    return culprit >= 0 ? fail_locked(comm, blame(comm, culprit)) : PLAIT_OK;
}

plait_status health_report(plait_comm *comm)
{
    if (!comm->troubled)
        return PLAIT_OK;
    control_lock();
    const plait_status status = report_locked(comm);
    control_unlock();
    return status;
}

void health_revoke(plait_comm *comm)
{
    control_lock();
    plait_status status = report_locked(comm);
    if (status == PLAIT_OK)
        status = fail(PLAIT_ERR_REVOKED, "%s revoked the communicator; shrink it, or destroy it",
                      label_rank(comm, comm->rank).text);
    fail_locked(comm, status);
    control_unlock();
}

int plait_comm_failed_ranks(const plait_comm *comm, int *ranks, int capacity)
{
    if (comm == NULL || comm->generation != process_generation)
        return -1;
    int count = 0;
    control_lock();
    for (int r = 0; r < comm->size; r++) {
        const member *m = &comm->members[r];
        const bool has_failed = m->is_blamed || (m->peer != NULL && has_vanished(m));
        if (has_failed && count++ < capacity && ranks != NULL)
            ranks[count - 1] = r;
    }
    control_unlock();
    return count;
}

plait_status plait_comm_async_error(plait_comm *comm)
{
    plait_status status = comm_check_handle(comm);
    if (status == PLAIT_OK && comm->troubled) {
        comm_hold(comm); /* it may fail a call, whose thread may destroy it */
        status = health_report(comm);
        comm_release_quietly(comm, 1);
    }
    return api_result(__func__, status);
}
