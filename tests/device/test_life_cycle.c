/* Conformance: back ends and devices, from start to stop. */
#include "conformance.h"
#include "support/probe.h"

#include <string.h>
#include <unistd.h>

static void devices_are_counted_and_named(player *me)
{
    (void)me;
    plait_device *device = test_device(), *again;
    const plait_device_kind kind = under_test->kind;
    const int index = plait_device_index(device);
    OK(plait_backend_load(kind));
    OK(plait_backend_start(kind, NULL));
    OK(plait_device_get(kind, index, &again));
    CHECK(again == device && plait_device_kind_of(device) == kind);
    CHECK(strcmp(plait_device_name(device), text("%s:%d", plait_device_kind_name(kind), index)) ==
          0);
    CHECK(strlen(plait_device_model(device)) > 0);

    FAILS(plait_device_get(kind, index + 1, &again), PLAIT_ERR_ARG, text("sees %d", index + 1));
    CHECK(again == NULL);
    FAILS(plait_device_get(kind, -1, &again), PLAIT_ERR_ARG, ":-1");
    FAILS(plait_device_get(3, 0, &again), PLAIT_ERR_ARG, "not a kind");
    FAILS(plait_device_get(kind, 0, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_device_count(kind, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_device_check((plait_device *)((char *)device + 8)), PLAIT_ERR_ARG, "not a device");
}

static void health_is_checked_over_a_list(player *me)
{
    (void)me;
    plait_device *device = test_device();
    const int indices[] = {0, plait_device_index(device), 98, 99};
    OK(plait_device_check(device));
    OK(plait_device_verify(under_test->kind, indices, 2));
    OK(plait_device_verify(under_test->kind, NULL, 0));
    FAILS(plait_device_verify(under_test->kind, indices, 4), PLAIT_ERR_ARG, ":98");
    FAILS(plait_device_verify(under_test->kind, NULL, 1), PLAIT_ERR_ARG, "indices");
    FAILS(plait_device_verify(under_test->kind, indices, -1), PLAIT_ERR_ARG, "count");
}

static void *work_unselected(void *device)
{
    plait_device *selected;
    FAILS(plait_device_selected(under_test->kind, &selected), PLAIT_ERR_USAGE,
          "plait_device_select");
    OK(plait_device_free(new_memory(device, 100)));
    OK(plait_stream_destroy(new_stream(device)));
    return NULL;
}

static void selection_belongs_to_a_thread_and_survives_calls(player *me)
{
    (void)me;
    plait_device *device = test_device(), *first, *selected;
    OK(plait_device_get(under_test->kind, 0, &first));
    OK(plait_device_select(device));
    OK(plait_device_selected(under_test->kind, &selected));
    CHECK(selected == device);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_unselected, device) == 0);
    pthread_join(thread, NULL);

    OK(plait_device_select(first));
    OK(plait_device_free(new_memory(device, 100)));
    OK(plait_device_selected(under_test->kind, &selected));
    CHECK(selected == first);
}

static int64_t property(plait_device *device, plait_property which)
{
    int64_t value;
    OK(plait_device_property(device, which, &value));
    return value;
}

static void properties_make_sense(player *me)
{
    (void)me;
    plait_device *device = test_device();
    const int64_t total = property(device, PLAIT_PROPERTY_MEMORY_BYTES);
    const int64_t spare = property(device, PLAIT_PROPERTY_FREE_BYTES);
    const int64_t cores = property(device, PLAIT_PROPERTY_CORES);
    CHECK(total >= (int64_t)(256 * MIB) && spare > 0 && spare <= total);
    CHECK(property(device, PLAIT_PROPERTY_CHIP) >= 0);

    int64_t value;
    FAILS(plait_device_property(device, 8, &value), PLAIT_ERR_ARG, "not a property");
    FAILS(plait_device_property(device, 0, NULL), PLAIT_ERR_ARG, "out");
    if (under_test->kind == PLAIT_DEVICE_CUDA)
        CHECK(property(device, PLAIT_PROPERTY_CAPABILITY) >= 50);
    else
        FAILS(plait_device_property(device, PLAIT_PROPERTY_CAPABILITY, &value),
              PLAIT_ERR_UNSUPPORTED, plait_device_name(device));

    if (under_test->kind == PLAIT_DEVICE_HOST || under_test->is_old) {
        FAILS(plait_device_attribute(device, 101, &value), PLAIT_ERR_UNSUPPORTED, "attribute");
    } else {
        OK(plait_device_attribute(device, under_test->kind == PLAIT_DEVICE_CUDA ? 16 : 101,
                                  &value));
        CHECK(value == cores && cores > 0);
    }
    if (under_test->kind != PLAIT_DEVICE_ASCEND)
        FAILS(plait_device_control(device, 3, NULL, 0), PLAIT_ERR_UNSUPPORTED, "only Ascend");
}

static void use_fully(plait_device *device)
{
    plait_stream *stream = new_stream(device);
    unsigned char *memory = new_memory(device, 4);
    _Atomic int calls = 0;
    OK(plait_device_fill(device, memory, 'x', 4, stream));
    OK(plait_stream_call(stream, add_one, &calls));
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(calls, 1);
    check_holds(device, memory, "xxxx", 4);
    OK(plait_device_free(memory));
}

static void a_reset_waits_for_its_users_and_takes_the_memory(player *me)
{
    (void)me;
    plait_device *device = test_device(), *selected;
    use_fully(device);
    plait_stream *stream = new_stream(device);
    plait_event *event = new_event(device);
    void *memory = new_memory(device, KIB), *pinned = new_pinned(device, KIB);
    OK(plait_device_select(device));

    FAILS(plait_device_reset(device), PLAIT_ERR_USAGE, "still has 2");
    OK(plait_stream_destroy(stream));
    FAILS(plait_backend_stop(under_test->kind), PLAIT_ERR_USAGE, "still has 1");
    OK(plait_event_destroy(event));
    OK(plait_device_fill(device, memory, 0, KIB, NULL));
    OK(plait_device_reset(device));
    OK(plait_device_reset(device));

    FAILS(plait_device_free(memory), PLAIT_ERR_ARG, "not live");
    FAILS(plait_pinned_free(pinned), PLAIT_ERR_ARG, "not live");
    FAILS(plait_device_selected(under_test->kind, &selected), PLAIT_ERR_USAGE, "has no");
    use_fully(device);
}

static void a_back_end_stops_and_starts_again(player *me)
{
    (void)me;
    plait_device *device = test_device();
    use_fully(device);
    FAILS(plait_backend_unload(under_test->kind), PLAIT_ERR_USAGE, "plait_backend_stop");
    OK(plait_backend_stop(under_test->kind));
    OK(plait_backend_stop(under_test->kind));
    OK(plait_backend_unload(under_test->kind));
    use_fully(device);
}

static void a_forked_child_is_told_what_it_lacks(player *me)
{
    (void)me;
    plait_device *device = test_device();
    plait_stream *stream = new_stream(device), *own;
    plait_event *event = new_event(device);
    const pid_t child = fork();
    if (child == 0) {
        FAILS(plait_stream_synchronize(stream), PLAIT_ERR_USAGE, "fork");
        FAILS(plait_event_synchronize(event), PLAIT_ERR_USAGE, "fork");
        if (under_test->kind != PLAIT_DEVICE_HOST)
            FAILS(plait_stream_create(device, &own), PLAIT_ERR_USAGE, "fork");
        use_fully(NULL);
        _exit(0);
    }
    check_child_succeeds(child);
    OK(plait_event_destroy(event));
    OK(plait_stream_destroy(stream));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(devices_are_counted_and_named),
        ALONE(health_is_checked_over_a_list),
        ALONE(selection_belongs_to_a_thread_and_survives_calls),
        ALONE(properties_make_sense),
        ALONE(a_reset_waits_for_its_users_and_takes_the_memory),
        ALONE(a_back_end_stops_and_starts_again),
        ALONE(a_forked_child_is_told_what_it_lacks),
    };
    return RUN_ON_EACH_BACKEND(tests, argv);
}
