/* What each benchmarked operation is called, what it should produce, and how to run it. */
#ifndef CLI_BENCH_COLLECTIVES_H
#define CLI_BENCH_COLLECTIVES_H

#include <plait/plait.h>

enum { FROM_ALL_RANKS = -1 };

/* One rank's arguments. */
typedef struct call {
    plait_comm *comm;
    int rank, ranks, root;
    plait_dtype type;
    plait_op op;
    size_t count;    /* of one block; their mean, where blocks differ */
    size_t *counts;  /* of each rank's block */
    size_t *offsets; /* where each starts */
    void *send, *recv;
} call;

/* How many blocks a buffer holds. */
typedef enum extent { NO_BLOCK, ONE_BLOCK, ALL_BLOCKS } extent;

/* Whose `send` a block of `recv` comes from. */
typedef enum origin { REDUCED, FROM_ROOT, FROM_BLOCK_OWNER, FROM_PREVIOUS_RANK } origin;

/* The share of the buffer that crosses the busiest link, by nccl-tests' convention. */
typedef enum traffic { WHOLE, OTHERS_BLOCKS, OTHERS_BLOCKS_TWICE } traffic;

typedef struct collective {
    const char *name;
    plait_status (*run)(const call *);
    extent send, recv;
    origin origin;
    traffic traffic;
    bool only_root_receives;
    bool uneven;
} collective;

extern const collective collectives[];
extern const int collective_count;

static inline bool has_root(const collective *kind)
{
    return kind->origin == FROM_ROOT || kind->only_root_receives;
}

static inline bool has_in_place_form(const collective *kind)
{
    return kind->recv != NO_BLOCK && kind->origin != FROM_PREVIOUS_RANK;
}

/* Sets the counts and offsets so that the larger buffer holds at most `bytes`, and returns what
 * it does hold. */
size_t call_set_size(const collective *kind, call *args, size_t bytes);

/* Elements in a buffer of this rank. */
size_t call_count(const call *args, extent blocks);

/* Where a buffer starts within the one that an in-place call uses. */
size_t call_in_place_offset(const collective *kind, const call *args, extent blocks);

/* A block of `recv`, and the elements that belong in it. */
typedef struct block {
    size_t offset, count;
    int source; /* a rank, or FROM_ALL_RANKS */
    size_t source_offset;
} block;

int received_blocks(const collective *kind, const call *args);
block received_block(const collective *kind, const call *args, int index);

/* Bus bandwidth over algorithm bandwidth. */
double bus_factor(const collective *kind, int ranks);

#endif
