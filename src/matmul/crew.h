/* The threads that help with products. They start on first need, and sleep when there is none. */
#ifndef MATMUL_CREW_H
#define MATMUL_CREW_H

#include <plait/matmul.h>

/* Runs `task(context, i)` for each i below `count`, at most PLAIT_MATMUL_MAX_THREADS, and returns
 * when all have. The caller does whatever no helper gets to, so this cannot fail. */
void crew_run(size_t count, void (*task)(void *context, size_t index), void *context);

/* How many threads a product gets by default. `comm` may be NULL. */
size_t crew_default_size(const plait_comm *comm);

#endif
