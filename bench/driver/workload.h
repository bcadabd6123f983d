/* One operation at one size: its buffers, and what each rank sends and receives. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <plait/types.h>

enum { MAX_RANKS = 64 };

typedef enum operation {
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
    SEND_RECV, /* a round trip between ranks 2k and 2k + 1 */
} operation;

typedef enum placement {
    MALLOC,
    IN_PLACE,
    MEM_ALLOC,
    UNALIGNED, /* at odd addresses, which differ between the buffers and between ranks */
} placement;

typedef struct workload {
    operation operation;
    placement placement;
    plait_dtype type;
    size_t bytes; /* of the larger buffer, as in nccl-tests */
    int rank, ranks;

    char *send, *recv;
    void *allocations[2];
    size_t send_count, recv_count;
    size_t block; /* elements for each rank, where they are equal */

    /* Each rank's block of the larger buffer; MPI wants them as int. */
    size_t counts[MAX_RANKS], offsets[MAX_RANKS];
    int int_counts[MAX_RANKS], int_offsets[MAX_RANKS];
} workload;

/* `text` is OPERATION:PLACEMENT:TYPE:BYTES, such as all_reduce:in_place:f32:4096. */
void workload_create(workload *work, const char *text, int rank, int ranks);
void workload_destroy(workload *work);

/* Faults the buffers' pages in. */
void workload_touch(const workload *work);

/* Where the block for `receiver` starts in the input of `sender`. */
size_t workload_offset(const workload *work, int sender, int receiver);

#endif
