/* Huge pages, and anonymous memory that is laid out for them. */
#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

#define HUGE_PAGE ((size_t)2 << 20)

/* mmap of private memory; NULL, with errno set, if it fails. */
char *pages_map(size_t bytes, int protection, int flags);

/* Likewise at a multiple of HUGE_PAGE, the only place where one can go. `bytes` is whole pages. */
char *pages_map_aligned(size_t bytes, int protection, int flags);

/* Replaces small pages with huge ones, now. Each huge page's range must have one already. */
bool pages_collapse(void *base, size_t bytes);

#endif
