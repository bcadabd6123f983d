/* Timing and checking one call. */
#ifndef CLI_BENCH_MEASURE_H
#define CLI_BENCH_MEASURE_H

#include "bench.h"

/* One rank's state through a sweep. */
typedef struct bench {
    const bench_options *options;
    double budget_s; /* for the timed calls of one measurement */
    unsigned char *send_buffer, *recv_buffer;
    const collective *kind;
    workload work;
    call args;
    pattern input, reduction, scratch;
    size_t phase;       /* where in the patterns the buffers start */
    uint64_t own_wrong; /* kept apart, so that a faulty all-reduce cannot hide its own faults */
} bench;

typedef struct measurement {
    int iterations; /* 0 if the call has no such form */
    double time_s;  /* of one call, averaged over the ranks */
    uint64_t wrong; /* elements, on all ranks */
} measurement;

/* A collective: all ranks get the same measurement. */
plait_status measure(bench *b, bool in_place, measurement *out);

#endif
