#include "conformance.h"

#include "doubles/use.h"
#include "support/random.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const subject subjects[] = {
    {"host", .kind = PLAIT_DEVICE_HOST},
    {"cuda-double", PLAIT_DEVICE_CUDA, .doubles = {"libcuda.so.1", "libnccl.so.2"}},
    {"acl-double", PLAIT_DEVICE_ASCEND, .doubles = {"libacl_rt.so", "libruntime.so", "libhccl.so"}},
    {"old-acl-double", PLAIT_DEVICE_ASCEND, {"old/libascendcl.so", "libruntime.so"}, true},
    {"cuda", .kind = PLAIT_DEVICE_CUDA},
    {"ascend", .kind = PLAIT_DEVICE_ASCEND},
};

const subject *under_test;

/* A child asks, since a vendor's runtime does not survive the forks to come. */
static bool is_present(const subject *s)
{
    if (s->kind == PLAIT_DEVICE_HOST || s->doubles[0] != NULL)
        return true;
    const pid_t child = fork();
    if (child == 0) {
        int count;
        if (plait_device_count(s->kind, &count) != PLAIT_OK)
            dprintf(STDOUT_FILENO, "Not on this machine: %s\n", plait_last_error());
        _exit(count == 0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status) == 0;
}

int run_on_each_backend(const struct CMUnitTest *tests, size_t count, const char *pattern)
{
    const char *only = getenv("TEST_BACKEND");
    int failed = 0, ran = 0;
    cmocka_set_test_filter(pattern);
    for (under_test = subjects; under_test < subjects + COUNT_OF(subjects); under_test++) {
        if (only != NULL ? strcmp(only, under_test->name) != 0 : !is_present(under_test))
            continue;
        dprintf(STDOUT_FILENO, "On %s:\n", under_test->name);
        failed += _cmocka_run_group_tests(under_test->name, tests, count, NULL, NULL);
        ran++;
    }
    if (ran == 0)
        FAIL("TEST_BACKEND is %s, which is no back end", only);
    return failed != 0;
}

plait_device *test_device(void)
{
    for (size_t i = 0; i < COUNT_OF(under_test->doubles) && under_test->doubles[i] != NULL; i++)
        use_double(under_test->doubles[i]);
    setenv("PLAIT_HOST_DEVICES", "3", false);
    int count;
    plait_device *device;
    OK(plait_device_count(under_test->kind, &count));
    OK(plait_device_get(under_test->kind, count - 1, &device));
    return device;
}

plait_device *owner_of(const void *memory)
{
    plait_device *owner;
    OK(plait_device_of(memory, &owner));
    return owner;
}

plait_stream *new_stream(plait_device *device)
{
    plait_stream *stream;
    OK(plait_stream_create(device, &stream));
    return stream;
}

plait_event *new_event(plait_device *device)
{
    plait_event *event;
    OK(plait_event_create(device, &event));
    return event;
}

unsigned char *new_memory(plait_device *device, size_t bytes)
{
    void *memory;
    OK(plait_device_alloc(device, bytes, PLAIT_PAGES_HUGE_FIRST, &memory));
    return memory;
}

unsigned char *new_pinned(plait_device *device, size_t bytes)
{
    void *memory;
    OK(plait_pinned_alloc(device, bytes, &memory));
    return memory;
}

static void pass_gate(void *gate)
{
    sem_wait(gate);
}

void hold(plait_stream *stream, sem_t *gate)
{
    sem_init(gate, 0, 0);
    OK(plait_stream_call(stream, pass_gate, gate));
}

bool is_done(plait_stream *stream, uint32_t wait_ms)
{
    bool done;
    OK(plait_stream_test(stream, wait_ms, &done));
    return done;
}

void add_one(void *number)
{
    ++*(atomic_int *)number;
}

void fill_pattern(unsigned char *bytes, size_t count, uint64_t seed)
{
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        const uint64_t word = mix(mix(seed, 0), at);
        memcpy(bytes + at, &word, count - at < sizeof(word) ? count - at : sizeof(word));
    }
}

void check_holds(plait_device *device, const void *memory, const void *expected, size_t bytes)
{
    unsigned char *got = allocate(bytes, 1);
    OK(plait_device_copy(device, got, bytes, memory, bytes, PLAIT_COPY_DEVICE_TO_HOST, NULL));
    for (size_t i = 0; i < bytes; i++)
        if (got[i] != ((const unsigned char *)expected)[i])
            FAIL("byte %zu of %zu is %d, not %d", i, bytes, got[i],
                 ((const unsigned char *)expected)[i]);
    free(got);
}
