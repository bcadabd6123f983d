#include "collective/order.h"

/* Partial results stay in the first-level cache. */
#define TILE_BYTES (4 * KIB)

enum { MOST_LEVELS = 17 }; /* of a tree over PLAIT_MAX_RANKS hosts */

struct host_tree {
    int hosts;
    int *ranks;       /* host by host, each in rank order */
    int *first;       /* where each host begins in `ranks`, and one more for the end */
    const void **src; /* the current tile's inputs, in the order of `ranks` */
    char *scales;     /* likewise */
    char partial[MOST_LEVELS][TILE_BYTES];
};

plait_status host_tree_create(const int *host_of, int ranks, int hosts, host_tree **out)
{
    host_tree *t = allocate(sizeof(*t) + ranks * (sizeof(void *) + sizeof(uint64_t)) +
                            (ranks + hosts + 2) * sizeof(int));
    if (t == NULL)
        return PLAIT_ERR_NOMEM;
    t->hosts = hosts;
    t->src = (const void **)(t + 1);
    t->scales = (char *)(t->src + ranks);
    t->ranks = (int *)(t->scales + ranks * sizeof(uint64_t));
    t->first = t->ranks + ranks;

    /* A counting sort, in which first[h + 1] moves from the start of host h to its end. */
    for (int r = 0; r < ranks; r++)
        t->first[host_of[r] + 2]++;
    for (int h = 0; h < hosts; h++)
        t->first[h + 2] += t->first[h + 1];
    for (int r = 0; r < ranks; r++)
        t->ranks[t->first[host_of[r] + 1]++] = r;
    *out = t;
    return PLAIT_OK;
}

/* Folds one tile of `count` hosts as `node` says, and returns where the result is. */
static const void *fold_hosts(host_tree *t, fold node, int first, int count, int level)
{
    if (count == 1) {
        const int start = t->first[first];
        node.src = t->src + start;
        node.sources = t->first[first + 1] - start;
        if (node.scales != NULL)
            node.scales = t->scales + start * dtype_size(node.type);
        else if (node.sources == 1)
            return node.src[0];
        kernel_fold(&node);
        return node.dst;
    }

    const int left = 1 << (31 - __builtin_clz(count - 1));
    const void *halves[2];
    for (int side = 0; side < 2; side++) {
        fold below = node;
        below.dst = t->partial[level + side];
        below.divisor = 1;
        halves[side] = side == 0 ? fold_hosts(t, below, first, left, level)
                                 : fold_hosts(t, below, first + left, count - left, level + 1);
    }
    node.src = halves;
    node.sources = 2;
    node.scales = NULL;
    kernel_fold(&node);
    return node.dst;
}

void fold_in_order(host_tree *tree, const fold *job)
{
    /* Two ranks make a tree of one node. */
    if (tree == NULL || (job->sources == 2 && job->scales == NULL)) {
        kernel_fold(job);
        return;
    }

    const size_t size = dtype_size(job->type), bytes = job->count * size;
    for (int i = 0; job->scales != NULL && i < job->sources; i++)
        memcpy(tree->scales + i * size, (const char *)job->scales + tree->ranks[i] * size, size);
    for (size_t at = 0; at < bytes; at += TILE_BYTES) {
        for (int i = 0; i < job->sources; i++)
            tree->src[i] = (const char *)job->src[tree->ranks[i]] + at;
        fold tile = *job;
        tile.dst = (char *)job->dst + at;
        tile.count = min_size(bytes - at, TILE_BYTES) / size;
        tile.streaming = false;
        fold_hosts(tree, tile, 0, tree->hosts, 0);
    }
}
