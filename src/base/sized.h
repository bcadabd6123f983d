/* Public structs start with their size, so that they can grow. A caller may have been built for a
 * later version than this one, whose struct is then longer than our `bytes`. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <plait/status.h>

/* Refuses a struct that sets a field which we do not know. */
plait_status sized_check(const char *name, const void *given, size_t bytes);

/* Checks it, and copies the fields that we know. */
plait_status sized_read(const char *name, const void *given, void *out, size_t bytes);

/* Fills all of `out` but its size; fields that we do not know become 0. */
plait_status sized_write(void *out, const void *filled, size_t bytes);

#endif
