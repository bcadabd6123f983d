/* Assertions for any thread of a forked rank, where cmocka's own would jump into a copy of the test
 * runner. A failure prints what went wrong and ends the process. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <plait/plait.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(got, expected)                                                                 \
    check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(expected))

#define OK(call) check_status(__FILE__, __LINE__, #call, call, PLAIT_OK, (const char *[]){NULL})

/* FAILS(call, status, words...): plait_last_error must contain all of the words. */
#define FAILS(call, status, ...)                                                                   \
    check_status(__FILE__, __LINE__, #call, call, status, (const char *[]){__VA_ARGS__, NULL})

enum { NOTE_BYTES = 256 };

/* Says what this thread is doing, to be shown if it fails or hangs. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Names this thread in failures, and keeps its notes in `place`. */
void check_as_rank(int rank, char place[NOTE_BYTES]);

/* Formats into one of a few buffers of this thread's, which are used in turn. */
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);

__attribute__((format(printf, 3, 4), noreturn)) void check_failed(const char *file, int line,
                                                                  const char *format, ...);
void check_equal(const char *file, int line, const char *what, long long got, long long expected);
void check_status(const char *file, int line, const char *call, plait_status got,
                  plait_status expected, const char *const *words);

/* Zeroed; it fails the test rather than return NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t bytes_each);

/* Likewise, but shared with the processes forked afterwards; munmap frees it. */
__attribute__((returns_nonnull)) void *allocate_shared(size_t bytes);

#endif
