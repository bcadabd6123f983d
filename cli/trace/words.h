/* Building the sentences of a diagnosis. */
#ifndef CLI_TRACE_WORDS_H
#define CLI_TRACE_WORDS_H

#include "trace/job.h"

typedef struct words {
    char text[2048];
} words;

/* Cuts what does not fit. */
__attribute__((format(printf, 2, 3))) void append(words *to, const char *format, ...);

/* Prints a line, in which control characters from a dump cannot reach the terminal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* "rank 2 (pid 4242 on node7)" */
words name_seat(const group *g, int seat);

/* "ranks 0-2, 5", or for one seat as above. A NULL `seats` means all. */
words name_seats(const group *g, const int *seats, int count);

/* "call 7, barrier()" or "recv(count 4, f32) from rank 1 with tag 0" */
words name_entry(const group *g, const entry *e);

#endif
