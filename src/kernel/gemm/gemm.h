/* The matrix product of any rows of x1 with a range of x2's columns, on one thread, in steps.
 *
 * Rows are listed one by one, so they may lie anywhere: in this rank's shard, in a slice that has
 * just landed, or in a peer's memory. Types are decoded on the way into the cache, and scales,
 * bias and rounding apply on the way out. A result's bits depend on its own row and column alone.
 */
#ifndef KERNEL_GEMM_GEMM_H
#define KERNEL_GEMM_GEMM_H

#include "kernel/gemm/set.h"

/* A job takes at most GEMM_ROWS by GEMM_COLUMNS, from a multiple of GEMM_COLUMN_UNIT on. */
enum { GEMM_ROWS = 528, GEMM_COLUMN_UNIT = 2 * MOST_PANEL_COLUMNS };

typedef enum gemm_layout { STORED_BY_ROW, STORED_BY_COLUMN, PACKED } gemm_layout;

/* All that a product's rows have in common. */
typedef struct gemm {
    const gemm_set *set;
    size_t k, n;
    gemm_type x1_type, x2_type, bias_type, y_type;
    gemm_layout layout;
    const char *x2;

    plait_scaling scaling;
    const char *x2_scale;
    bool scales_by_column;   /* the first two axes of a block or MX scale are swapped */
    size_t group_n, group_k; /* elements for each scale; `group_k` is 0 for all of k */

    const char *bias;
    bool bias_is_early; /* it is added before the scales apply */
    size_t y_offset;    /* the column of y that x2's first one gives */
    size_t y_scale_columns;
    bool wants_amax;
} gemm;

/* Elements along k in one step. */
static inline size_t gemm_step_depth(const gemm *g)
{
    return type_is_integer(g->x1_type) ? g->set->word_integers : 1;
}

/* All but `x1` and `y` may be NULL. */
typedef struct gemm_row {
    const char *x1;
    const char *x1_scale; /* one, or one for each group along k */
    const char *residual, *y_scale;
    char *y;
} gemm_row;

/* About 5 MiB, of which a small job touches little. It need not be cleared. */
typedef struct gemm_scratch gemm_scratch;
extern const size_t gemm_scratch_bytes;

typedef struct gemm_job {
    const gemm *gemm;
    gemm_scratch *scratch;
    size_t first_column, columns, row_count;
    size_t depth_done; /* from 0 to k */
    uint32_t amax;     /* the bits of the largest magnitude so far */
    gemm_row rows[GEMM_ROWS];
} gemm_job;

/* The set that goes with kernel_selected. */
const gemm_set *gemm_selected(gemm_type x1_type);

/* Works for a few milliseconds at most, and tells whether the job is done. */
bool gemm_advance(gemm_job *job);

/* Of an x2 in the PACKED layout, which depends on the set and on whether x1 holds integers. */
size_t gemm_packed_bytes(const gemm *g);
size_t gemm_panel_bytes(const gemm *g);

/* `to` is zeroes. */
void gemm_pack(const gemm *g, char *to);

/* Copies the [rows, columns] matrix `from`, or the transpose of a [columns, rows] one, into rows
 * that are `stride` elements apart, from element `first` of `to` on. Stored rows are whole bytes.
 */
void gemm_copy(gemm_type type, const char *from, bool transposed, size_t rows, size_t columns,
               char *to, size_t first, size_t stride);

#endif
