/* Arrays that grow. NULL with a capacity of 0 is an empty one, and free() ends it. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <plait/status.h>

/* Makes room for `count` items, and zeroes the new ones. After a failure nothing has changed. */
#define ARRAY_RESERVE(items, capacity, count)                                                      \
    array_reserve(&(items), &(capacity), count, sizeof(__typeof__(*(items))))

plait_status array_reserve(void *pointer_to_items, size_t *capacity, size_t count,
                           size_t item_bytes);

#endif
