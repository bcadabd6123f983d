/* Who is late? The rank that we wait for may itself be waiting, so at a deadline we ask them all.
 * Control threads answer, whatever their programs are doing. */
#include "comm/health.h"

#include "base/text.h"
#include "comm/neighbours.h"
#include "comm/recorder/ring.h"

#include <inttypes.h>

#define ANSWER_PATIENCE (500 * MILLISECOND)
#define TURN (100 * MILLISECOND)

enum { MOST_RANKS_NAMED = 5 };

/* The question, and with the last three filled in, the answer. */
typedef struct inquiry {
    uint64_t comm;
    uint32_t asker, asked;
    uint64_t whereabouts, calls_entered;
    signature last_call; /* of the kind CALL_KINDS if the recorder lacks it */
} inquiry;

static void question_received(peer *from, const void *body, int fd)
{
    (void)fd;
    inquiry answer = *(const inquiry *)body;
    plait_comm *comm = comm_find(answer.comm, answer.asked);
    if (comm != NULL && answer.asker != answer.asked)
        comm->asked_at = clock_now();
    answer.whereabouts = comm != NULL && !comm->has_left ? PRESENT : UNAWARE;
    answer.calls_entered = comm != NULL ? comm->calls_entered : 0;
    answer.last_call = (signature){.kind = CALL_KINDS};
    if (comm != NULL && answer.calls_entered > 1 && comm->record != NULL)
        ring_find_collective(&comm->record->ring, answer.calls_entered - 1, &answer.last_call);
    peer_notify(from, NOTICE_HERE, &answer, sizeof(answer), -1);
}

static void answer_received(peer *from, const void *body, int fd)
{
    (void)from, (void)fd;
    const inquiry *answer = body;
    plait_comm *comm = comm_find(answer->comm, answer->asker);
    if (comm == NULL || answer->asked >= (uint32_t)comm->size)
        return;
    comm->members[answer->asked].answer = answer->whereabouts;
    comm->members[answer->asked].calls_entered = answer->calls_entered;
    if (comm->record != NULL)
        comm->record->members[answer->asked].last_call = answer->last_call;
    bell_ring(self.bell);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_WHERE, sizeof(inquiry), question_received);
    peer_handle(NOTICE_HERE, sizeof(inquiry), answer_received);
}

static void ask_all(plait_comm *comm, instant now)
{
    comm->inquiry_ends = now + ANSWER_PATIENCE;
    for (int r = 0; r < comm->size; r++) {
        comm->members[r].answer = SILENT;
        peer_notify(comm->members[r].peer, NOTICE_WHERE,
                    &(inquiry){.comm = comm->id, .asker = comm->rank, .asked = r}, sizeof(inquiry),
                    -1);
    }
}

static bool all_have_answered(const plait_comm *comm)
{
    for (int r = 0; r < comm->size; r++)
        if (comm->members[r].answer == SILENT && comm->members[r].peer->gone_since == 0)
            return false;
    return true;
}

static const char is_late[] = "has not made that call";

/* NULL if nothing is wrong with it. */
static const char *finding(const member *m, uint64_t call)
{
    if (m->has_left)
        return NULL;
    if (m->peer->gone_since != 0)
        return peer_gone_reason(m->peer);
    if (m->answer == SILENT)
        return "does not answer, so it is stopped or cut off";
    if (m->answer == UNAWARE && call != 0)
        return "has left the group";
    return call != NOT_A_CALL && m->calls_entered <= call ? is_late : NULL;
}

/* "; its last was call 6, barrier()" */
static call_text last_call_of(const plait_comm *comm, int rank)
{
    call_text out = {""};
    const uint64_t entered = comm->members[rank].calls_entered;
    if (entered == 1)
        return (call_text){", or any other on this communicator"};
    if (entered == 0)
        return out;
    text_append(out.text, sizeof(out.text), "; its last was call %" PRIu64, entered - 1);
    if (comm->record != NULL && comm->record->members[rank].last_call.kind < CALL_KINDS)
        text_append(out.text, sizeof(out.text), ", %s",
                    signature_describe(&comm->record->members[rank].last_call).text);
    return out;
}

static void append_finding(char *text, size_t capacity, const plait_comm *comm, int rank,
                           const char *wrong)
{
    const peer *p = comm->members[rank].peer;
    text_append(text, capacity, "%s %s%s", label_rank(comm, rank).text, wrong,
                wrong == is_late ? last_call_of(comm, rank).text : "");
    if (p->gone_since == 0 && peer_is_unreached(p))
        text_append(text, capacity, " at %s", peer_addresses(p).text);
    text_append(text, capacity, "; ");
}

static plait_status report(const plait_comm *comm, uint64_t call, const char *what)
{
    char findings[700] = "";
    int found = 0;
    for (int r = 0; r < comm->size; r++) {
        const char *wrong = finding(&comm->members[r], call);
        if (wrong != NULL)
            health_note_culprit(comm, r);
        if (wrong != NULL && ++found <= MOST_RANKS_NAMED)
            append_finding(findings, sizeof(findings), comm, r, wrong);
    }
    if (found > MOST_RANKS_NAMED)
        text_append(findings, sizeof(findings), "%d more are late; ", found - MOST_RANKS_NAMED);
    if (found == 0 && call != NOT_A_CALL)
        text_append(findings, sizeof(findings), "every rank has made that call by now; ");
    return fail(PLAIT_ERR_TIMEOUT,
                "%" PRId64 " ms passed waiting for %s: %sif that is only slowness, raise "
                "the timeout (PLAIT_TIMEOUT_MS, unless the program sets its own)",
                comm->timeout / MILLISECOND, what, findings);
}

/* If all of a large group asked at once, every pair would connect. So its ranks take turns, twice
 * as many each time, and those that have been asked wait for the asker's verdict. */
static instant turn_to_ask(const plait_comm *comm, instant deadline)
{
    if (!comm_is_large(comm))
        return deadline;
    instant turn = deadline;
    for (int before_us = comm->rank; before_us > 0; before_us /= 2)
        turn += TURN;
    return comm->asked_at + 2 * ANSWER_PATIENCE > turn ? turn + 2 * ANSWER_PATIENCE : turn;
}

plait_status health_time_out(plait_comm *comm, uint64_t call, const char *what, instant deadline,
                             waiter *w)
{
    plait_status status = PLAIT_OK;
    control_lock();
    /* Operations share an inquiry, but not one that ended before their deadline. */
    const instant turn = turn_to_ask(comm, deadline);
    if (comm->inquiry_ends < deadline && w->now >= turn)
        ask_all(comm, w->now);
    const bool has_asked = comm->inquiry_ends >= deadline;
    if (has_asked && (w->now >= comm->inquiry_ends || all_have_answered(comm)))
        status = report(comm, call, what);
    wait_at_most(w, has_asked ? comm->inquiry_ends : turn);
    control_unlock();
    return status;
}
