/* One checked call of any collective: buffers with guard zones, seeded inputs, and a comparison of
 * every byte with the reference. All ranks describe the call alike, and each works out its part. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include "random.h"
#include "reference.h"

#include <plait/plait.h>

typedef enum kind {
    ALL_REDUCE,
    REDUCE,
    BROADCAST,
    ALL_GATHER,
    REDUCE_SCATTER,
    ALL_TO_ALL,
    ALL_GATHER_V,
    REDUCE_SCATTER_V,
    ALL_TO_ALL_V,
    GATHER,
    SCATTER,
    BARRIER,
    SHIFT, /* not a collective: each rank sends to the one `root` places on, in a group */
    KIND_COUNT,
} kind;

typedef enum memory { FROM_MALLOC, FROM_PLAIT, FROM_EITHER, MEMORY_COUNT } memory;

typedef struct call {
    kind kind;
    plait_dtype type;
    plait_op op;  /* may be PREMUL_SUM */
    size_t count; /* of one block; with per-rank counts, the most */
    int root;
    bool in_place, unaligned;
    bool strict; /* the communicator's order */
    memory memory;
    plait_device *device;            /* if set, the call gets copies of the buffers in its memory */
    bool send_on_host, recv_on_host; /* but for these */
    uint64_t seed;                   /* of inputs, and of per-rank counts, offsets and choices */
} call;

const char *kind_name(kind which);
bool kind_reduces(kind which);

/* Blocks in the larger of a rank's two buffers. */
int kind_blocks(kind which, int ranks);

/* A sum of `count` f32 where that applies, out of place, with rank 0 as the root. */
call plain_call(kind which, size_t count);

/* With blocks of about `bytes`, and all else by chance. */
call random_call(uint64_t *state, kind which, size_t bytes, int ranks);

/* Any kind, with buffers of at most `most_bytes` and small ones as likely as large. */
call any_call(uint64_t *state, size_t most_bytes, int ranks);

typedef struct trial trial;

trial *trial_prepare(plait_comm *comm, call what);
plait_status trial_start(trial *t, plait_stream *stream);

/* Starts it in the background. */
plait_request *trial_request(trial *t);

/* Checks the output, and that nothing else has changed; then frees the trial. */
void trial_finish(trial *t);

/* For calls that fail. The first overwrites both buffers, and the second checks that they have not
 * been touched since. */
void trial_wipe(trial *t);
void trial_check_wiped(const trial *t);
void trial_free(trial *t);

/* For a failed call that was out of place: checks that its input is as it was, then frees it. */
void trial_finish_failed(trial *t);

/* From start to finish, blocking. */
void check_call(plait_comm *comm, call what);

/* Blocking; the output is checked only if the call succeeds. */
plait_status try_call(plait_comm *comm, call what);

/* Each kind of call once, with blocks of about `bytes`. */
void check_each_kind(plait_comm *comm, size_t bytes);

/* Calls of any kind, all prepared first so that nothing comes between them. */
void check_sequence(plait_comm *comm, uint64_t seed, int calls, size_t most_bytes);

/* A small all-reduce. */
void check_usable(plait_comm *comm);

#endif
