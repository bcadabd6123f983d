/* The flight recorder. It is always on, and keeps each communicator's latest calls; `plait trace`
 * merges the dumps of a job's processes and says who held it up. Any thread may call these. */
#ifndef PLAIT_TRACE_H
#define PLAIT_TRACE_H

#include <plait/status.h>

/* The values of a dump's keys "format" and "version". New keys do not change the version. */
#define PLAIT_TRACE_FORMAT "plait-trace"
#define PLAIT_TRACE_VERSION 1

/* A dump, of all the communicators of one process. */
typedef struct plait_trace {
    int rank; /* the process's, in its first group */
    int pid;
    const char *json; /* UTF-8, with a terminator */
    size_t bytes;     /* without it */
} plait_trace;

/* `dump` is valid during the call only. */
typedef plait_status plait_trace_writer(const plait_trace *dump, void *context);

/* The usual writer. It writes the file PREFIX + "RANK.PID.json", whole or not at all, and makes the
 * folders that lead to it. `prefix` is a string. */
PLAIT_API plait_status plait_trace_write_file(const plait_trace *dump, void *prefix);

/* Sends this process's dumps to `writer`, whether or not PLAIT_TRACE_PREFIX is set; NULL goes back
 * to files. Once it returns, the old writer is not running and is never called again.
 *
 * A writer runs on any thread, one call at a time. It must not wait for operations: a failing call,
 * and the process's exit, wait up to 5 seconds for it. */
PLAIT_API plait_status plait_trace_set_writer(plait_trace_writer *writer, void *context);

/* Dumps now, in this thread. PLAIT_ERR_USAGE if there is neither a writer nor PLAIT_TRACE_PREFIX,
 * or the process has had no communicator. */
PLAIT_API plait_status plait_trace_dump(void);

/* Fetches a dump of another process of this user and host, whatever its own threads are doing, and
 * passes it to `writer`, whose status it returns. That process also dumps to its own writer or
 * prefix, if it has one. PLAIT_ERR_PEER if it has no recorder, and PLAIT_ERR_TIMEOUT if it does not
 * answer for 5 seconds. */
PLAIT_API plait_status plait_trace_request(int pid, plait_trace_writer *writer, void *context);

#endif
