/* Runs a table of tests on every back end that is present: the host, each double, and any hardware.
 * TEST_BACKEND picks one by name, such as "cuda" or "old-acl-double", which must then be there. */
#ifndef TESTS_DEVICE_CONFORMANCE_H
#define TESTS_DEVICE_CONFORMANCE_H

#include "support/job.h"

#include <semaphore.h>

typedef struct subject {
    const char *name;
    plait_device_kind kind;
    const char *doubles[3]; /* files to load */
    bool is_old;            /* it lacks the optional calls */
} subject;

extern const subject *under_test;

int run_on_each_backend(const struct CMUnitTest *tests, size_t count, const char *pattern);

#define RUN_ON_EACH_BACKEND(tests, argv) run_on_each_backend(tests, COUNT_OF(tests), (argv)[1])

/* The back end's last device, since 0 could be right by accident. */
plait_device *test_device(void);

plait_device *owner_of(const void *memory);
plait_stream *new_stream(plait_device *device);
plait_event *new_event(plait_device *device);
unsigned char *new_memory(plait_device *device, size_t bytes);
unsigned char *new_pinned(plait_device *device, size_t bytes);

/* The stream goes no further until sem_post. */
void hold(plait_stream *stream, sem_t *gate);

bool is_done(plait_stream *stream, uint32_t wait_ms);

/* For an atomic_int. */
void add_one(void *number);

void fill_pattern(unsigned char *bytes, size_t count, uint64_t seed);

/* Fails unless the device's memory holds these bytes. */
void check_holds(plait_device *device, const void *memory, const void *expected, size_t bytes);

#endif
