/* Times plait beside the vendor's own calls, on one GPU that two ranks share. */
#ifndef TESTS_GPU_BENCH_H
#define TESTS_GPU_BENCH_H

#include "cublas_api.h"
#include "device/conformance.h"

extern struct vendor_calls {
    CUDA_CALLS(VENDOR_POINTER, VENDOR_POINTER)
    CUBLAS_CALLS(VENDOR_POINTER)
} vendor;

/* On the doubles, where sizes are small and times mean nothing. */
extern bool is_rehearsal;

typedef struct rig {
    player *me;
    plait_device *device;
    plait_stream *stream;
    plait_comm *comm;
} rig;

/* Both ranks call it. Each side queues its work on the rig's stream, or does it at once. `goal` is
 * the least that plait's speed should be, as a share of the vendor's. */
void compare(const rig *r, const char *name, double goal, void (*ours)(void *),
             void (*theirs)(void *), void *work);

/* The vendor's own copy, on the rig's stream. */
void plain_copy(const rig *r, void *to, const void *from, size_t bytes);

void bench_staging(const rig *r);
void bench_kv(const rig *r);
void bench_matmul(const rig *r);

#endif
