/* The public calls that create communicators. */
#include "base/options.h"
#include "collective/members/admit.h"
#include "collective/members/forming.h"
#include "comm/launcher.h"

#include <plait/group.h>

static void destroy_quietly(plait_comm **comm)
{
    if (*comm != NULL)
        comm_release_quietly(*comm, HANDLE_USE);
    *comm = NULL;
}

/* Forms `*comm`; if that is known to have failed, frees it. */
static plait_status form(const char *entry, plait_comm **comm, const meeting_id *id,
                         plait_comm *parent)
{
    const plait_status status = forming_run(entry, *comm, id, parent);
    if (status != PLAIT_OK)
        destroy_quietly(comm);
    return status;
}

plait_status forming_join(const char *entry, const meeting_id *id, int rank, int size,
                          const plait_comm_options *options, plait_comm **out)
{
    const plait_status status = forming_create(rank, size, &id->credential, options, NULL, out);
    if (status == PLAIT_OK)
        return form(entry, out, id, NULL);
    meeting_withdraw(id, rank);
    return api_result(entry, status);
}

plait_status forming_check_place(int rank, int size)
{
    if (size < 1 || size > PLAIT_MAX_RANKS)
        return fail(PLAIT_ERR_ARG, "the size is %d; a group has 1 to %d ranks", size,
                    PLAIT_MAX_RANKS);
    if (rank < 0 || rank >= size)
        return fail(PLAIT_ERR_ARG, "the rank is %d; give one from 0 to %d", rank, size - 1);
    return PLAIT_OK;
}

plait_status forming_check_output(const plait_comm_options *options, plait_comm **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    return comm_check_options(options);
}

plait_status plait_comm_init_rank(const plait_unique_id *id, int rank, int size,
                                  const plait_comm_options *options, plait_comm **out)
{
    meeting_id opened;
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = forming_check_place(rank, size);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = id_open(id, &opened);
    return status == PLAIT_OK ? forming_join(__func__, &opened, rank, size, options, out)
                              : api_result(__func__, status);
}

plait_status plait_comm_init_env(const plait_comm_options *options, plait_comm **out)
{
    meeting_id id;
    int rank = 0, size = 0;
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = launcher_read_place(&rank, &size);
    /* Only the first call: later ones are those that every rank makes. */
    static atomic_bool has_rejoined;
    if (status == PLAIT_OK && size > 1 && option_number(OPTION_RESTARTS) > 0 && !has_rejoined) {
        status = join_as_newcomer(__func__, NULL, rank, size, options, out);
        has_rejoined = status == PLAIT_OK;
        return status;
    }
    if (status == PLAIT_OK)
        status = launcher_read_id(size, &id);
    return status == PLAIT_OK ? forming_join(__func__, &id, rank, size, options, out)
                              : api_result(__func__, status);
}

plait_status plait_comm_init_all(int size, const plait_comm_options *options, plait_comm **out)
{
    meeting_id id;
    plait_status status = forming_check_place(0, size);
    for (int r = 0; r < size && status == PLAIT_OK; r++)
        status = forming_check_output(options, out == NULL ? NULL : &out[r]);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = id_create(&id);
    if (status != PLAIT_OK)
        return api_result(__func__, status);

    failure first = {0};
    plait_group_begin();
    for (int r = 0; r < size && first.status == PLAIT_OK; r++)
        failure_keep(&first, forming_join(__func__, &id, r, size, options, &out[r]));
    for (int r = 0; r < size && first.status != PLAIT_OK; r++)
        plait_comm_abort(out[r]); /* or they would wait for those that are missing */
    failure_keep(&first, plait_group_end(NULL));
    for (int r = 0; r < size && first.status != PLAIT_OK; r++)
        destroy_quietly(&out[r]);
    return failure_raise(&first);
}

plait_status plait_comm_split(plait_comm *parent, int color, int key,
                              const plait_comm_options *options, plait_comm **out)
{
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = comm_check_ready(parent);
    if (status == PLAIT_OK && color < 0 && color != PLAIT_NO_COLOR)
        status = fail(PLAIT_ERR_ARG, "the color is %d; give 0 or more, or PLAIT_NO_COLOR", color);
    if (status != PLAIT_OK)
        return api_result(__func__, status);

    forming f = {.operation = {.type = &forming_type, .entry = __func__, .comm = parent},
                 .phase = CHOOSING,
                 .contribution = {color, key},
                 .split_out = out,
                 .options = options_keep(options)};
    return operation_submit(&f.operation);
}

plait_status forming_check_ranks(const plait_comm *comm, const char *name, const int *ranks,
                                 int count, int *own)
{
    if (ranks == NULL)
        return fail_null(name);
    if (count < 1 || count > comm->size)
        return fail(PLAIT_ERR_ARG, "the count is %d; list 1 to %d ranks", count, comm->size);
    uint64_t listed[PLAIT_MAX_RANKS / 64] = {0};
    *own = -1;
    for (int i = 0; i < count; i++) {
        const int r = ranks[i];
        if (r < 0 || r >= comm->size)
            return fail(PLAIT_ERR_ARG, "%s[%d] is %d; list ranks from 0 to %d", name, i, r,
                        comm->size - 1);
        if (listed[r / 64] >> r % 64 & 1)
            return fail(PLAIT_ERR_ARG, "rank %d is in the list twice; list each once", r);
        listed[r / 64] |= UINT64_C(1) << r % 64;
        if (r == comm->rank)
            *own = i;
    }
    return PLAIT_OK;
}

plait_status plait_comm_subset(plait_comm *parent, const int *ranks, int count,
                               const plait_comm_options *options, plait_comm **out)
{
    int own = 0;
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = comm_check_ready(parent);
    if (status == PLAIT_OK)
        status = forming_check_ranks(parent, "ranks", ranks, count, &own);
    if (status == PLAIT_OK && own < 0)
        status = fail(PLAIT_ERR_ARG,
                      "the list lacks the caller, rank %d; only its members make this call",
                      parent->rank);
    if (status == PLAIT_OK)
        status = forming_create_listed(parent, ranks, count, own, options, out);
    return status == PLAIT_OK ? form(__func__, out, NULL, parent) : api_result(__func__, status);
}
