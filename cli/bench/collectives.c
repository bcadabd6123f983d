#include "collectives.h"

static plait_status all_reduce(const call *c)
{
    return plait_all_reduce(c->comm, c->send, c->recv, c->count, c->type, c->op, NULL);
}

static plait_status reduce(const call *c)
{
    return plait_reduce(c->comm, c->send, c->recv, c->count, c->type, c->op, c->root, NULL);
}

static plait_status broadcast(const call *c)
{
    return plait_broadcast(c->comm, c->send, c->recv, c->count, c->type, c->root, NULL);
}

static plait_status all_gather(const call *c)
{
    return plait_all_gather(c->comm, c->send, c->recv, c->count, c->type, NULL);
}

static plait_status reduce_scatter(const call *c)
{
    return plait_reduce_scatter(c->comm, c->send, c->recv, c->count, c->type, c->op, NULL);
}

static plait_status all_to_all(const call *c)
{
    return plait_all_to_all(c->comm, c->send, c->recv, c->count, c->type, NULL);
}

static plait_status all_gather_v(const call *c)
{
    return plait_all_gather_v(c->comm, c->send, c->recv, c->counts, c->offsets, c->type, NULL);
}

static plait_status reduce_scatter_v(const call *c)
{
    return plait_reduce_scatter_v(c->comm, c->send, c->recv, c->counts, c->offsets, c->type, c->op,
                                  NULL);
}

static plait_status all_to_all_v(const call *c)
{
    return plait_all_to_all_v(c->comm, c->send, c->counts, c->offsets, c->recv, c->counts,
                              c->offsets, c->type, NULL);
}

static plait_status gather(const call *c)
{
    return plait_gather(c->comm, c->send, c->recv, c->count, c->type, c->root, NULL);
}

static plait_status scatter(const call *c)
{
    return plait_scatter(c->comm, c->send, c->recv, c->count, c->type, c->root, NULL);
}

static int previous_rank(const call *c)
{
    return (c->rank + c->ranks - 1) % c->ranks;
}

static plait_status sendrecv(const call *c)
{
    plait_status status = plait_group_begin();
    if (status != PLAIT_OK)
        return status;
    status = plait_send(c->comm, c->send, c->count, c->type, (c->rank + 1) % c->ranks, 0, NULL);
    if (status == PLAIT_OK)
        status = plait_recv(c->comm, c->recv, c->count, c->type, previous_rank(c), 0, NULL, NULL);
    const plait_status ended = plait_group_end(NULL);
    return status != PLAIT_OK ? status : ended;
}

static plait_status barrier(const call *c)
{
    return plait_barrier(c->comm, NULL);
}

const collective collectives[] = {
    {"all_reduce", all_reduce, ONE_BLOCK, ONE_BLOCK, REDUCED, .traffic = OTHERS_BLOCKS_TWICE},
    {"reduce", reduce, ONE_BLOCK, ONE_BLOCK, REDUCED, WHOLE, .only_root_receives = true},
    {"broadcast", broadcast, ONE_BLOCK, ONE_BLOCK, FROM_ROOT, .traffic = WHOLE},
    {"all_gather", all_gather, ONE_BLOCK, ALL_BLOCKS, FROM_BLOCK_OWNER, .traffic = OTHERS_BLOCKS},
    {"reduce_scatter", reduce_scatter, ALL_BLOCKS, ONE_BLOCK, REDUCED, .traffic = OTHERS_BLOCKS},
    {"all_to_all", all_to_all, ALL_BLOCKS, ALL_BLOCKS, FROM_BLOCK_OWNER, .traffic = OTHERS_BLOCKS},
    {"all_gather_v", all_gather_v, ONE_BLOCK, ALL_BLOCKS, FROM_BLOCK_OWNER, OTHERS_BLOCKS,
     .uneven = true},
    {"reduce_scatter_v", reduce_scatter_v, ALL_BLOCKS, ONE_BLOCK, REDUCED, OTHERS_BLOCKS,
     .uneven = true},
    {"all_to_all_v", all_to_all_v, ALL_BLOCKS, ALL_BLOCKS, FROM_BLOCK_OWNER, OTHERS_BLOCKS,
     .uneven = true},
    {"gather", gather, ONE_BLOCK, ALL_BLOCKS, FROM_BLOCK_OWNER, OTHERS_BLOCKS,
     .only_root_receives = true},
    {"scatter", scatter, ALL_BLOCKS, ONE_BLOCK, FROM_ROOT, .traffic = OTHERS_BLOCKS},
    {"sendrecv", sendrecv, ONE_BLOCK, ONE_BLOCK, FROM_PREVIOUS_RANK, .traffic = WHOLE},
    {"barrier", barrier, NO_BLOCK, NO_BLOCK, FROM_BLOCK_OWNER, .traffic = WHOLE},
};
const int collective_count = sizeof(collectives) / sizeof(collectives[0]);

static bool is_cut_in_blocks(const collective *kind)
{
    return kind->send == ALL_BLOCKS || kind->recv == ALL_BLOCKS;
}

/* Elements before block `index` of the buffer of `holder`. Uneven blocks are alternately half as
 * large again and half as large. In an all-to-all each holder starts further along that series,
 * which makes every pair exchange equal counts, as the in-place form needs. */
static size_t block_offset(const collective *kind, const call *args, int holder, int index)
{
    const size_t even_offset = (size_t)index * args->count;
    if (!kind->uneven)
        return even_offset;
    const int first = kind->send == kind->recv ? holder : 0;
    const int end = (first + index) % args->ranks;
    const size_t swing = args->count / 2;
    return even_offset + (end % 2 == 1 ? swing : 0) - (first % 2 == 1 ? swing : 0);
}

size_t call_set_size(const collective *kind, call *args, size_t bytes)
{
    const size_t blocks = is_cut_in_blocks(kind) ? (size_t)args->ranks : 1;
    const size_t element_bytes = plait_dtype_size(args->type);
    args->count = kind->recv == NO_BLOCK ? 0 : bytes / element_bytes / blocks;
    for (int i = 0; i < args->ranks; i++) {
        args->offsets[i] = block_offset(kind, args, args->rank, i);
        args->counts[i] = block_offset(kind, args, args->rank, i + 1) - args->offsets[i];
    }
    return args->count * blocks * element_bytes;
}

size_t call_count(const call *args, extent blocks)
{
    return blocks == ALL_BLOCKS ? args->count * (size_t)args->ranks : args->counts[args->rank];
}

size_t call_in_place_offset(const collective *kind, const call *args, extent blocks)
{
    return blocks == ONE_BLOCK && is_cut_in_blocks(kind) ? args->offsets[args->rank] : 0;
}

int received_blocks(const collective *kind, const call *args)
{
    if (kind->recv == NO_BLOCK || (kind->only_root_receives && args->rank != args->root))
        return 0;
    return kind->recv == ALL_BLOCKS ? args->ranks : 1;
}

block received_block(const collective *kind, const call *args, int index)
{
    const int sources[] = {
        [REDUCED] = FROM_ALL_RANKS,
        [FROM_ROOT] = args->root,
        [FROM_BLOCK_OWNER] = index,
        [FROM_PREVIOUS_RANK] = previous_rank(args),
    };
    return (block){
        .offset = args->offsets[index],
        .count = args->counts[kind->recv == ALL_BLOCKS ? index : args->rank],
        .source = sources[kind->origin],
        .source_offset = kind->send == ALL_BLOCKS ? block_offset(kind, args, index, args->rank) : 0,
    };
}

double bus_factor(const collective *kind, int ranks)
{
    if (kind->traffic == WHOLE)
        return 1;
    return (kind->traffic == OTHERS_BLOCKS_TWICE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}
