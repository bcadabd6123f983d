/* Several threads use one KV engine, or one pair, at once. Rank 0 owns the far memory. */
#include "kv/rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { WORKERS = 3, ROUNDS = 8, BYTES = 64 << 10 };

typedef struct worker {
    int number;
    void *shared;
    pthread_t thread;
} worker;

static void run_workers(void *(*work)(void *), void *shared)
{
    worker all[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        all[i] = (worker){.number = i, .shared = shared};
        CHECK(pthread_create(&all[i].thread, NULL, work, &all[i]) == 0);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(all[i].thread, NULL);
}

/* ---- Engines ---- */

#define DESC SLOTS(2, 1, BYTES / 2)

typedef struct engine_scene {
    rig rig;
    image *sources[WORKERS], *sinks[WORKERS];
} engine_scene;

static void churn_a_cache(const rig *r, uint64_t number)
{
    uint64_t cache;
    OK(plait_kv_alloc_cache(r->engine, &DESC, &REQUEST(number), 1, KEY_OPTIONS(.lease_ms = 1),
                            &cache));
    CHECK(info_of(r).caches > WORKERS);
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    OK(plait_kv_next_event(r->engine, 1, &event));
    OK(plait_kv_free_cache(r->engine, cache));
}

static void *wait_for_transfer(void *transfer)
{
    const plait_status status = plait_kv_transfer_wait(transfer);
    CHECK(status == PLAIT_OK || status == PLAIT_ERR_ABORTED);
    return NULL;
}

/* Once it has ended, the cache is this thread's to write. */
static void cancel_a_pull(const rig *r, const plait_kv_move *move, const image *sink)
{
    plait_kv_transfer *transfer;
    OK(plait_kv_pull(r->engine, move, &transfer));
    pthread_t other;
    CHECK(pthread_create(&other, NULL, wait_for_transfer, transfer) == 0);
    OK(plait_kv_transfer_cancel(transfer));
    wait_for_transfer(transfer);
    store(r, sink);
    pthread_join(other, NULL);
    plait_kv_transfer_free(transfer);
}

static void *use_engine(void *argument)
{
    const worker *self = argument;
    const engine_scene *s = self->shared;
    const image *sink = s->sinks[self->number];
    for (int round = 0; round < ROUNDS; round++) {
        churn_a_cache(&s->rig, round * WORKERS + self->number);
        if (sink == NULL)
            continue;
        const int far = (self->number + round) % WORKERS;
        const plait_kv_move *move = MOVE(.cache = sink->cache, .key = BY_ID(1 + far));
        cancel_a_pull(&s->rig, move, sink);
        OK(plait_kv_pull(s->rig.engine, move, NULL));
        image expected = *s->sources[far];
        expected.cache = sink->cache;
        check_cache(&s->rig, &expected);
        OK(plait_kv_notify(s->rig.engine, 0, &round, sizeof(round), NULL));
    }
    return NULL;
}

static void threads_share_an_engine(player *me)
{
    engine_scene s = {.rig = rig_open(me, (plait_kv_options){0})};
    for (int i = 0; i < WORKERS; i++) {
        s.sources[i] = (me->rank == 0 ? new_cache : imagine)(&s.rig, DESC, i);
        s.sinks[i] = me->rank == 1 ? new_cache(&s.rig, DESC, WORKERS + i) : NULL;
    }
    meet(me);
    run_workers(use_engine, &s);
    rig_close(&s.rig);
}

/* ---- Pairs. Each message, and each worker's part of the segment, repeats one byte. ---- */

typedef struct pair_scene {
    plait_pair *pair;
    uint64_t remote;
    int received[WORKERS];
} pair_scene;

static void check_repeats(const unsigned char *bytes, int value)
{
    CHECK(bytes[0] == value && memcmp(bytes, bytes + 1, BYTES - 1) == 0);
}

static void *send_messages(void *argument)
{
    const worker *self = argument;
    const pair_scene *s = self->shared;
    for (int round = 0; round < ROUNDS; round++) {
        void *buffer;
        OK(plait_mem_alloc(BYTES, &buffer));
        memset(buffer, round * WORKERS + self->number, BYTES);
        plait_segment segment;
        OK(plait_segment_register(buffer, BYTES, PLAIT_ACCESS_READ_ONLY, &segment));
        OK(plait_pair_send(s->pair, buffer, BYTES, PLAIT_U8, NULL));
        OK(plait_segment_unregister(&segment));
        OK(plait_mem_free(buffer));
    }
    return NULL;
}

static void *receive_and_read(void *argument)
{
    const worker *self = argument;
    pair_scene *s = self->shared;
    void *buffer = allocate(1, BYTES);
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    const plait_batch_entry part = {s->remote + (size_t)self->number * BYTES, &buffer,
                                    &(size_t){BYTES}, 1, PLAIT_U8};
    for (int round = 0; round < ROUNDS; round++) {
        OK(plait_pair_recv(s->pair, buffer, BYTES, PLAIT_U8, NULL));
        check_repeats(buffer, *(unsigned char *)buffer);
        s->received[self->number] |= 1 << *(unsigned char *)buffer;
        OK(plait_pair_scatter_read(s->pair, &part, 1, stream));
        OK(plait_pair_async_error(s->pair));
        OK(plait_stream_synchronize(stream));
        check_repeats(buffer, 100 + self->number);
    }
    OK(plait_stream_destroy(stream));
    free(buffer);
    return NULL;
}

static void threads_share_a_pair(player *me)
{
    plait_pair_root root;
    plait_segment segment;
    char *parts = allocate(WORKERS, BYTES);
    for (size_t i = 0; i < WORKERS; i++)
        memset(parts + i * BYTES, 100 + (int)i, BYTES);
    if (me->rank == 0) {
        OK(plait_pair_root_create(&root));
        OK(plait_segment_register(parts, (size_t)WORKERS * BYTES, PLAIT_ACCESS_READ_ONLY,
                                  &segment));
    }
    share(me, 0, &root, sizeof(root));
    share(me, 0, &segment, sizeof(segment));

    pair_scene s = {0};
    OK(plait_pair_create(&root, me->rank == 0 ? PLAIT_PAIR_SENDER : PLAIT_PAIR_RECEIVER, NULL,
                         &s.pair));
    if (me->rank == 1)
        OK(plait_pair_import(s.pair, &segment, &s.remote, NULL));
    run_workers(me->rank == 0 ? send_messages : receive_and_read, &s);
    int received = 0;
    for (int i = 0; i < WORKERS; i++)
        received |= s.received[i];
    CHECK_EQUAL(received, me->rank == 1 ? (1 << ROUNDS * WORKERS) - 1 : 0);

    meet(me);
    OK(plait_pair_destroy(s.pair));
    if (me->rank == 0)
        OK(plait_segment_unregister(&segment));
    free(parts);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_ALL_PATHS(threads_share_an_engine, 2),
        KV_JOB(threads_share_an_engine, 2, THREADS, .variant = REGISTERED),
        ON_BOTH_LINKS(threads_share_a_pair, 2, .unjoined = true),
        JOB(threads_share_a_pair, 2, THREADS, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}
