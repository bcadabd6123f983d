/* Memory for caches: one piece from the system, carved into runs of pages in constant time. */
#ifndef KV_POOL_H
#define KV_POOL_H

#include "base/list.h"
#include "transfer/view.h"

typedef struct pool_run pool_run;

/* All zeroes is a pool that is not open. */
typedef struct pool {
    span memory;
    bool is_pinned;
    size_t page_bytes;
    list runs;         /* by address */
    list vacant[64];   /* by the logarithm of their pages */
    uint64_t occupied; /* a bit for each of those that is not empty */
} pool;

/* On `device`, or in host memory that local peers can map, pinned for `neighbour` if that is not
 * NULL. `bytes` is a multiple of `page_bytes`. */
plait_status pool_open(pool *p, plait_device *device, plait_device *neighbour, size_t bytes,
                       size_t page_bytes);
void pool_close(pool *p);

plait_status pool_take(pool *p, size_t bytes, pool_run **run, span *out);
void pool_give(pool *p, pool_run *run); /* takes NULL */

#endif
