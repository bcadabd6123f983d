/* Every collective is an exchange: each rank offers a block to each other, and either copies or
 * folds the blocks offered to it. The kinds differ only in which blocks those are, so the board and
 * the direct algorithm each serve all of them with one piece of code. */
#ifndef COLLECTIVE_EXCHANGE_H
#define COLLECTIVE_EXCHANGE_H

#include "base/util.h"
#include "comm/signature.h"
#include "kernel/kernel.h"

/* Like signature_describe, and for CALL_INIT it shows the settings that must agree. */
call_text signature_text(const signature *call);

/* In bytes. */
typedef struct span {
    size_t offset, bytes;
} span;

enum { EVERY_RANK = -1 };

/* Where in a buffer each rank's block lies. All zeroes gives every rank an empty one. */
typedef struct blocks {
    const span *spans; /* by rank, if they vary */
    size_t bytes;
    size_t stride; /* 0 if all are the same block */
    size_t extent; /* of the buffer; blocks are cut off there */
    int only;      /* the one rank that has a block, or EVERY_RANK */
} blocks;

static inline span block_of(const blocks *b, int rank)
{
    if (b->spans != NULL)
        return b->spans[rank];
    if (b->only != EVERY_RANK && b->only != rank)
        return (span){0};
    const size_t offset = min_size(rank * b->stride, b->extent);
    return (span){offset, min_size(b->bytes, b->extent - offset)};
}

static inline blocks one_block(size_t bytes, int only)
{
    return (blocks){.bytes = bytes, .extent = bytes, .only = only};
}

static inline blocks block_each(size_t bytes, int ranks)
{
    return (blocks){.bytes = bytes, .stride = bytes, .extent = bytes * ranks, .only = EVERY_RANK};
}

/* One vector in nearly equal parts, on cache lines; the last may be short or empty. */
static inline blocks parts_of(size_t bytes, int ranks)
{
    const size_t part = round_up(divide_up(bytes, ranks), CACHE_LINE);
    return (blocks){.bytes = part, .stride = part, .extent = bytes, .only = EVERY_RANK};
}

/* The part of a span from `start` on, of at most `most` bytes. */
static inline span piece_of(span whole, size_t start, size_t most)
{
    return start < whole.bytes ? (span){whole.offset + start, min_size(whole.bytes - start, most)}
                               : (span){0};
}

typedef struct exchange {
    signature signature; /* of the user's call, which may take more than one exchange */
    call_kind kind;
    int rank, size, root;
    const char *send;
    char *recv;
    blocks out, in;     /* in `send` and in `recv` */
    size_t unit;        /* a block's bytes as all ranks know them: if they vary, the mean or 0 */
    bool overwrites;    /* blocks that others are offered are replaced by those that come in */
    const void *scales; /* by rank, for a pre-multiplied sum */
} exchange;

/* The rank `distance` places after `rank`, around the group. */
static inline int rank_after(const exchange *x, int rank, int distance)
{
    const int sum = rank + distance;
    return sum < 0 ? sum + x->size : sum >= x->size ? sum - x->size : sum;
}

/* Sets `out` and `in` from the other fields, for a kind whose blocks do not vary. */
static ALWAYS_INLINE void exchange_lay_out(exchange *x)
{
    const bool is_root = x->rank == x->root;
    const size_t at_root = is_root ? x->unit : 0;
    switch (x->kind) {
    case CALL_REDUCE:
        x->out = one_block(x->unit, x->root), x->in = one_block(at_root, EVERY_RANK);
        break;
    case CALL_BROADCAST:
        x->out = one_block(at_root, EVERY_RANK), x->in = one_block(x->unit, x->root);
        break;
    case CALL_GATHER:
        x->out = one_block(x->unit, x->root), x->in = block_each(at_root, x->size);
        break;
    case CALL_SCATTER:
        x->out = block_each(at_root, x->size), x->in = one_block(x->unit, x->root);
        break;
    case CALL_ALL_GATHER:
        x->out = one_block(x->unit, EVERY_RANK), x->in = block_each(x->unit, x->size);
        break;
    case CALL_REDUCE_SCATTER:
        x->out = block_each(x->unit, x->size), x->in = one_block(x->unit, EVERY_RANK);
        break;
    case CALL_ALL_TO_ALL:
        x->out = block_each(x->unit, x->size), x->in = block_each(x->unit, x->size);
        break;
    default:
        x->out = one_block(x->unit, EVERY_RANK), x->in = one_block(x->unit, EVERY_RANK);
    }
}

/* Input that is overwritten has just been read, and is in the cache already. */
static inline bool exchange_streams(const exchange *x)
{
    return x->in.extent >= STREAMING_BYTES && !x->overwrites;
}

/* What a rank means to pass with one other, in bytes. */
typedef struct dealings {
    uint64_t gives, takes;
} dealings;

static inline dealings dealings_with(const exchange *x, int rank)
{
    return (dealings){block_of(&x->out, rank).bytes, block_of(&x->in, rank).bytes};
}

/* These give PLAIT_ERR_MISMATCH, showing both calls. */
plait_status fail_signatures(const exchange *x, int other, const signature *theirs);
plait_status check_dealings(const exchange *x, int other, dealings theirs);

#endif
