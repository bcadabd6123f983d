/* A newcomer's side of a join. */
#include "collective/members/admit.h"

#include "base/interrupt.h"
#include "base/options.h"
#include "collective/members/forming.h"
#include "comm/invitation.h"

#include <errno.h>

#define FIRST_NAP (100 * MICROSECOND)
#define LONGEST_NAP (10 * MILLISECOND)

/* Waits for one that differs from the last that was tried. */
static plait_status await_invitation(plait_join *j)
{
    const char *path = option_text(OPTION_JOIN_FILE);
    for (instant pause = FIRST_NAP; clock_now() < j->deadline;
         pause += pause < LONGEST_NAP ? pause / 8 : 0) {
        plait_unique_id id;
        bool found = false;
        const plait_status status = invitation_read(path, &id, &found);
        if (status != PLAIT_OK)
            return status;
        if (found && memcmp(&id, &j->wish.invitation, sizeof(id)) != 0) {
            j->wish.invitation = id;
            return PLAIT_OK;
        }
        if (nap_unless_interrupted(pause) != PLAIT_OK)
            return PLAIT_ERR_ABORTED;
    }
    return fail(PLAIT_ERR_TIMEOUT,
                "no usable invitation appeared in %s in time; check that the members call "
                "plait_comm_replace or plait_comm_grow with that PLAIT_JOIN_FILE%s%s",
                path, j->forming.status != PLAIT_OK ? ". The last attempt failed at " : "",
                j->forming.status != PLAIT_OK ? j->forming.text : "");
}

static plait_status register_once(plait_join *j)
{
    errand *wish = &j->wish;
    meeting_id id;
    plait_status status = wish->has_invitation ? PLAIT_OK : await_invitation(j);
    if (status == PLAIT_OK)
        status = id_open(&wish->invitation, &id);
    if (status == PLAIT_OK)
        status = forming_create(wish->rank, wish->size, &id.credential, options_of(&wish->options),
                                NULL, &j->fresh);
    if (status != PLAIT_OK)
        return status;
    j->fresh->awaits_commit = true;
    return forming_run("meeting the members", j->fresh, &id, NULL);
}

/* Keeps the outcome of an attempt. An invitation in the file may be stale, or its attempt spoilt by
 * another rank's death; but a newcomer that does not fit would only spoil the next one too. */
static bool should_retry(plait_join *j, plait_status status)
{
    j->forming.status = PLAIT_OK;
    failure_keep(&j->forming, status);
    const bool was_invited = j->fresh != NULL;
    if (status != PLAIT_OK) {
        plait_comm_destroy(j->fresh);
        j->fresh = NULL;
    }
    return was_invited && !j->wish.has_invitation &&
           (status == PLAIT_ERR_PEER || status == PLAIT_ERR_USAGE || status == PLAIT_ERR_TIMEOUT);
}

static void register_newcomer(plait_join *j)
{
    while (should_retry(j, register_once(j)))
        continue;
}

static bool is_interrupted(void *join)
{
    return ((plait_join *)join)->is_interrupted;
}

static void *run_registrar(void *join)
{
    plait_set_interrupt_check(is_interrupted, join);
    register_newcomer(join);
    return NULL;
}

static void await_registrar(plait_join *j)
{
    for (;;) {
        const struct timespec until = clock_timespec(clock_now() + INTERRUPT_CHECK_EVERY);
        if (pthread_clockjoin_np(j->registrar, NULL, CLOCK_MONOTONIC, &until) != ETIMEDOUT)
            return;
        j->is_interrupted = j->is_interrupted || interrupt_requested();
    }
}

static plait_status confirm(plait_comm *fresh)
{
    const plait_status status = forming_confirm("waiting for all to commit", fresh, NULL, false);
    return status == PLAIT_OK ? forming_confirm("waiting for the members' vote", fresh, NULL, true)
                              : status;
}

plait_status commit_as_newcomer(plait_join *j)
{
    if (j->has_registrar)
        await_registrar(j);
    else
        register_newcomer(j);
    if (j->is_interrupted)
        return fail_interrupted();
    while (j->forming.status == PLAIT_OK && should_retry(j, confirm(j->fresh)))
        register_newcomer(j);
    return failure_raise(&j->forming);
}

static plait_status prepare_newcomer(const plait_unique_id *invitation, int rank, int size,
                                     const plait_comm_options *options, plait_join **out)
{
    meeting_id id;
    plait_status status = comm_check_options(options);
    if (status == PLAIT_OK)
        status = forming_check_place(rank, size);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK && invitation != NULL)
        status = id_open(invitation, &id);
    else if (status == PLAIT_OK && *option_text(OPTION_JOIN_FILE) == '\0')
        status =
            fail(PLAIT_ERR_ARG, "`invitation` is NULL and PLAIT_JOIN_FILE is not set; pass the "
                                "id that a member made, or set it");
    if (status != PLAIT_OK)
        return status;

    plait_join *j = *out = allocate(sizeof(*j));
    if (j == NULL)
        return PLAIT_ERR_NOMEM;
    j->generation = process_generation;
    j->wish = (errand){.options = options_keep(options),
                       .rank = rank,
                       .size = size,
                       .has_invitation = invitation != NULL};
    if (j->wish.options.options.device == NULL) /* another thread may be making the attempts */
        j->wish.options.options.device = accelerator_selected();
    if (invitation != NULL)
        j->wish.invitation = *invitation;
    j->deadline = clock_now() + comm_timeout(options, NULL);
    return PLAIT_OK;
}

plait_status join_as_newcomer(const char *entry, const plait_unique_id *invitation, int rank,
                              int size, const plait_comm_options *options, plait_comm **out)
{
    plait_join *j = NULL;
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = prepare_newcomer(invitation, rank, size, options, &j);
    return status == PLAIT_OK ? errand_submit(&(errand){entry, join_commit, .join = j, .out = out})
                              : api_result(entry, status);
}

plait_status plait_comm_join(const plait_unique_id *invitation, int rank, int size,
                             const plait_comm_options *options, plait_comm **out)
{
    return join_as_newcomer(__func__, invitation, rank, size, options, out);
}

plait_status plait_join_register(const plait_unique_id *invitation, int rank, int size,
                                 const plait_comm_options *options, plait_join **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    plait_join *j = *out = NULL;
    plait_status status = prepare_newcomer(invitation, rank, size, options, &j);
    if (status == PLAIT_OK)
        status = thread_start("plait-members", run_registrar, j, &j->registrar);
    if (status == PLAIT_OK) {
        j->has_registrar = true;
        *out = j;
    } else {
        free(j);
    }
    return api_result(__func__, status);
}
