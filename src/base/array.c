#include "base/array.h"

#include "base/util.h"

#include <string.h>

enum { FIRST_CAPACITY = 8 };

plait_status array_reserve(void *pointer_to_items, size_t *capacity, size_t count,
                           size_t item_bytes)
{
    if (count <= *capacity)
        return PLAIT_OK;
    const size_t room = max_size(count, 2 * *capacity + FIRST_CAPACITY);
    char *items; /* copied, since the caller's pointer is of another type */
    memcpy(&items, pointer_to_items, sizeof(items));
    if ((items = realloc(items, room * item_bytes)) == NULL)
        return fail_nomem(room * item_bytes);
    memset(items + *capacity * item_bytes, 0, (room - *capacity) * item_bytes);
    memcpy(pointer_to_items, &items, sizeof(items));
    *capacity = room;
    return PLAIT_OK;
}
