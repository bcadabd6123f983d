/* The public calls that create communicators. */
#include "collective/forming.h"
#include "collective/workspace.h"
#include "comm/launcher.h"

#include <plait/group.h>

#include <stdio.h>

static void destroy_quietly(plait_comm **comm)
{
    failure why = {0};
    failure_keep(&why, PLAIT_ERR_USAGE);
    plait_comm_destroy(*comm);
    *comm = NULL;
    failure_raise(&why);
}

/* Forms `*comm`; if that is known to have failed, frees it. */
static plait_status form(const char *entry, plait_comm **comm, const meeting_id *id)
{
    forming f = {.operation = {.type = &forming_type, .entry = entry, .comm = *comm},
                 .phase = id != NULL ? MEETING : OPENING_BOARD};
    if (id != NULL)
        f.id = *id;
    const plait_status status = operation_submit(&f.operation);
    if (status != PLAIT_OK)
        destroy_quietly(comm);
    return status;
}

static plait_status join(const char *entry, const meeting_id *id, int rank, int size,
                         const plait_comm_options *options, plait_comm **out)
{
    const plait_status status = forming_create(rank, size, &id->credential, options, NULL, out);
    return status == PLAIT_OK ? form(entry, out, id) : api_result(entry, status);
}

static plait_status check_size(int size)
{
    if (size >= 1 && size <= PLAIT_MAX_RANKS)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "the size is %d; a group has 1 to %d ranks", size, PLAIT_MAX_RANKS);
}

static plait_status check_common(const plait_comm_options *options, plait_comm **out)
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
    plait_status status = check_common(options, out);
    if (status == PLAIT_OK)
        status = check_size(size);
    if (status == PLAIT_OK && (rank < 0 || rank >= size))
        status = fail(PLAIT_ERR_ARG, "the rank is %d; give one from 0 to %d", rank, size - 1);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = id_open(id, &opened);
    return status == PLAIT_OK ? join(__func__, &opened, rank, size, options, out)
                              : api_result(__func__, status);
}

plait_status plait_comm_init_env(const plait_comm_options *options, plait_comm **out)
{
    meeting_id id;
    int rank = 0, size = 0;
    plait_status status = check_common(options, out);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = launcher_read(&id, &rank, &size);
    return status == PLAIT_OK ? join(__func__, &id, rank, size, options, out)
                              : api_result(__func__, status);
}

plait_status plait_comm_init_all(int size, const plait_comm_options *options, plait_comm **out)
{
    meeting_id id;
    plait_status status = check_size(size);
    for (int r = 0; r < size && status == PLAIT_OK; r++)
        status = check_common(options, out == NULL ? NULL : &out[r]);
    if (status == PLAIT_OK)
        status = comm_prepare_process();
    if (status == PLAIT_OK)
        status = id_create(&id);
    if (status != PLAIT_OK)
        return api_result(__func__, status);

    failure first = {0};
    plait_group_begin();
    for (int r = 0; r < size && first.status == PLAIT_OK; r++)
        failure_keep(&first, join(__func__, &id, r, size, options, &out[r]));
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
    plait_status status = check_common(options, out);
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
                 .options = options != NULL ? *options : (plait_comm_options){0}};
    f.options.size = sizeof(f.options);
    snprintf(f.name, sizeof(f.name), "%s", f.options.name != NULL ? f.options.name : "");
    return operation_submit(&f.operation);
}

/* Also finds the caller's place in the list. */
static plait_status check_subset(const plait_comm *parent, const int *ranks, int count, int *own)
{
    if (ranks == NULL)
        return fail_null("ranks");
    if (count < 1 || count > parent->size)
        return fail(PLAIT_ERR_ARG, "the count is %d; list 1 to %d ranks", count, parent->size);
    uint64_t listed[PLAIT_MAX_RANKS / 64] = {0};
    *own = -1;
    for (int i = 0; i < count; i++) {
        const int r = ranks[i];
        if (r < 0 || r >= parent->size)
            return fail(PLAIT_ERR_ARG, "ranks[%d] is %d; list ranks from 0 to %d", i, r,
                        parent->size - 1);
        if (listed[r / 64] >> r % 64 & 1)
            return fail(PLAIT_ERR_ARG, "rank %d is in the list twice; list each once", r);
        listed[r / 64] |= UINT64_C(1) << r % 64;
        if (r == parent->rank)
            *own = i;
    }
    if (*own >= 0)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "the list lacks the caller, rank %d; only its members make this call",
                parent->rank);
}

/* Members name the group with no word between them: by its list, and how often that was used. */
static plait_status name_subset(const plait_comm *parent, const int *ranks, int count, uint64_t *id)
{
    workspace *ws = parent->workspace;
    const uint64_t list_id = derive_id(parent->id, ranks, count * sizeof(int));
    size_t i = 0;
    while (i < ws->subset_count && ws->subsets[i].list != list_id)
        i++;
    if (i == ws->subset_count) {
        subset_count *grown = realloc(ws->subsets, (i + 1) * sizeof(*grown));
        if (grown == NULL)
            return fail_nomem((i + 1) * sizeof(*grown));
        ws->subsets = grown;
        ws->subsets[ws->subset_count++] = (subset_count){list_id, 0};
    }
    *id = derive_id(list_id, &ws->subsets[i].uses, sizeof(uint64_t));
    ws->subsets[i].uses++;
    return PLAIT_OK;
}

plait_status plait_comm_subset(plait_comm *parent, const int *ranks, int count,
                               const plait_comm_options *options, plait_comm **out)
{
    int own = 0;
    uint64_t id = 0;
    plait_status status = check_common(options, out);
    if (status == PLAIT_OK)
        status = comm_check_ready(parent);
    if (status == PLAIT_OK)
        status = check_subset(parent, ranks, count, &own);
    if (status == PLAIT_OK)
        status = name_subset(parent, ranks, count, &id);
    if (status == PLAIT_OK)
        status = forming_create_subset(parent, id, ranks, count, own, options, out);
    return status == PLAIT_OK ? form(__func__, out, NULL) : api_result(__func__, status);
}
