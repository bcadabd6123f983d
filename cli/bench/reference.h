/* Inputs, and the results they must give, worked out without the library.
 *
 * Float inputs are integers so small that every partial result is exact in the type, so one answer
 * is right for any order of folding. The data repeats after PERIOD elements, which makes filling
 * and checking as fast as copying; a prime period still shows any misplaced chunk. */
#ifndef CLI_BENCH_REFERENCE_H
#define CLI_BENCH_REFERENCE_H

#include <plait/plait.h>

enum { PERIOD = 4093, MAX_ELEMENT_BYTES = 8 };

/* Beside the built-in operators. */
#define PREMUL_SUM PLAIT_OP_FIRST_CREATED
#define NO_OP PLAIT_OP_LAST_CREATED /* data is only moved, so any bits will do */

typedef struct workload {
    plait_dtype type;
    plait_op op;
    int ranks;
} workload;

typedef struct pattern {
    size_t element_bytes;
    unsigned char bytes[PERIOD * MAX_ELEMENT_BYTES];
} pattern;

/* The bitwise operators take no floats. */
bool op_takes_type(plait_op op, plait_dtype type);

/* Writes the one element by which `rank` multiplies its input in a PREMUL_SUM. */
void reference_scalar(const workload *work, int rank, void *out);

void reference_input(const workload *work, int rank, pattern *out);
void reference_reduction(const workload *work, pattern *out);

/* Flips every bit, so that no element matches. */
void pattern_invert(pattern *data);

/* These take `count` elements of the endless repetition, from element `start`. */
void pattern_write(const pattern *data, size_t start, size_t count, unsigned char *buffer);
size_t pattern_count_wrong(const pattern *data, size_t start, size_t count,
                           const unsigned char *buffer);

#endif
