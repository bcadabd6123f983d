/* One rank's buffers for one call, filled from a seed and afterwards checked bit for bit against
 * the reference. Whoever has the trial makes the call. */
#ifndef TESTS_COMPAT_TRIAL_H
#define TESTS_COMPAT_TRIAL_H

#include "scene.h"
#include "support/reference.h"

typedef enum kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALL_GATHER,
    ALL_TO_ALL,
    SCATTER,
    RING, /* send to the next rank, and receive from the one before */
    GATHER,
    KINDS
} kind;

typedef struct memory {
    void *(*allocate)(size_t bytes);
    void (*release)(void *buffer);
    void (*store)(void *buffer, const void *from, size_t bytes);
    void (*fetch)(void *to, const void *buffer, size_t bytes);
} memory;

extern const memory ordinary_memory;

typedef struct trial {
    kind kind;
    plait_dtype type;
    plait_op op; /* or PREMUL_SUM */
    size_t count;
    int root;
    bool in_place;
    uint64_t seed;
    int rank, size;
    const memory *memory;

    /* For the call. */
    void *send, *recv;
    uint64_t scalar;

    char *buffers[2];
} trial;

/* What all ranks choose alike comes from `seed`. A block has at most `most_bytes`. */
trial trial_at_random(uint64_t seed, int rank, int size, size_t most_bytes, const memory *where);

void trial_begin(trial *t);

/* Also checks that the input, and the bytes round the buffers, are as they were. */
void trial_end(trial *t);

/* After a call that failed. */
void trial_abandon(trial *t);

#endif
