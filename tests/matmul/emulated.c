/* The checks of the arithmetic, for emulated.sh, on the sets that it names. The
 * library's upper layers need more than a cross compiler has, so their part is played here. */
#include "kernels.h"
#include "matmul/problem.h"

#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>

#ifndef GEMM_SET
#define GEMM_SET gemm_plain
#endif
#ifndef INTEGER_SET
#define INTEGER_SET GEMM_SET
#endif

atomic_bool accelerators_possible;

plait_device *accelerator_find(const void *memory)
{
    (void)memory;
    return NULL;
}

const gemm_set *gemm_selected(gemm_type x1_type)
{
    static const gemm_set *const sets[] = {&GEMM_SET, &INTEGER_SET};
    return sets[type_is_integer(x1_type)];
}

static void *zeroes(size_t bytes)
{
    void *memory = aligned_alloc(64, bytes / 64 * 64 + 64);
    if (memory == NULL)
        abort();
    return memset(memory, 0, bytes);
}

plait_status plait_weights_pack(const plait_matmul_args *args, plait_weights **out)
{
    problem p;
    const plait_status status = problem_describe_x2(args, &p);
    if (status != PLAIT_OK)
        return status;
    char *panels = zeroes(gemm_packed_bytes(&p.gemm));
    gemm_pack(&p.gemm, panels);
    p.gemm.layout = PACKED, p.gemm.x2 = panels;
    *out = zeroes(sizeof(**out));
    (*out)->gemm = p.gemm;
    return PLAIT_OK;
}

void plait_weights_free(plait_weights *weights)
{
    free((char *)weights->gemm.x2);
    free(weights);
}

static size_t at_most(size_t value, size_t limit)
{
    return value < limit ? value : limit;
}

plait_status plait_matmul(const plait_matmul_args *args, plait_stream *stream)
{
    static gemm_scratch *scratch;
    (void)stream;
    problem p;
    const plait_status status = problem_describe(CALL_LOCAL_MATMUL, 0, 1, args, &p);
    if (status != PLAIT_OK)
        return status;
    const size_t m = args->m, k = args->k, n = args->n;
    char *x1 = zeroes(p.x1_bytes);
    gemm_copy(args->x1_type, args->x1, args->x1_transposed, m, k, x1, 0, k);
    scratch = scratch != NULL ? scratch : zeroes(gemm_scratch_bytes);
    gemm_job job = {&p.gemm, .scratch = scratch};
    for (size_t top = 0; top < m; top += GEMM_ROWS) {
        for (job.first_column = 0; job.first_column < n; job.first_column += GEMM_COLUMNS) {
            job.row_count = at_most(m - top, GEMM_ROWS);
            job.columns = at_most(n - job.first_column, GEMM_COLUMNS);
            for (size_t r = 0; r < job.row_count; r++) {
                job.rows[r] = shard_row(&p, x1, args->x1_scale, top + r);
                aim_row(&p, top + r, &job.rows[r]);
            }
            for (job.depth_done = 0; !gemm_advance(&job);)
                continue;
        }
    }
    if (args->amax != NULL)
        memcpy(args->amax, &job.amax, sizeof(job.amax));
    free(x1);
    return PLAIT_OK;
}

int main(void)
{
    check_every_code();
    check_rounding();
    check_integers_are_exact();
    check_extreme_scales();
    check_callers_modes_do_not_matter();
    check_rows_are_independent();
    check_every_mode();
    printf("ok   %s: the matrix product\n", INTEGER_SET.name);
    return 0;
}
