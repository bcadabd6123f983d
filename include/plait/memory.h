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

/* The two below let a helper process make calls on this process's buffers, without a copy. */

/* Whether all `bytes` at `memory` lie in one of the few files that hold such memory. If so, it sets
 * the offset and the file's descriptor, which is the library's and stays open for good. */
PLAIT_API bool plait_mem_find(const void *memory, size_t bytes, int *fd, size_t *offset);

/* Maps such a file of another process, whole, writable and for good; its bytes then serve like this
 * process's own. The caller still closes `fd`. A process has at most 24 files, its own included. */
PLAIT_API plait_status plait_mem_attach(int fd, void **out);

#endif
