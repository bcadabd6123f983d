/* Buffers that ranks on the same host read in place, with no staging copy. */
#ifndef PLAIT_MEMORY_H
#define PLAIT_MEMORY_H

#include <plait/status.h>

/* Allocates `bytes` of host memory, aligned to 64 bytes and not cleared. Zero bytes gives NULL.
 * It needs no communicator and serves any number of them; each rank chooses for itself whether to
 * use it. Processes on this host that share a communicator with this one can read all such
 * memory, and never write it. A forked child shares it with its parent rather than copying it. */
PLAIT_API plait_status plait_mem_alloc(size_t bytes, void **out);

/* Frees what plait_mem_alloc gave. NULL is fine; any other pointer is PLAIT_ERR_ARG. */
PLAIT_API plait_status plait_mem_free(void *memory);

#endif
