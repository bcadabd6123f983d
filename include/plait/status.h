/* How calls report failure. The library never exits, aborts or installs a signal handler. */
#ifndef PLAIT_STATUS_H
#define PLAIT_STATUS_H

#include <plait/api.h>

/* After PLAIT_ERR_ARG or PLAIT_ERR_USAGE nothing has started and the communicator is usable. Any
 * error of an operation that has started is sticky: see plait_comm_async_error. */
typedef enum plait_status {
    PLAIT_OK = 0,
    PLAIT_ERR_ARG = 1,          /* a bad argument or PLAIT_* variable */
    PLAIT_ERR_USAGE = 2,        /* a call that is not allowed at this moment */
    PLAIT_ERR_NOMEM = 3,        /* out of memory */
    PLAIT_ERR_SYSTEM = 4,       /* the operating system refused something */
    PLAIT_ERR_PEER = 5,         /* another rank died, left or cannot be reached */
    PLAIT_ERR_TIMEOUT = 6,      /* the deadline passed */
    PLAIT_ERR_MISMATCH = 7,     /* ranks made calls that do not fit together */
    PLAIT_ERR_ABORTED = 8,      /* plait_comm_abort was called on this rank */
    PLAIT_ERR_AUTH = 9,         /* the two ends do not hold the same secret */
    PLAIT_ERR_REVOKED = 10,     /* plait_comm_revoke was called, on any rank */
    PLAIT_ERR_DROPPED = 11,     /* the other ranks have gone on without this one */
    PLAIT_ERR_UNSUPPORTED = 12, /* this machine or device cannot do it */
    PLAIT_ERR_DEVICE = 13,      /* a vendor's library failed; the text has its code */
    PLAIT_ERR_NOT_FOUND = 14,   /* no such cache, key or segment, or not any more */
    PLAIT_ERR_NOT_LINKED = 15,  /* a KV engine has no link to that peer */
    PLAIT_ERR_EXISTS = 16,      /* a key or a link is there already */
} plait_status;

/* The enumerator's name, such as "PLAIT_ERR_PEER". Never NULL. */
PLAIT_API const char *plait_status_name(plait_status status);

/* The call, cause and remedy of this thread's latest failure. The text is valid until the thread's
 * next plait call, and means nothing after a call that succeeded. */
PLAIT_API const char *plait_last_error(void);

/* Has `observer` told of every allocation that fails, on the thread where it fails, which may be
 * one of the library's. `bytes` is 0 if the size is not known. It must not call plait. NULL removes
 * it. */
typedef void plait_nomem_observer(size_t bytes, void *context);
PLAIT_API void plait_set_nomem_observer(plait_nomem_observer *observer, void *context);

/* Has `check` asked, about every 25 ms, while the calling thread waits inside a blocking call or
 * group. Once it returns true the call gives up, usually with PLAIT_ERR_ABORTED. A collective
 * cannot be taken back, so that aborts the communicator that it waits on. Waits for requests and
 * for work on streams do not ask: test those instead. `check` must not start an operation or
 * destroy a handle. NULL removes it. */
typedef bool plait_interrupt_check(void *context);
PLAIT_API void plait_set_interrupt_check(plait_interrupt_check *check, void *context);

#endif
