/* What the parts of plait bench share. */
#ifndef CLI_BENCH_BENCH_H
#define CLI_BENCH_BENCH_H

#include "collectives.h"
#include "reference.h"

#include <stdio.h>

enum { BENCH_JSON_VERSION = 1 }; /* new keys do not change it */
enum { AUTOMATIC = -1, TYPES = PLAIT_E5M2 + 1, OPS = PLAIT_BXOR + 2 };

/* The operators in a row: the built-in ones, then PREMUL_SUM. */
static inline plait_op op_at(int index)
{
    return index == OPS - 1 ? PREMUL_SUM : (plait_op)index;
}

/* Indices from `first` to before `end`: one choice, or all. */
typedef struct selection {
    int first, end;
} selection;

typedef struct bench_options {
    selection collectives, types, ops;
    size_t min_bytes, max_bytes;
    int factor;
    int iterations; /* or AUTOMATIC */
    int warmup;
    int root;
    bool shared, json;
} bench_options;

/* Opens an object of --json. Its other keys follow. */
static inline void print_json_opening(const char *kind)
{
    printf("{\"format\": \"plait-bench-%s\", \"version\": %d, ", kind, BENCH_JSON_VERSION);
}

/* Joins the job as one rank, runs everything selected, and returns the exit status. */
int sweep(const bench_options *options);

/* Runs this command again as each rank, leaving out the words that are NULL. */
int start_ranks(int ranks, int argc, char **argv);

/* plait bench kv and plait bench matmul, whose name is argv[1]. */
int kv_command(int argc, char **argv);
int matmul_command(int argc, char **argv);

/* A usage error unless the root is one of `ranks`. */
void require_valid_root(const bench_options *options, int ranks);

#endif
