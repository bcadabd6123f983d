#include "collective/order.h"

/* Partial results stay in the first-level cache. */
#define TILE_BYTES (4 * KIB)

enum { MOST_LEVELS = 17 }; /* of a tree over PLAIT_MAX_RANKS hosts */

struct host_tree {
    const topology *topology;
    const void **src; /* the current tile's inputs, by position */
    char *scales;     /* likewise */
    char partial[MOST_LEVELS][TILE_BYTES];
};

plait_status host_tree_create(const topology *t, host_tree **out)
{
    host_tree *tree = *out =
        allocate(sizeof(*tree) + t->ranks * (sizeof(void *) + sizeof(uint64_t)));
    if (tree == NULL)
        return PLAIT_ERR_NOMEM;
    tree->topology = t;
    tree->src = (const void **)(tree + 1);
    tree->scales = (char *)(tree->src + t->ranks);
    return PLAIT_OK;
}

/* Folds one tile of `count` hosts of `t` as `node` says, and returns where the result is. */
static const void *fold_hosts(host_tree *tree, const topology *t, fold node, int first, int count,
                              int level)
{
    if (count == 1) {
        const int start = position_of(t, leader_of(t, first));
        node.src = tree->src + start;
        node.sources = ranks_on(t, first);
        if (node.scales != NULL)
            node.scales = tree->scales + start * dtype_size(node.type);
        else if (node.sources == 1)
            return node.src[0];
        kernel_fold(&node);
        return node.dst;
    }

    const int left = hosts_on_left(count);
    const void *halves[2];
    for (int side = 0; side < 2; side++) {
        fold below = node;
        below.dst = tree->partial[level + side];
        below.divisor = 1;
        halves[side] = side == 0
                           ? fold_hosts(tree, t, below, first, left, level)
                           : fold_hosts(tree, t, below, first + left, count - left, level + 1);
    }
    node.src = halves;
    node.sources = 2;
    node.scales = NULL;
    kernel_fold(&node);
    return node.dst;
}

static void fold_tiles(host_tree *tree, const topology *t, const fold *job)
{
    const size_t size = dtype_size(job->type), bytes = job->count * size;
    for (size_t at = 0; at < bytes; at += TILE_BYTES) {
        for (int i = 0; i < job->sources; i++)
            tree->src[i] = (const char *)job->src[rank_in_position(t, i)] + at;
        fold tile = *job;
        tile.dst = (char *)job->dst + at;
        tile.count = min_size(bytes - at, TILE_BYTES) / size;
        tile.streaming = false;
        fold_hosts(tree, t, tile, 0, t->hosts, 0);
    }
}

/* Lists the scales of the job's sources, which begin at the position `start`. */
static void list_scales(host_tree *tree, fold *job, int start)
{
    const size_t size = dtype_size(job->type);
    for (int i = 0; i < job->sources; i++)
        memcpy(tree->scales + i * size,
               (const char *)job->scales + rank_in_position(tree->topology, start + i) * size,
               size);
    job->scales = tree->scales;
}

void fold_in_order(host_tree *tree, fold_level level, int rank, fold job)
{
    if (tree == NULL) {
        kernel_fold(&job);
        return;
    }
    const topology *t = tree->topology;
    if (level == FOLD_NODE || level == FOLD_HOSTS)
        job.scales = NULL;
    else if (job.scales != NULL)
        list_scales(tree, &job, level == FOLD_HOST ? t->first[host_of(t, rank)] : 0);
    if (level == FOLD_HOST || level == FOLD_NODE)
        job.divisor = 1;

    const topology partials = topology_flat(job.sources);
    if (level == FOLD_HOST || (job.sources == 2 && job.scales == NULL)) /* one node */
        kernel_fold(&job);
    else
        fold_tiles(tree, level == FOLD_RANKS ? t : &partials, &job);
}
