/* Conformance: what is built on devices, with several ranks on one of them. */
#include "conformance.h"

enum { COUNT = 700001 }; /* several pieces of any pipeline, and a short last one */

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
    OK(plait_pair_create(&root, me->rank == 0 ? PLAIT_SENDER : PLAIT_RECEIVER, NULL, &pair));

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

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(collectives_run_in_stream_order, 3, .unjoined = true),
        ON_BOTH_LINKS(a_pair_moves_device_memory, 2, .unjoined = true),
    };
    return RUN_ON_EACH_BACKEND(tests, argv);
}
