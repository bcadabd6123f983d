/* Large working memory, on huge pages. It is kept between calls, since faulting it in anew would
 * cost several percent of a product. */
#ifndef MATMUL_SCRATCH_H
#define MATMUL_SCRATCH_H

#include <stddef.h>

/* Aligned to a cache line, and not cleared. NULL, with the error text set, if there is none. */
void *scratch_take(size_t bytes);

/* NULL is fine. */
void scratch_give(void *memory);

/* For free(), and never kept. */
void *allocate_huge(size_t bytes);

#endif
