#include "workload.h"

#include <limits.h>
#include <string.h>

#include <plait/memory.h>

#include "common.h"

static const char *const operation_names[] = {
    [ALL_REDUCE] = "all_reduce",
    [REDUCE] = "reduce",
    [BROADCAST] = "broadcast",
    [ALL_GATHER] = "all_gather",
    [REDUCE_SCATTER] = "reduce_scatter",
    [ALL_TO_ALL] = "all_to_all",
    [ALL_GATHER_V] = "all_gather_v",
    [REDUCE_SCATTER_V] = "reduce_scatter_v",
    [ALL_TO_ALL_V] = "all_to_all_v",
    [GATHER] = "gather",
    [SCATTER] = "scatter",
    [BARRIER] = "barrier",
    [SEND_RECV] = "send_recv",
    NULL,
};
static const char *const placement_names[] = {
    [MALLOC] = "malloc",
    [IN_PLACE] = "in_place",
    [MEM_ALLOC] = "mem_alloc",
    [UNALIGNED] = "unaligned",
    NULL,
};
static const char *const type_names[] = {"f32", "bf16", "f16", NULL};
static const plait_dtype types[] = {PLAIT_F32, PLAIT_BF16, PLAIT_F16};

/* Consumes one of `names` and the colon after it. */
static int take_name(const char **text, const char *const *names)
{
    for (int i = 0; names[i] != NULL; i++) {
        const size_t length = strlen(names[i]);
        if (strncmp(*text, names[i], length) == 0 && (*text)[length] == ':') {
            *text += length + 1;
            return i;
        }
    }
    die("unknown name at \"%s\"", *text);
}

/* The forms with per-rank counts get blocks of 3/4 and 5/4 of the usual size in turn. In an
 * all-to-all the pattern is symmetric, so one array serves both directions. */
static size_t block_count(const workload *work, int rank, int block)
{
    const operation op = work->operation;
    if (op != ALL_GATHER_V && op != REDUCE_SCATTER_V && op != ALL_TO_ALL_V)
        return work->block;
    const bool larger = (block + (op == ALL_TO_ALL_V ? rank : 0)) % 2 == 1;
    return larger ? work->block + work->block / 4 : work->block - work->block / 4;
}

size_t workload_offset(const workload *work, int sender, int receiver)
{
    size_t offset = 0;
    for (int block = 0; block < receiver; block++)
        offset += block_count(work, sender, block);
    return offset;
}

static void set_counts(workload *work)
{
    const size_t count = work->bytes / plait_dtype_size(work->type);
    work->block = count / work->ranks;
    for (int r = 0; r < work->ranks; r++) {
        work->counts[r] = block_count(work, work->rank, r);
        work->offsets[r] = workload_offset(work, work->rank, r);
        work->int_counts[r] = (int)work->counts[r];
        work->int_offsets[r] = (int)work->offsets[r];
    }

    const size_t own = work->counts[work->rank];
    const size_t all = workload_offset(work, work->rank, work->ranks);
    switch (work->operation) {
    case ALL_GATHER:
    case ALL_GATHER_V:
    case GATHER:
        work->send_count = own;
        work->recv_count = all;
        break;
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_V:
    case SCATTER:
        work->send_count = all;
        work->recv_count = own;
        break;
    case ALL_TO_ALL:
    case ALL_TO_ALL_V:
        work->send_count = work->recv_count = all;
        break;
    default:
        work->send_count = work->recv_count = count;
    }
}

static char *make_buffer(workload *work, int index, size_t count)
{
    const size_t skew = work->placement == UNALIGNED ? 1 + 2 * index + 4 * work->rank : 0;
    const size_t bytes = skew + (count > 0 ? count : 1) * plait_dtype_size(work->type);
    if (work->placement == MEM_ALLOC)
        must(plait_mem_alloc(bytes, &work->allocations[index]));
    else
        work->allocations[index] = allocate(bytes);
    return (char *)work->allocations[index] + skew;
}

void workload_create(workload *work, const char *text, int rank, int ranks)
{
    *work = (workload){.rank = rank, .ranks = ranks};
    work->operation = take_name(&text, operation_names);
    work->placement = take_name(&text, placement_names);
    work->type = types[take_name(&text, type_names)];
    char *end;
    work->bytes = strtoull(text, &end, 10);
    if (end == text || *end != '\0' || work->bytes > INT_MAX)
        die("\"%s\" is not a size under 2 GiB", text);
    if (ranks > MAX_RANKS || ranks % 2 != 0)
        die("the number of ranks must be even and at most %d", MAX_RANKS);
    if (work->placement == IN_PLACE && work->operation != ALL_REDUCE)
        die("only all_reduce is measured in place");

    set_counts(work);
    work->send = make_buffer(work, 0, work->send_count);
    /* MPI's broadcast has only the one buffer. */
    const bool one_buffer = work->placement == IN_PLACE || work->operation == BROADCAST;
    work->recv = one_buffer ? work->send : make_buffer(work, 1, work->recv_count);
}

void workload_touch(const workload *work)
{
    memset(work->send, 0, work->send_count * plait_dtype_size(work->type));
    memset(work->recv, 0, work->recv_count * plait_dtype_size(work->type));
}

void workload_destroy(workload *work)
{
    for (int i = 0; i < 2; i++) {
        if (work->placement == MEM_ALLOC)
            must(plait_mem_free(work->allocations[i]));
        else
            free(work->allocations[i]);
    }
}
