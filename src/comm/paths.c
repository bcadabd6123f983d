/* Switching ranks between their two network paths by hand. */
#include "base/interrupt.h"
#include "comm/health.h"
#include "transport/path.h"

#include <plait/path.h>

/* A move takes a few round trips, and is too rare to deserve a bell. */
#define LOOK_EVERY (200 * MICROSECOND)

typedef enum wish { NO_WISH, WISHES_FIRST, WISHES_BACKUP } wish;

static plait_status check_rank(const plait_comm *comm, int rank)
{
    if (rank >= 0 && rank < comm->size)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "there is no rank %d; the ranks are 0 to %d", rank, comm->size - 1);
}

/* From what all ranks know, so that all refuse the same requests. */
static bool have_two_paths(const plait_comm *comm, int a, int b)
{
    const member *one = &comm->members[a], *other = &comm->members[b];
    return one->host != other->host && one->peer->card.backup.port != 0 &&
           other->peer->card.backup.port != 0;
}

static plait_status gather_wishes(const plait_comm *comm, const int *ranks, const bool *use_backup,
                                  int count, wish *wishes)
{
    for (int i = 0; i < count; i++) {
        const plait_status status = check_rank(comm, ranks[i]);
        if (status != PLAIT_OK)
            return status;
        for (int j = 0; j < i; j++)
            if (use_backup[j] != use_backup[i] &&
                (ranks[j] == ranks[i] || have_two_paths(comm, ranks[j], ranks[i])))
                return fail(PLAIT_ERR_ARG,
                            "entries %d and %d ask for opposite paths for ranks %d and %d; both "
                            "ends of a link use the same one",
                            j, i, ranks[j], ranks[i]);
        wishes[ranks[i]] = use_backup[i] ? WISHES_BACKUP : WISHES_FIRST;
    }
    return PLAIT_OK;
}

/* For the pair of this rank and `rank`. Needs the control lock. */
static wish wish_for_pair(const plait_comm *comm, const wish *wishes, int rank)
{
    const peer *p = comm->members[rank].peer;
    if (!path_has_backup(p) || p->gone_since != 0)
        return NO_WISH;
    return wishes[rank] != NO_WISH ? wishes[rank] : wishes[comm->rank];
}

/* PLAIT_ERR_TIMEOUT while a connection has yet to move. Needs the control lock. */
static plait_status judge_moves(const plait_comm *comm, const wish *wishes)
{
    plait_status status = PLAIT_OK;
    for (int r = 0; r < comm->size; r++) {
        const peer *p = comm->members[r].peer;
        const wish asked = wish_for_pair(comm, wishes, r);
        if (asked == NO_WISH)
            continue;
        if (!path_is_settled(p))
            return fail(PLAIT_ERR_TIMEOUT, "%s answers on neither path; it is stopped or cut off",
                        label_rank(comm, r).text);
        if (p->path.is_forced && p->path.backup != (asked == WISHES_BACKUP))
            status = fail(PLAIT_ERR_PEER,
                          "%s does not answer on the %s path, so its traffic stays on the other",
                          label_rank(comm, r).text, p->path.backup ? "first" : "backup");
    }
    return status;
}

static plait_status grant_wishes(const plait_comm *comm, const wish *wishes)
{
    const instant start = clock_now();
    control_lock();
    for (int r = 0; r < comm->size; r++) {
        const wish asked = wish_for_pair(comm, wishes, r);
        if (asked != NO_WISH)
            path_choose(comm->members[r].peer, asked == WISHES_BACKUP);
    }
    plait_status status;
    while ((status = judge_moves(comm, wishes)) == PLAIT_ERR_TIMEOUT && !comm->failed &&
           clock_now() - start < comm->timeout) {
        control_unlock();
        if (nap_unless_interrupted(LOOK_EVERY) != PLAIT_OK)
            return PLAIT_ERR_ABORTED;
        control_lock();
    }
    control_unlock();
    return status == PLAIT_ERR_TIMEOUT && comm->failed ? health_error(comm) : status;
}

static plait_status switch_paths(const plait_comm *comm, const int *ranks, const bool *use_backup,
                                 int count)
{
    if (count < 0)
        return fail(PLAIT_ERR_ARG, "`count` is %d; it cannot be negative", count);
    if (count > 0 && (ranks == NULL || use_backup == NULL))
        return fail_null(ranks == NULL ? "ranks" : "use_backup");
    wish *wishes = allocate(comm->size * sizeof(wish));
    if (wishes == NULL)
        return PLAIT_ERR_NOMEM;
    plait_status status = gather_wishes(comm, ranks, use_backup, count, wishes);
    if (status == PLAIT_OK)
        status = grant_wishes(comm, wishes);
    free(wishes);
    return status;
}

plait_status plait_comm_use_backup(plait_comm *comm, const int *ranks, const bool *use_backup,
                                   int count)
{
    plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK)
        status = switch_paths(comm, ranks, use_backup, count);
    return api_result(__func__, status);
}

plait_status plait_comm_path(const plait_comm *comm, int rank, plait_path *out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK && (status = check_rank(comm, rank)) == PLAIT_OK) {
        control_lock();
        const peer *p = comm->members[rank].peer; /* a shrink may replace it */
        *out = !path_has_backup(p) ? PLAIT_PATH_ONLY
               : path_is_backup(p) ? PLAIT_PATH_BACKUP
                                   : PLAIT_PATH_FIRST;
        control_unlock();
    }
    return api_result(__func__, status);
}
