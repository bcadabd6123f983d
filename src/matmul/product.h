/* A product whose operands may still be arriving, dealt out to threads as jobs.
 *
 * Rows are numbered in the order in which they become ready. Each block of columns has been given
 * some first rows, and the block with the most rows waiting goes next. So work starts on the local
 * shard, and yet a block whose turn comes after the gather decodes its weights only once. */
#ifndef MATMUL_PRODUCT_H
#define MATMUL_PRODUCT_H

#include "kernel/gemm/gemm.h"

typedef struct product {
    /* The owner fills these in before the start. */
    const gemm *parts; /* of x2, all equally wide, in the order in which they become ready */
    size_t part_count, rows;
    size_t cut; /* no job spans a multiple of this many rows */
    void (*locate)(const struct product *, size_t position, gemm_row *out);

    /* And raises these at any time. */
    size_t ready_parts, ready_rows;

    size_t block_columns, blocks_per_part, most_rows;
    size_t *rows_given; /* by block */
    size_t left;        /* rows times blocks that are not finished */
    size_t threads, busy;
    struct worker **workers; /* the busy ones first */
    uint32_t amax;
} product;

plait_status product_start(product *p, size_t threads);

/* Works for a few milliseconds at most. False if there was nothing to do. */
bool product_advance(product *p, bool may_begin_jobs);

/* How many of the first rows are finished in all columns. */
size_t product_finished_rows(const product *p);

/* Takes one that is zeroes, or failed to start. */
void product_free(product *p);

#endif
