/* NCCL calls some of its own exported functions through the loader, which binds those calls to a
 * preloaded drop-in. That would hand the drop-in the vendor's handles. */
#ifndef DEVICE_REBIND_H
#define DEVICE_REBIND_H

#include <stdbool.h>

/* Points every reference in `library` to a name that `stand_in` has taken back at the library's
 * own. Both are from dlopen. False if the system refuses. */
bool rebind_past(void *library, void *stand_in);

#endif
