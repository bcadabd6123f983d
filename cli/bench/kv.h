/* plait bench kv: rank 0 holds a paged cache, and rank 1 pulls from it. An error ends the rank. */
#ifndef CLI_BENCH_KV_H
#define CLI_BENCH_KV_H

#include <plait/plait.h>

typedef struct kv_bench {
    plait_comm *comm;
    int rank;
    plait_kv *engine;
    const char *host; /* rank 0's */
    size_t pool_bytes, tensors;
    bool registers, checksum;
    int iterations;
} kv_bench;

/* Only rank 1's is filled in. */
typedef struct kv_speed {
    size_t bytes; /* of each pull */
    const char *path, *baseline;
    double seconds, baseline_seconds, ratio; /* medians */
    size_t wrong;                            /* blocks */
} kv_speed;

typedef struct kv_costs {
    double submit_seconds; /* of the whole list */
    double block_seconds, key_seconds;
} kv_costs;

void kv_require(plait_status status);

kv_speed kv_measure_speed(const kv_bench *bench, size_t block_bytes);
kv_costs kv_measure_costs(const kv_bench *bench, size_t count);

/* A plain TCP connection between the two ranks. */
int bare_socket_open(const kv_bench *bench);
void bare_socket_move(int socket, bool sends, char *memory, size_t bytes);

#endif
