/* What the operating system knows about this process. */
#ifndef TESTS_SUPPORT_PROBE_H
#define TESTS_SUPPORT_PROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

int count_entries(const char *path);
int count_descriptors(void);
int count_threads(void);

/* Lines of the file that contain `words`. */
int count_lines(const char *path, const char *words);

/* The number after `field`, such as "RssShmem:", in a file like /proc/self/status. */
unsigned long long read_field(const char *path, const char *field, int base);

/* Bytes that malloc has given out and not got back. */
size_t heap_in_use(void);

/* Of all threads. */
double cpu_seconds(void);

/* A TCP port that nothing uses on either loopback address. It stays bound, so that the kernel gives
 * it to nobody else, but a listener that sets SO_REUSEADDR can take it. */
int reserve_port(void);

bool process_is_stopped(pid_t pid);

/* Waits for a child of this process, and fails unless it exits with 0. */
void check_child_succeeds(pid_t child);

/* Runs a program from the PATH, given as words and a NULL, and fails unless it exits with 0. */
void run_program(const char *const *words);

#endif
