/* What needs a double: missing libraries, failing calls, faults, and an application that uses the
 * vendor's library beside plait. */
#include "conformance.h"
#include "doubles/use.h"
#include "support/network.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CUDA, ACL, OLD_ACL }; /* variants */

static void *library;

/* The application's own call to the vendor. */
#define VENDOR(name, parameters, ...)                                                              \
    CHECK_EQUAL(((int(*) parameters)dlsym(library, #name))(__VA_ARGS__), 0)

static plait_device_kind load(const player *me)
{
    const char *files[] = {"libcuda.so.1", "libacl_rt.so", "old/libascendcl.so"};
    library = use_double(files[me->variant]);
    if (me->variant != CUDA)
        use_double("libruntime.so");
    return me->variant == CUDA ? PLAIT_DEVICE_CUDA : PLAIT_DEVICE_ASCEND;
}

static plait_device *device_number(const player *me, int index)
{
    plait_device *device;
    OK(plait_device_get(load(me), index, &device));
    return device;
}

static double_vendor vendor_of(const player *me)
{
    return me->variant == CUDA ? DOUBLE_CUDA : DOUBLE_ACL;
}

/* ---- Loading ---- */

static void find_fact(const plait_fact *fact, void *wanted)
{
    const char **name_then_value = wanted;
    if (strcmp(fact->section, "devices") == 0 && strcmp(fact->name, name_then_value[0]) == 0)
        name_then_value[1] = text("%s", fact->value);
}

static void check_fact(const char *name, const char *start)
{
    const char *wanted[] = {name, ""};
    OK(plait_describe(find_fact, wanted));
    if (strncmp(wanted[1], start, strlen(start)) != 0)
        FAIL("%s is \"%s\", not \"%s...\"", name, wanted[1], start);
}

static void a_missing_symbol_is_explained_until_a_new_try(player *me)
{
    void *old = use_double("old/libcuda.so.1");
    int count = 1;
    for (int i = 0; i < 2; i++)
        FAILS(plait_device_count(PLAIT_DEVICE_CUDA, &count), PLAIT_ERR_UNSUPPORTED,
              "CUDA is unavailable, because libcuda.so.1 lacks cuGetErrorString");
    CHECK_EQUAL(count, 0);
    check_fact("cuda", "unavailable, because libcuda.so.1 lacks");

    dlclose(old);
    load(me);
    FAILS(plait_backend_load(PLAIT_DEVICE_CUDA), PLAIT_ERR_UNSUPPORTED, "lacks");
    OK(plait_backend_unload(PLAIT_DEVICE_CUDA));
    check_fact("cuda", "available, with 4 devices");
    check_fact("cuda:3", "Test double of a GPU");
}

static void a_driver_without_devices_is_explained(player *me)
{
    const plait_device_kind kind = load(me);
    const char *call = me->variant == CUDA ? "cuInit" : "aclrtGetDeviceCount";
    const int code = me->variant == CUDA ? 100 : 207004;
    double_fail(call, 0, code);
    check_fact(plait_device_kind_name(kind), text("unavailable, because %s failed", call));
    double_fail(call, 0, code);
    FAILS(plait_backend_start(kind, NULL), PLAIT_ERR_UNSUPPORTED, text("%d", code), "smi");
    OK(plait_backend_start(kind, NULL));
}

/* ---- Beside the application ---- */

static void *allocate_as_application(const player *me, int index)
{
    void *memory, *context;
    if (me->variant == CUDA) {
        VENDOR(cuInit, (unsigned), 0);
        VENDOR(cuDevicePrimaryCtxRetain, (void **, int), &context, index);
        VENDOR(cuCtxSetCurrent, (void *), context);
        VENDOR(cuMemAlloc_v2, (unsigned long long *, size_t), (unsigned long long *)&memory, KIB);
    } else {
        VENDOR(aclInit, (const char *), NULL);
        VENDOR(aclrtSetDevice, (int), index);
        VENDOR(aclrtMalloc, (void **, size_t, int), &memory, KIB, 0);
    }
    return memory;
}

static void *find_owner(void *memory)
{
    return owner_of(memory);
}

static void the_applications_device_and_memory_are_respected(player *me)
{
    const plait_device_kind kind = load(me);
    void *memory = allocate_as_application(me, 2), *found;
    plait_device *device = owner_of(memory), *selected;
    CHECK(plait_device_kind_of(device) == kind && plait_device_index(device) == 2);
    CHECK(owner_of(me) == NULL);
    if (me->variant != OLD_ACL) { /* which cannot say, so the thread's device is taken */
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, find_owner, memory) == 0);
        pthread_join(thread, &found);
        CHECK(found == device);
    }

    OK(plait_device_fill(device, memory, 'k', KIB, NULL));
    OK(plait_stream_destroy(new_stream(device_number(me, 1))));
    OK(plait_device_selected(kind, &selected));
    CHECK(selected == device);

    OK(plait_backend_stop(kind));
    CHECK(*(char *)double_view(memory, KIB) == 'k');
    CHECK_EQUAL(double_calls("aclFinalize"), 0);
    CHECK_EQUAL(double_live_objects(), 2); /* its reference and its memory */
}

/* In a /dev that only this process sees. */
static void pretend_to_have_a_driver(const player *me)
{
    leave_the_real_network();
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount("none", "/dev", "tmpfs", 0, NULL) == 0);
    CHECK(mknod(me->variant == CUDA ? "/dev/nvidiactl" : "/dev/davinci_manager", S_IFREG, 0) == 0);
}

static void a_library_that_is_loaded_late_is_noticed(player *me)
{
    pretend_to_have_a_driver(me);
    CHECK(owner_of(me) == NULL);
    const plait_device_kind kind = load(me);
    CHECK(owner_of(me) == NULL);
    CHECK_EQUAL(double_calls("cuInit") + double_calls("aclInit"), 0);
    const plait_device *device = owner_of(allocate_as_application(me, 3));
    CHECK(plait_device_kind_of(device) == kind && plait_device_index(device) == 3);
}

static void acl_is_finalized_by_whoever_started_it(player *me)
{
    const plait_device_kind kind = load(me);
    FAILS(plait_backend_start(kind, "absent.json"), PLAIT_ERR_UNSUPPORTED, "100003", "absent.json");
    plait_device *device = device_number(me, 1);
    for (int i = 0; i < 3; i++)
        OK(plait_device_select(device));
    OK(plait_backend_stop(kind));
    CHECK_EQUAL(double_calls("aclFinalize"), 1);
    CHECK_EQUAL(double_live_objects(), 0);
}

static void *create_as_application(const player *me, plait_device *device)
{
    void *native;
    OK(plait_device_select(device));
    if (me->variant == CUDA)
        VENDOR(cuStreamCreate, (void **, unsigned), &native, 0);
    else
        VENDOR(aclrtCreateStream, (void **), &native);
    return native;
}

static void check_is_one(void *number)
{
    CHECK_EQUAL(*(atomic_int *)number, 1);
    add_one(number);
}

static void a_wrapped_stream_stays_the_applications(player *me)
{
    plait_device *device = device_number(me, 1);
    void *native = create_as_application(me, device);
    if (me->variant == ACL)
        VENDOR(aclrtSubscribeReport, (uint64_t, void *), pthread_self(), native);
    plait_stream *stream;
    atomic_int number = 0;
    if (me->variant == CUDA)
        FAILS(plait_stream_wrap(device_number(me, 0), native, &stream), PLAIT_ERR_ARG, "cuda:0");
    OK(plait_stream_wrap(device, native, &stream));
    CHECK(plait_stream_native(stream) == native);

    sem_t gate;
    hold(stream, &gate);
    OK(plait_stream_call(stream, add_one, &number));
    CHECK(double_enqueue(vendor_of(me), native, check_is_one, &number));
    let_others_wait();
    sem_post(&gate);
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(number, 2);
    CHECK(double_enqueue(vendor_of(me), native, add_one, &number));
    EVENTUALLY(atomic_load(&number) == 3);
}

static void *wrap_per_thread_stream(void *device)
{
    plait_stream *stream;
    OK(plait_stream_wrap(device, (void *)2, &stream));
    return stream;
}

static void each_thread_has_its_own_per_thread_stream(player *me)
{
    plait_device *device = device_number(me, 0);
    void *own = wrap_per_thread_stream(device), *other;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wrap_per_thread_stream, device) == 0);
    pthread_join(thread, &other);
    CHECK(own != other && wrap_per_thread_stream(device) == own);
}

static void a_graph_capture_is_refused(player *me)
{
    plait_device *device = device_number(me, 0);
    plait_stream *stream = new_stream(device);
    void *native = plait_stream_native(stream), *graph;
    atomic_int calls = 0;
    OK(plait_device_select(device));
    VENDOR(cuStreamBeginCapture_v2, (void *, unsigned), native, 0);
    FAILS(plait_stream_call(stream, add_one, &calls), PLAIT_ERR_UNSUPPORTED, "graph");
    VENDOR(cuStreamEndCapture, (void *, void **), native, &graph);
    OK(plait_stream_call(stream, add_one, &calls));
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(calls, 1);
}

/* ---- What reaches the vendor ---- */

static void scattered_copies_are_merged_and_batched(player *me)
{
    enum { BLOCKS = 600, BLOCK = 8, BYTES = BLOCKS * BLOCK };
    plait_device *device = device_number(me, 2);
    plait_stream *stream = me->variant == CUDA ? new_stream(device) : NULL;
    const char *batch = me->variant == CUDA ? "cuMemcpyBatchAsync_v2" : "aclrtMemcpyBatch";
    const char *single = me->variant == CUDA ? "cuMemcpyAsync" : "aclrtMemcpy";
    unsigned char *memory = new_memory(device, BYTES), *host = new_pinned(device, BYTES);
    unsigned char expected[BYTES];
    plait_copy copies[BLOCKS];
    for (int refused = 0; refused <= 1; refused++) {
        fill_pattern(host, BYTES, refused);
        for (size_t i = 0; i < BLOCKS; i++) { /* 300 runs of two */
            const size_t place = (BLOCKS - 2 - i / 2 * 2 + i % 2) * BLOCK;
            copies[i] = (plait_copy){memory + place, BLOCK, host + i * BLOCK, BLOCK};
            memcpy(expected + place, copies[i].from, BLOCK);
        }
        if (refused)
            double_fail(batch, 1, me->variant == CUDA ? 801 : 207000);
        const long batches = double_calls(batch), singles = double_calls(single);
        OK(plait_device_copy_batch(device, copies, BLOCKS, PLAIT_COPY_HOST_TO_DEVICE, NULL,
                                   stream));
        CHECK_EQUAL(double_calls(batch) - batches, 2);
        CHECK_EQUAL(double_calls(single) - singles, refused ? 300 - 256 : 0);
        if (stream != NULL)
            OK(plait_stream_synchronize(stream));
        check_holds(device, memory, expected, BYTES);
    }

    size_t failed;
    copies[401].capacity = copies[401].bytes = BYTES; /* only the vendor knows that it overruns */
    FAILS(
        plait_device_copy_batch(device, copies, BLOCKS, PLAIT_COPY_HOST_TO_DEVICE, &failed, stream),
        PLAIT_ERR_ARG, "copy 401");
    CHECK_EQUAL(failed, 401);
    OK(plait_stream_destroy(stream));
}

static void ascend_gets_its_policies_properties_and_controls(player *me)
{
    plait_device *device = device_number(me, 3);
    void *memory;
    FAILS(plait_device_alloc(device, 2048 * MIB, PLAIT_PAGES_HUGE_ONLY, &memory), PLAIT_ERR_NOMEM,
          "207001");
    OK(plait_device_alloc(device, 2048 * MIB, PLAIT_PAGES_HUGE_FIRST, &memory));

    const int64_t expected[] = {4096 * MIB, 2048 * MIB, 24, 48, 11, -1, 7, 103};
    for (plait_property which = 0; which < COUNT_OF(expected); which++) {
        int64_t value;
        const plait_status status = plait_device_property(device, which, &value);
        if (expected[which] < 0 || (me->variant == OLD_ACL && which >= PLAIT_PROPERTY_POD)) {
            FAILS(status, PLAIT_ERR_UNSUPPORTED, "plait_device_property");
        } else {
            OK(status);
            CHECK_EQUAL(value, expected[which]);
        }
    }

    plait_stream *stream = new_stream(device);
    atomic_int graph = 0;
    uintptr_t arguments[] = {(uintptr_t)&graph, (uintptr_t)plait_stream_native(stream)};
    FAILS(plait_device_control(device, 2, arguments, 2), PLAIT_ERR_ARG, "rtGeneralCtrl");
    OK(plait_device_control(device, 3, arguments, 2));
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(graph, 1);
}

static void tasks_need_no_second_queue(player *me)
{
    double_use_one_queue();
    plait_device *device = device_number(me, 0);
    plait_stream *streams[] = {new_stream(device), new_stream(device)};
    atomic_int calls = 0;
    for (int i = 0; i < 40; i++)
        OK(plait_stream_call(streams[i % 2], add_one, &calls));
    OK(plait_stream_destroy(streams[0]));
    OK(plait_stream_destroy(streams[1]));
    CHECK_EQUAL(calls, 40);
}

static void the_cpu_faults_on_a_doubles_memory(player *me)
{
    volatile unsigned char *memory = new_memory(device_number(me, 0), KIB);
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        _exit(*memory);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
          WTERMSIG(status) == SIGSEGV);
}

/* ---- Failures ---- */

static void a_fault_ends_every_wait_and_spares_the_rest(player *me)
{
    plait_device *device = device_number(me, 1), *healthy = device_number(me, 0);
    plait_stream *stream = new_stream(device);
    plait_event *event = new_event(device);
    plait_notify *never;
    unsigned char *memory = new_memory(device, 4), host[4];
    atomic_int calls = 0;
    bool done;
    OK(plait_notify_create(device, &never));
    OK(plait_notify_wait(never, stream));
    OK(plait_stream_call(stream, add_one, &calls));
    OK(plait_event_record(event, stream));
    OK(plait_device_select(device));
    double_fault(vendor_of(me), 1);

    const char *code = me->variant == CUDA ? "700" : "507053";
    FAILS(plait_event_synchronize(event), PLAIT_ERR_DEVICE, code);
    FAILS(plait_stream_test(stream, 0, &done), PLAIT_ERR_DEVICE, code);
    FAILS(plait_stream_synchronize(stream), PLAIT_ERR_DEVICE, code);
    FAILS(plait_device_verify(load(me), (int[]){0, 1, 2}, 3), PLAIT_ERR_DEVICE, ":1 is not usable");
    CHECK(owner_of(memory) == device && owner_of(host) == NULL);
    FAILS(plait_device_copy(device, host, 4, memory, 4, PLAIT_COPY_AUTO, NULL), PLAIT_ERR_DEVICE,
          code);
    FAILS(plait_stream_destroy(stream), PLAIT_ERR_DEVICE, code);
    CHECK_EQUAL(calls, 0);

    FAILS(plait_event_destroy(event), PLAIT_ERR_DEVICE, code);
    plait_notify_destroy(never);
    OK(plait_device_reset(device));
    memory = new_memory(healthy, 4);
    OK(plait_device_fill(healthy, memory, 'h', 4, NULL));
    check_holds(healthy, memory, "hhhh", 4);
}

typedef struct scene {
    plait_stream *stream, *wrapped;
    plait_event *event;
    void *memory;
    char *pinned;
} scene;

static void set_to_p(void *byte)
{
    *(char *)byte = 'p';
}

#define STEP(call)                                                                                 \
    if (status == PLAIT_OK)                                                                        \
    status = (call)

static plait_status play(plait_device *device, scene *s)
{
    plait_status status = plait_stream_create(device, &s->stream);
    STEP(plait_stream_wrap(device, NULL, &s->wrapped));
    STEP(plait_event_create(device, &s->event));
    STEP(plait_device_alloc(device, 1, PLAIT_PAGES_HUGE_FIRST, &s->memory));
    STEP(plait_pinned_alloc(device, 2, (void **)&s->pinned));
    STEP(plait_stream_call(s->wrapped, set_to_p, s->pinned));
    STEP(plait_device_copy(device, s->memory, 1, s->pinned, 1, PLAIT_COPY_AUTO, s->wrapped));
    STEP(plait_event_record(s->event, s->wrapped));
    STEP(plait_stream_wait_event(s->stream, s->event));
    STEP(plait_device_copy(device, s->pinned + 1, 1, s->memory, 1, PLAIT_COPY_AUTO, s->stream));
    STEP(plait_stream_synchronize(s->stream));
    STEP(plait_stream_synchronize(s->wrapped));
    return status;
}

/* Either the result is right, or an error has the vendor's code; and nothing is left behind. */
static void any_call_may_fail(player *me)
{
    plait_device *device = device_number(me, 1);
    const int code = me->variant == CUDA ? 999 : 507899;
    int failures = 0;
    for (long skip = 0;; skip++) {
        note("failing the vendor's call number %ld", skip);
        scene s = {0};
        double_fail_any(skip, code);
        const plait_status status = play(device, &s);
        if (status == PLAIT_OK)
            CHECK(s.pinned[1] == 'p');
        else
            FAILS(status, PLAIT_ERR_DEVICE, text("%d", code));
        failures += status != PLAIT_OK;
        const bool has_failed = double_fail_any(-1, 0);

        plait_stream_destroy(s.wrapped);
        plait_stream_destroy(s.stream);
        OK(plait_event_destroy(s.event));
        OK(plait_device_reset(device));
        CHECK_EQUAL(double_live_objects(), 0);
        if (!has_failed)
            break;
    }
    CHECK(failures >= 12);
}

static void work_slowly(void *is_done)
{
    let_others_wait();
    *(atomic_bool *)is_done = true;
}

/* The caller takes its buffers back when the wait returns, whatever the status. */
static void a_refused_wait_still_outlasts_the_work(player *me)
{
    plait_stream *stream;
    OK(plait_stream_create(device_number(me, 0), &stream));
    atomic_bool is_done = false;
    CHECK(double_enqueue(vendor_of(me), plait_stream_native(stream), work_slowly, &is_done));
    double_fail(me->variant == CUDA ? "cuStreamSynchronize" : "aclrtSynchronizeStream", 0,
                me->variant == CUDA ? 2 : 207001);
    FAILS(plait_stream_synchronize(stream), PLAIT_ERR_NOMEM, "Synchronize");
    CHECK(is_done);
    OK(plait_stream_destroy(stream));
}

/* Taking the failure for "no device" would leave the thread on another device than it chose. */
static void a_thread_whose_device_is_unknown_keeps_it(player *me)
{
    plait_device *chosen = device_number(me, 0), *other = device_number(me, 1);
    const char *call = me->variant == CUDA ? "cuCtxGetCurrent" : "aclrtGetCurrentContext";
    OK(plait_device_select(chosen));
    plait_event *event;
    double_fail(call, 0, me->variant == CUDA ? 999 : 507899);
    FAILS(plait_event_create(other, &event), PLAIT_ERR_DEVICE, call);
    CHECK_EQUAL(double_current_device(vendor_of(me)), 0);
}

#define ON(function, which) ALONE(function, .variant = (which))
#define ON_ALL(function) ON(function, CUDA), ON(function, ACL), ON(function, OLD_ACL)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON(a_missing_symbol_is_explained_until_a_new_try, CUDA),
        ON_ALL(a_driver_without_devices_is_explained),
        ON_ALL(the_applications_device_and_memory_are_respected),
        ON_ALL(a_library_that_is_loaded_late_is_noticed),
        ON(acl_is_finalized_by_whoever_started_it, ACL),
        ON_ALL(a_wrapped_stream_stays_the_applications),
        ON(each_thread_has_its_own_per_thread_stream, CUDA),
        ON(a_graph_capture_is_refused, CUDA),
        ON(scattered_copies_are_merged_and_batched, CUDA),
        ON(scattered_copies_are_merged_and_batched, ACL),
        ON(ascend_gets_its_policies_properties_and_controls, ACL),
        ON(ascend_gets_its_policies_properties_and_controls, OLD_ACL),
        ON(tasks_need_no_second_queue, CUDA),
        ON(the_cpu_faults_on_a_doubles_memory, CUDA),
        ON_ALL(a_fault_ends_every_wait_and_spares_the_rest),
        ON_ALL(any_call_may_fail),
        ON_ALL(a_thread_whose_device_is_unknown_keeps_it),
        ON_ALL(a_refused_wait_still_outlasts_the_work),
    };
    return RUN_JOBS(tests, argv);
}
