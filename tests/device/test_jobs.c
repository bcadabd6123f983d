/* Conformance: what is built on devices, with several ranks on one of them. */
#include "conformance.h"
#include "doubles/machine.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 1100001 }; /* several pieces of any pipeline, and a short last one */

#define BYTES (COUNT * sizeof(int32_t))

static int32_t *new_numbers(plait_device *device, int32_t first, int32_t step)
{
    int32_t *numbers = (int32_t *)new_pinned(device, BYTES);
    for (int32_t i = 0; i < COUNT; i++)
        numbers[i] = first + i * step;
    return numbers;
}

/* Nothing waits on the host until the end, so each call must find its input in stream order. */
static void collectives_run_in_stream_order(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = new_stream(device);
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.device = device;
    plait_comm *comm = join_new(me, &options);
    const int32_t ranks = me->size, *input = new_numbers(device, me->rank, 1);
    unsigned char *memory = new_memory(device, BYTES), *all = new_memory(device, ranks * BYTES);

    OK(plait_device_copy(device, memory, BYTES, input, BYTES, PLAIT_COPY_HOST_TO_DEVICE, stream));
    OK(plait_all_reduce(comm, memory, memory, COUNT, PLAIT_I32, PLAIT_SUM, stream));
    OK(plait_all_gather(comm, memory, all, COUNT, PLAIT_I32, stream));
    OK(plait_reduce_scatter(comm, all, memory, COUNT, PLAIT_I32, PLAIT_SUM, stream));
    OK(plait_stream_destroy(stream));

    const int32_t sum_of_ranks = ranks * (ranks - 1) / 2;
    check_holds(device, memory, new_numbers(device, ranks * sum_of_ranks, ranks * ranks), BYTES);
    OK(plait_comm_destroy(comm));
}

static void a_pair_moves_device_memory(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = new_stream(device);
    plait_pair_root root;
    plait_pair *pair;
    if (me->rank == 0)
        OK(plait_pair_root_create(&root));
    share(me, 0, &root, sizeof(root));
    OK(plait_pair_create(&root, me->rank == 0 ? PLAIT_PAIR_SENDER : PLAIT_PAIR_RECEIVER, NULL,
                         &pair));

    const int32_t *input = new_numbers(device, 5, 3);
    void *memory = new_memory(device, BYTES);
    if (me->rank == 0) {
        OK(plait_device_copy(device, memory, BYTES, input, BYTES, PLAIT_COPY_HOST_TO_DEVICE,
                             stream));
        OK(plait_pair_send(pair, memory, COUNT, PLAIT_I32, stream));
    } else {
        OK(plait_device_fill(device, memory, 0, BYTES, stream));
        OK(plait_pair_recv(pair, memory, COUNT, PLAIT_I32, stream));
    }
    OK(plait_stream_destroy(stream));
    check_holds(device, memory, input, BYTES);
    meet(me);
    OK(plait_pair_destroy(pair));
}

enum { BLOCKS = 600, MOVED_BLOCKS = 400, RUN = 40, CUDA_NO_COMPILER = 221 };
enum { ALIGNED, UNALIGNED, NO_KERNEL }; /* variants */

/* More blocks than one batch holds, of which the first make one long copy. */
static void paged_blocks_are_pulled(player *me)
{
    if (me->variant == NO_KERNEL)
        double_fail("cuModuleLoadData", 0, CUDA_NO_COMPILER);
    plait_device *device = test_device();
    const size_t block = me->variant == UNALIGNED ? 1000 : 1040, bytes = BLOCKS * block;
    const plait_kv_key key = {.kind = PLAIT_KV_KEY_BLOCKS};
    const plait_kv_options options = {
        .size = sizeof(options), .id = me->rank, .listen = "127.0.0.1:0", .devices = &device};
    const plait_kv_cache_desc desc = {.size = sizeof(desc),
                                      .tensors = 1,
                                      .type = PLAIT_U8,
                                      .dims = 2,
                                      .shape = {BLOCKS, block},
                                      .placement = PLAIT_KV_ON_DEVICE,
                                      .paged = true};
    uint64_t here[MOVED_BLOCKS], there[MOVED_BLOCKS];
    plait_kv_move move = {.size = sizeof(move),
                          .local = {.blocks = here, .block_count = MOVED_BLOCKS},
                          .peer = 1,
                          .key = key,
                          .remote = {.blocks = there, .block_count = MOVED_BLOCKS}};
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    plait_kv *engine;
    void *memory;
    unsigned char *expected = allocate(2, bytes), *theirs = expected + bytes;
    fill_pattern(expected, bytes, me->rank);
    fill_pattern(theirs, bytes, 1);
    OK(plait_kv_create(&options, &engine));
    OK(plait_kv_alloc_cache(engine, &desc, &key, 1, NULL, &move.cache));
    OK(plait_kv_tensor(engine, move.cache, 0, 0, &memory));
    OK(plait_device_copy(device, memory, bytes, expected, bytes, PLAIT_COPY_HOST_TO_DEVICE, NULL));
    OK(plait_kv_describe(engine, &info));
    share(me, 1, info.address, sizeof(info.address));

    if (me->rank == 0) {
        for (size_t i = 0; i < MOVED_BLOCKS; i++) {
            here[i] = i < RUN ? i : RUN + i * 37 % (BLOCKS - RUN);
            there[i] = i < RUN ? i + 7 : i * 101 % BLOCKS;
            memcpy(expected + here[i] * block, theirs + there[i] * block, block);
        }
        OK(plait_kv_link(engine, 1, info.address, 0));
        OK(plait_kv_pull(engine, &move, NULL));
        if (strcmp(under_test->name, "cuda-double") == 0)
            CHECK_EQUAL(double_calls("cuLaunchKernel"), me->variant == ALIGNED ? 2 : 0);
    }
    meet(me);
    check_holds(device, memory, expected, bytes);
    OK(plait_kv_destroy(engine));
    free(expected);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(collectives_run_in_stream_order, 3, .unjoined = true),
        ALONE(collectives_run_in_stream_order), /* the only way to NCCL with one GPU */
        JOB(paged_blocks_are_pulled, 2, SHM, .unjoined = true, .variant = ALIGNED),
        JOB(paged_blocks_are_pulled, 2, SHM, .unjoined = true, .variant = UNALIGNED),
        JOB(paged_blocks_are_pulled, 2, SHM, .unjoined = true, .variant = NO_KERNEL),
        ON_BOTH_LINKS(a_pair_moves_device_memory, 2, .unjoined = true),
    };
    return RUN_ON_EACH_BACKEND(tests, argv);
}
