/* Carries the ranks' stdout and stderr, and the launcher's notes, to the launcher's own. A thread
 * does the writing, so a slow reader holds up the ranks that write but never their supervision. */
#ifndef CLI_LAUNCH_OUTPUT_H
#define CLI_LAUNCH_OUTPUT_H

#include "launch.h"

enum { OUTPUT_STREAMS = 2 }; /* stdout, then stderr */

typedef struct output output;

/* Returns NULL after saying what went wrong. */
output *output_create(const job_spec *job);

/* Sets the descriptors that a rank is to write to, which the caller closes. Without labels it sets
 * none. After output_start they take the place of the rank's old ones. False with errno set. */
bool output_connect(output *out, int local_rank, int streams[OUTPUT_STREAMS]);

/* False after saying what went wrong. */
bool output_start(output *out);

/* Queues a line for stderr, behind what the ranks have written so far. It never blocks. */
void output_note(output *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Has the thread write what is left and end. It raises SIGCHLD when output_is_done. */
void output_close(output *out);
bool output_is_done(const output *out);

/* Once done. False if output was lost, other than to a reader that left. */
bool output_destroy(output *out);

#endif
