/* plait_mem_alloc, and running out of memory. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *churn(void *seed)
{
    enum { SLOTS = 32 };
    unsigned char *buffers[SLOTS] = {NULL};
    size_t sizes[SLOTS] = {0};
    uint64_t state = (uintptr_t)seed;
    for (int step = 0; step < 1000 + SLOTS; step++) {
        const size_t slot = step < 1000 ? random_below(&state, SLOTS) : (size_t)step - 1000;
        const unsigned char mark = slot + SLOTS * (uintptr_t)seed;
        unsigned char *old = buffers[slot];
        CHECK(old == NULL || (*old == mark && memcmp(old, old + 1, sizes[slot] - 1) == 0));
        OK(plait_mem_free(old));
        if (step >= 1000)
            continue;
        void *fresh;
        sizes[slot] = 1 + random_below(&state, (size_t)1 << random_below(&state, 20));
        OK(plait_mem_alloc(sizes[slot], &fresh));
        CHECK(fresh != NULL && (uintptr_t)fresh % 64 == 0);
        buffers[slot] = memset(fresh, mark, sizes[slot]);
    }
    return NULL;
}

static void buffers_are_aligned_and_apart(player *me)
{
    (void)me;
    pthread_t threads[3];
    for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void many_buffers_take_few_descriptors(player *me)
{
    (void)me;
    static void *buffers[3000];
    const int descriptors = count_descriptors();
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        OK(plait_mem_alloc(20000, &buffers[i]));
    CHECK(count_descriptors() - descriptors <= 16);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        OK(plait_mem_free(buffers[i]));
}

static void only_live_buffers_can_be_freed(player *me)
{
    void *buffer = me;
    OK(plait_mem_alloc(0, &buffer));
    CHECK(buffer == NULL);
    OK(plait_mem_free(NULL));
    FAILS(plait_mem_alloc(1, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_mem_free(me), PLAIT_ERR_ARG, "plait_mem_alloc");
    OK(plait_mem_alloc(1000, &buffer));
    FAILS(plait_mem_free((char *)buffer + 64), PLAIT_ERR_ARG, "plait_mem_alloc");
    OK(plait_mem_free(buffer));
    FAILS(plait_mem_free(buffer), PLAIT_ERR_ARG, "plait_mem_alloc");
}

/* A buffer from before any group existed, and ones that need new shared files afterwards. */
static void buffers_serve_any_communicator(player *me)
{
    const size_t count = 50000;
    void *early;
    OK(plait_mem_alloc(count * sizeof(int), &early));
    for (int round = 0; round < 3; round++) {
        plait_comm *comm = join_new(me, NULL);
        void *late;
        OK(plait_mem_alloc((size_t)(1 + 70 * round) * MIB, &late));
        int *send = early, *recv = late;
        for (size_t i = 0; i < count; i++)
            send[i] = (int)i + round;
        OK(plait_all_reduce(comm, send, recv, count, PLAIT_I32, PLAIT_SUM, NULL));
        OK(plait_all_reduce(comm, recv, send, count, PLAIT_I32, PLAIT_SUM, NULL));
        for (size_t i = 0; i < count; i++)
            CHECK_EQUAL(send[i], ((int)i + round) * me->size * me->size);
        OK(plait_mem_free(late));
        OK(plait_comm_destroy(comm));
    }
    OK(plait_mem_free(early));
}

static size_t mapped_bytes(const char *access)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    size_t bytes = 0;
    for (char line[1024], *rest; fgets(line, sizeof(line), maps) != NULL;) {
        const size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strstr(rest, "/memfd:") != NULL && strncmp(rest + 1, access, strlen(access)) == 0)
            bytes += end - start;
    }
    fclose(maps);
    return bytes;
}

static void peers_read_in_place_and_cannot_write(player *me)
{
    const size_t bytes = 32 * MIB;
    void *buffer = NULL;
    if (me->rank == 0)
        OK(plait_mem_alloc(bytes, &buffer));
    else
        buffer = allocate(bytes, 1);
    OK(plait_broadcast(me->comm, buffer, buffer, bytes, PLAIT_U8, 0, NULL));
    if (me->rank == 0) {
        meet(me);
        OK(plait_mem_free(buffer));
        return;
    }
    CHECK(mapped_bytes("r--s") >= bytes);
    CHECK(mapped_bytes("rw-s") < bytes);
    meet(me);
    free(buffer);
}

static void a_forked_child_shares_buffers(player *me)
{
    (void)me;
    void *buffer;
    OK(plait_mem_alloc(1, &buffer));
    *(char *)buffer = 1;
    const pid_t child = fork();
    if (child == 0)
        _exit(++*(char *)buffer != 2);
    check_child_succeeds(child);
    CHECK_EQUAL(*(char *)buffer, 2);
    OK(plait_mem_free(buffer));
}

static void keep_bytes(size_t bytes, void *kept)
{
    *(size_t *)kept = bytes;
}

static void the_observer_hears_of_failed_allocations(player *me)
{
    static const size_t too_much[] = {(size_t)1 << 50, SIZE_MAX / 2, SIZE_MAX - 1, SIZE_MAX};
    size_t heard = 0;
    void *buffer;
    plait_set_nomem_observer(keep_bytes, &heard);
    for (size_t i = 0; i < COUNT_OF(too_much); i++) {
        buffer = me;
        FAILS(plait_mem_alloc(too_much[i], &buffer), PLAIT_ERR_NOMEM, "plait_mem_alloc", "memory");
        CHECK(buffer == NULL && heard >= too_much[i]);
    }
    heard = 0;
    check_each_kind(me->comm, 100 * KIB);
    plait_set_nomem_observer(NULL, NULL);
    FAILS(plait_mem_alloc(SIZE_MAX, &buffer), PLAIT_ERR_NOMEM, "memory");
    CHECK_EQUAL(heard, 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(buffers_are_aligned_and_apart),
        ALONE(many_buffers_take_few_descriptors),
        ALONE(only_live_buffers_can_be_freed),
        ON_MAIN_LAYOUTS(buffers_serve_any_communicator, 2, .unjoined = true),
        JOB(peers_read_in_place_and_cannot_write, 2, SHM),
        ALONE(a_forked_child_shares_buffers),
        JOB(the_observer_hears_of_failed_allocations, 2, SHM),
    };
    return RUN_JOBS(tests, argv);
}
