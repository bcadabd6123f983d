/* What a reduction must give, bit for bit, worked out one element at a time from the documented
 * rules and with none of the library's code. An element is passed as its bits, a "code". */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include <plait/types.h>

enum { TYPE_COUNT = PLAIT_E5M2 + 1, MOST_RANKS = 256 };

/* Stands for whatever plait_op_create_premul_sum gives out. */
#define PREMUL_SUM ((plait_op)(PLAIT_BXOR + 1))

typedef struct reduction {
    plait_dtype type;
    plait_op op;
    int ranks;
    int hosts[MOST_RANKS];        /* each rank's; all zero for the strict order */
    uint64_t scalars[MOST_RANKS]; /* each rank's, for PREMUL_SUM */
} reduction;

/* `inputs` holds one code for each rank. */
uint64_t reference_reduce(const reduction *how, const uint64_t *inputs);

size_t type_bytes(plait_dtype type);
bool op_takes(plait_op op, plait_dtype type);

/* A random input. Those of one `column` meet in one reduction, and are alike: in most columns
 * floats are near enough in size for the order of the fold to show, and in some they are extreme.
 */
uint64_t sample_code(plait_dtype type, uint64_t column, int rank);

/* A random factor for PREMUL_SUM. */
uint64_t sample_scalar(plait_dtype type, uint64_t seed, int rank);

#endif
