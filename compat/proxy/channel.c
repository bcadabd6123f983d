/* One call of the servers, made to succeed whichever of them die.
 *
 * Each rank hands the call to its server, waits for an answer or a death, and votes. Nobody moves
 * on before all have the result in their own memory, so all can always start again together, and a
 * rank that has moved on is never needed. */
#include "proxy/channel.h"

#include <inttypes.h>
#include <stdio.h>

/* A sleeper has to look for its server's death, and for trouble among the members. */
enum { FIRST_NAP_MS = 1, LONGEST_NAP_MS = 20 };

/* NCCL lacks this type, so no call of a rank without a proxy can be taken for the clients' talk. */
#define WORD PLAIT_U16
enum { WORD_BYTES = 2 };

static bool is_pair(const channel *ch)
{
    return ch->from != EVERYONE;
}

static int partner_of(const channel *ch)
{
    return ch->rank == 0 ? ch->to : ch->from;
}

/* ---- Among the clients ---- */

/* Only one thread at a time may start operations, but a channel must never wait for another. */
static void begin_exchange(channel *ch)
{
    if (!ch->is_alone)
        pthread_mutex_lock(&ch->proxy->lock);
    plait_group_begin();
}

static plait_status end_exchange(channel *ch, plait_status started)
{
    plait_request *request = NULL;
    plait_status status = plait_group_end(ch->is_alone ? NULL : &request);
    if (!ch->is_alone)
        pthread_mutex_unlock(&ch->proxy->lock);
    if (request != NULL)
        status = plait_request_wait(request);
    plait_request_free(request);
    return started != PLAIT_OK ? started : status;
}

/* The tag keeps apart the two channels between two ranks. */
static plait_status tell_partner(const channel *ch, const void *words, size_t bytes)
{
    return plait_send(ch->proxy->members, words, bytes / WORD_BYTES, WORD, partner_of(ch), ch->from,
                      NULL);
}

static plait_status hear_partner(const channel *ch, void *words, size_t bytes)
{
    return plait_recv(ch->proxy->members, words, bytes / WORD_BYTES, WORD, partner_of(ch), ch->from,
                      NULL, NULL);
}

/* From the channel's rank 0, whose client hosts the meeting. */
static plait_status share_new_id(channel *ch, plait_unique_id *id)
{
    plait_status status = ch->rank == 0 ? plait_unique_id_create(id) : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    begin_exchange(ch);
    if (is_pair(ch))
        status =
            ch->rank == 0 ? tell_partner(ch, id, sizeof(*id)) : hear_partner(ch, id, sizeof(*id));
    else
        status =
            plait_broadcast(ch->proxy->members, id, id, sizeof(*id) / WORD_BYTES, WORD, 0, NULL);
    if ((status = end_exchange(ch, status)) == PLAIT_ERR_MISMATCH)
        return fail(status, "a rank is not using the proxy; set PLAIT_PROXY alike on all (%s)",
                    error_take());
    return status;
}

static plait_status vote(channel *ch, ballot *b)
{
    begin_exchange(ch);
    if (!is_pair(ch))
        return end_exchange(ch, plait_all_reduce(ch->proxy->members, b, b, sizeof(*b) / 8,
                                                 PLAIT_U64, PLAIT_MAX, NULL));
    ballot theirs = {0};
    plait_status status = tell_partner(ch, b, sizeof(*b));
    if (status == PLAIT_OK)
        status = hear_partner(ch, &theirs, sizeof(theirs));
    status = end_exchange(ch, status);
    *b = (ballot){b->is_spoilt | theirs.is_spoilt, max_size(b->cut, theirs.cut),
                  max_size(b->most, theirs.most), max_size(b->not_least, theirs.not_least)};
    return status;
}

/* ---- With the server ---- */

typedef enum answer { ANSWERED, DIED } answer;

/* If `members` fail meanwhile, it kills the server: nothing else is sure to get the buffers back at
 * once, and the process's other channels lose only a moment by it. */
static plait_status ask(channel *ch, plait_comm *members, answer *out)
{
    *out = DIED;
    if (!server_is_alive(ch->life))
        return PLAIT_OK;
    mailbox_pass(ch->box, SERVER);
    bool has_come = mailbox_glance(ch->box, CLIENT);
    for (int naps = 0; !has_come; naps++) {
        if (!server_is_alive(ch->life))
            return PLAIT_OK;
        const int nap_ms = (int)min_size(FIRST_NAP_MS + naps / 8, LONGEST_NAP_MS);
        has_come = mailbox_sleep(ch->box, CLIENT, nap_ms);
        const plait_status status =
            has_come || members == NULL ? PLAIT_OK : plait_comm_async_error(members);
        if (status != PLAIT_OK) {
            server_kill(ch->life);
            return status;
        }
    }
    *out = ANSWERED;
    return PLAIT_OK;
}

/* Whether new servers might do better. A meeting that a server's death has upset shows a rank
 * twice, or an id that is used up. */
static bool is_worth_retrying(plait_status status, bool was_forming)
{
    return status == PLAIT_ERR_PEER || status == PLAIT_ERR_DEVICE ||
           (was_forming && (status == PLAIT_ERR_MISMATCH || status == PLAIT_ERR_USAGE ||
                            status == PLAIT_ERR_AUTH));
}

typedef struct attempts {
    long restarts;
    failure setback; /* this rank's latest */
} attempts;

/* Runs the order in the mailbox. What a retry may cure spoils the ballot, and is no error. */
static plait_status attempt(channel *ch, attempts *tries, ballot *b, answer *how)
{
    plait_status status = ask(ch, ch->proxy->members, how);
    if (status != PLAIT_OK)
        return status;
    status = *how == DIED ? fail(PLAIT_ERR_PEER, "this rank's server %s", server_obituary().text)
                          : failure_raise(&ch->box->reply);
    b->is_spoilt = status != PLAIT_OK;
    if (!is_worth_retrying(status, ch->box->order.kind == FORM))
        return status;
    tries->setback.status = PLAIT_OK;
    failure_keep(&tries->setback, status);
    if (status == PLAIT_ERR_DEVICE) /* its context may be ruined */
        server_kill(ch->life);
    return PLAIT_OK;
}

static plait_status count_restart(attempts *tries)
{
    const long limit = setting("PLAIT_PROXY_MAX_RESTARTS", 16);
    if (tries->restarts++ < limit)
        return PLAIT_OK;
    return fail(PLAIT_ERR_SYSTEM,
                "the proxy servers still fail after %ld restarts, which is "
                "PLAIT_PROXY_MAX_RESTARTS; the last time, %s",
                limit,
                tries->setback.status != PLAIT_OK ? tries->setback.text : "it was another rank's");
}

/* The others' servers wait at the meeting, so if ours dies, another must go there in its place. */
static plait_status attend_meeting(channel *ch, const plait_unique_id *id, attempts *tries,
                                   ballot *b)
{
    const proxy *p = ch->proxy;
    for (;;) {
        if (!server_is_alive(ch->life)) {
            const plait_status status = server_summon(&ch->life);
            if (status != PLAIT_OK)
                return status;
            server_open_mailbox(ch->life, ch->box);
        }
        order *o = &ch->box->order;
        *o = (order){FORM, .id = *id, .rank = ch->rank, .size = ch->size,
                     .accelerator = p->site.accelerator != NULL ? p->site.index : -1};
        if (is_pair(ch))
            snprintf(o->name, sizeof(o->name), "messages from rank %d to rank %d", ch->from,
                     ch->to);
        else
            snprintf(o->name, sizeof(o->name), "%s", plait_comm_name(p->members));

        answer how;
        plait_status status = attempt(ch, tries, b, &how);
        if (status != PLAIT_OK || how == ANSWERED || (status = count_restart(tries)) != PLAIT_OK)
            return status;
    }
}

static plait_status form(channel *ch, attempts *tries)
{
    plait_unique_id id;
    ballot b = {0};
    plait_status status = share_new_id(ch, &id);
    if (status == PLAIT_OK)
        status = attend_meeting(ch, &id, tries, &b);
    if (status == PLAIT_OK)
        status = vote(ch, &b);
    ch->is_formed = status == PLAIT_OK && !b.is_spoilt;
    return status;
}

static void place_loan(const channel *ch, loan *place, const loan *lent)
{
    if (lent->kind == HOST_LOAN)
        server_share_file(ch->life, lent->file);
    *place = *lent;
}

static plait_status run(channel *ch, const call *c, const loan *send, const loan *recv,
                        attempts *tries, ballot *b)
{
    order *o = &ch->box->order;
    o->kind = RUN;
    o->call = *c;
    place_loan(ch, &o->send, send);
    place_loan(ch, &o->recv, recv);
    answer how;
    plait_status status = attempt(ch, tries, b, &how);
    if (status == PLAIT_OK && (status = vote(ch, b)) == PLAIT_OK && b->most != ~b->not_least)
        return fail(PLAIT_ERR_MISMATCH,
                    "ranks gave counts from %" PRIu64 " to %" PRIu64 "; give all the same",
                    ~b->not_least, b->most);
    ch->is_formed = status == PLAIT_OK && !b->is_spoilt;
    return status;
}

plait_status channel_settle(channel *ch, const call *c, const loan *send, const loan *recv,
                            ballot *agreed)
{
    attempts tries;
    tries.restarts = 0, tries.setback.status = PLAIT_OK;
    for (;;) {
        plait_status status = ch->is_formed ? PLAIT_OK : form(ch, &tries);
        if (status == PLAIT_OK && ch->is_formed)
            status = run(ch, c, send, recv, &tries, agreed);
        if (status != PLAIT_OK || ch->is_formed || (status = count_restart(&tries)) != PLAIT_OK)
            return status;
    }
}

void channel_close(channel *ch)
{
    if (!server_is_alive(ch->life)) /* as in a forked child, which shares its parent's mailbox */
        return;
    answer how;
    ch->box->order.kind = CLOSE;
    ask(ch, NULL, &how);
}
