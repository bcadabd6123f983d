/* The imaginary machine behind the doubles of the vendors' libraries. The CPU faults on its memory,
 * its streams run late, and any call can be made to fail. It shows that plait keeps its side of
 * each vendor's rules, and nothing about hardware. */
#ifndef TESTS_DOUBLES_MACHINE_H
#define TESTS_DOUBLES_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

typedef enum double_vendor { DOUBLE_CUDA, DOUBLE_ACL, DOUBLE_VENDORS } double_vendor;

enum { DOUBLE_DEVICES = 4 }; /* of each vendor; the same ones in every process */

#define DOUBLE_DEVICE_BYTES ((size_t)4 << 30)

/* ---- For tests ---- */

/* After `skip` more good calls of that name, one returns `code`. */
void double_fail(const char *call, long skip, int code);

long double_calls(const char *call);

/* Has the `skip`th call from now, of any name, return `code`. True if the last such plan came to
 * pass. A negative `skip` plans nothing. */
bool double_fail_any(long skip, int code);

/* The device's streams stop for good, and its calls fail from now on. */
void double_fault(double_vendor vendor, int device);

/* Each device runs the work of all its streams in the order of queueing, as CUDA may. */
void double_use_one_queue(void);

/* Allocations, pinned ranges, imports, streams, events, notifies and references to devices. */
long double_live_objects(void);

/* ---- For doubles ---- */

/* Counts the call, and returns the code that it must fail with, or 0. */
int double_injected(const char *call);

#define MAY_FAIL()                                                                                 \
    const int injected = double_injected(__func__);                                                \
    if (injected != 0)                                                                             \
    return injected

/* Ends the process, for a misuse that the real library would not report. */
__attribute__((format(printf, 1, 2), noreturn)) void double_abort(const char *format, ...);

/* This thread's device, or -1. */
int double_current_device(double_vendor vendor);

bool double_has_fault(double_vendor vendor, int device);

/* The device that holds this address, or -1. */
int double_device_of(const void *memory);

/* Where the CPU can reach device memory. It aborts unless all the bytes are in one allocation. */
void *double_view(const void *memory, size_t bytes);

/* Has the stream's thread call `run`, which may block. NULL is the current device's default stream.
 * It blocks while the stream is full, and is false if that is not a live stream. */
bool double_enqueue(double_vendor vendor, void *stream, void (*run)(void *), void *argument);

#endif
