/* An HCCL program, on the stand-in for ACL. Configs are filled by offset, as HCCL lays them out. */
#include "acl/abi.h"
#include "hccl/abi.h"
#include "trial.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) CHECK((call) == 0)

static aclrtStream stream;

static void *allocate(size_t bytes)
{
    void *buffer;
    OK(aclrtMalloc(&buffer, bytes, ACL_MEM_MALLOC_HUGE_ONLY));
    return buffer;
}

static void release(void *buffer)
{
    OK(aclrtFree(buffer));
}

static void store(void *to, const void *from, size_t bytes)
{
    OK(aclrtMemcpy(to, bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
}

static void fetch(void *to, const void *from, size_t bytes)
{
    OK(aclrtMemcpy(to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
}

static const memory device_memory = {allocate, release, store, fetch};

static void start(void)
{
    OK(aclInit(NULL));
    OK(aclrtSetDevice(my_rank));
    OK(aclrtCreateStream(&stream));
}

static void stop(HcclComm comm)
{
    OK(HcclBarrier(comm, stream));
    OK(aclrtSynchronizeStream(stream));
    OK(HcclCommDestroy(comm));
    OK(aclrtDestroyStream(stream));
    OK(aclrtResetDevice(my_rank));
#ifndef ON_DOUBLE /* which refuses while plait still holds the device */
    OK(aclFinalize());
#endif
}

typedef union config {
    HcclCommConfig fields;
    char bytes[2248];
} config;

static void set(config *c, size_t offset, uint32_t value)
{
    memcpy(c->bytes + offset, &value, sizeof(value));
}

static config config_of(uint32_t version, uint32_t size, const char *name)
{
    config c = {.bytes = {0}};
    set(&c, 0, size), set(&c, 8, 0xf0f0f0f0), set(&c, 12, version);
    set(&c, 24, 0xffffffff), set(&c, 28, 0xffffffff), set(&c, 316, 0xffffffff);
    memcpy(c.bytes + 32, name, strlen(name));
    return c;
}

static HcclResult join(const char *meeting, const config *c, HcclComm *out)
{
    HcclRootInfo info;
    if (my_rank == 0) {
        OK(HcclGetRootInfo(&info));
        publish(meeting, &info, sizeof(info));
    }
    collect(meeting, &info, sizeof(info));
    return c != NULL ? HcclCommInitRootInfoConfig(job_size, &info, my_rank, &c->fields, out)
                     : HcclCommInitRootInfo(job_size, &info, my_rank, out);
}

static bool is_named(HcclComm comm, const char *expected)
{
    char name[128];
    OK(HcclGetCommName(comm, name));
    return strcmp(name, expected) == 0;
}

static HcclResult call(const trial *t, HcclComm comm, aclrtStream on)
{
    static const int types[] = {
        [PLAIT_I8] = 0,   [PLAIT_I16] = 1,   [PLAIT_I32] = 2,   [PLAIT_F16] = 3,  [PLAIT_F32] = 4,
        [PLAIT_I64] = 5,  [PLAIT_U64] = 6,   [PLAIT_U8] = 7,    [PLAIT_U16] = 8,  [PLAIT_U32] = 9,
        [PLAIT_F64] = 10, [PLAIT_BF16] = 11, [PLAIT_E4M3] = 15, [PLAIT_E5M2] = 16};
    static const int operators[] = {
        [PLAIT_SUM] = 0, [PLAIT_PROD] = 1, [PLAIT_MAX] = 2, [PLAIT_MIN] = 3};
    const int type = types[t->type], op = operators[t->op];
    const bool varies = t->seed % 2;
    const uint64_t n = t->count, counts[] = {n, n, n}, offsets[] = {0, n, 2 * n};
    HcclSendRecvItem ring[] = {{HCCL_RECV, t->recv, n, type, (t->rank + t->size - 1) % t->size},
                               {HCCL_SEND, t->send, n, type, (t->rank + 1) % t->size}};
    switch (t->kind) {
    case ALL_REDUCE:
        return HcclAllReduce(t->send, t->recv, n, type, op, comm, on);
    case REDUCE:
        return HcclReduce(t->send, t->recv, n, type, op, t->root, comm, on);
    case REDUCE_SCATTER:
        return varies ? HcclReduceScatterV(t->send, counts, offsets, t->recv, n, type, op, comm, on)
                      : HcclReduceScatter(t->send, t->recv, n, type, op, comm, on);
    case BROADCAST:
        return HcclBroadcast(t->recv, n, type, t->root, comm, on);
    case ALL_GATHER:
        return varies ? HcclAllGatherV(t->send, n, t->recv, counts, offsets, type, comm, on)
                      : HcclAllGather(t->send, t->recv, n, type, comm, on);
    case ALL_TO_ALL:
        return varies ? HcclAlltoAllV(t->send, counts, offsets, type, t->recv, counts, offsets,
                                      type, comm, on)
                      : HcclAlltoAll(t->send, n, type, t->recv, n, type, comm, on);
    case SCATTER:
        return HcclScatter(t->send, t->recv, n, type, t->root, comm, on);
    default:
        return HcclBatchSendRecv(ring, 2, comm, on);
    }
}

static trial begin(HcclComm comm, uint64_t seed)
{
    uint32_t rank, size;
    OK(HcclGetRankId(comm, &rank));
    OK(HcclGetRankSize(comm, &size));
    trial t = trial_at_random(seed, (int)rank, (int)size, 1 << 16, &device_memory);
    t.type = seed % TYPE_COUNT;
    t.op = mix(seed, 1) % PLAIT_AVG;
    t.kind = t.kind == GATHER ? ALL_GATHER : t.kind;
    t.in_place |= t.kind == BROADCAST;
    trial_begin(&t);
    return t;
}

static void run_trials(HcclComm comm, int count)
{
    for (int seed = 0; seed < count; seed++) {
        trial t = begin(comm, seed);
        aclrtStream on = seed % 5 != 0 ? stream : NULL;
        OK(call(&t, comm, on));
        OK(aclrtSynchronizeStream(on));
        trial_end(&t);
    }
}

/* Rank r gives r + 1 elements of 16 bytes, and blocks lie in falling order of rank. */
static void check_uneven_wide_blocks(HcclComm comm)
{
    const uint64_t counts[] = {1, 2, 3}, offsets[] = {6, 4, 0};
    char own[3][16], all[7][16] = {{0}};
    memset(own, my_rank + 1, sizeof(own));
    OK(HcclAllGatherV(own, my_rank + 1, all, counts, offsets, HCCL_DATA_TYPE_INT128, comm, NULL));
    for (int i = 0; i < 7; i++)
        CHECK(all[i][0] == "\3\3\3\0\2\2\1"[i] && all[i][15] == all[i][0]);
}

static void every_call(void)
{
    start();
    HcclComm comm;
    OK(join("job", NULL, &comm));
    run_trials(comm, 200);
    check_uneven_wide_blocks(comm);
    int message = my_rank;
    if (my_rank == 0)
        OK(HcclRecv(&message, 1, HCCL_DATA_TYPE_INT32, 2, comm, stream));
    if (my_rank == 2)
        OK(HcclSend(&message, 1, HCCL_DATA_TYPE_INT32, 0, comm, stream));
    OK(aclrtSynchronizeStream(stream));
    CHECK(message == (my_rank == 1 ? 1 : 2));
    OK(HcclCommWorkingDevNicSet(comm, (uint32_t[]){0, 1}, (bool[]){true, true}, 2));
    CHECK(HcclCommWorkingDevNicSet(comm, (uint32_t[]){3}, (bool[]){true}, 1) == HCCL_E_PARA);
    stop(comm);
}

static void bad_calls_do_no_harm(void)
{
    start();
    HcclComm comm;
    OK(join("job", NULL, &comm));
    uint64_t x[4] = {0};
    const HcclDataType type = HCCL_DATA_TYPE_INT8;
    HcclSendRecvItem items[] = {{HCCL_RECV, x, 1, type, 1}, {HCCL_SEND, x, 1, type, 2}};
    if (my_rank == 0) {
        CHECK(HcclAllReduce(x, x, 1, type, HCCL_REDUCE_SUM, NULL, stream) == HCCL_E_PTR);
        CHECK(HcclAllReduce(NULL, x, 1, type, HCCL_REDUCE_SUM, comm, stream) == HCCL_E_PTR);
        CHECK(HcclAllReduce(x, x, 1, 13, HCCL_REDUCE_SUM, comm, stream) == HCCL_E_PARA);
        CHECK(HcclAllReduce(x, x, 1, type, 4, comm, stream) == HCCL_E_PARA);
        CHECK(HcclAllReduce(x, x, 1, HCCL_DATA_TYPE_HIF8, 0, comm, stream) == HCCL_E_NOT_SUPPORT);
        CHECK(HcclBroadcast(x, 1, type, 2, comm, stream) == HCCL_E_PARA);
        CHECK(HcclRecv(x, 1, type, UINT32_MAX, comm, stream) == HCCL_E_PARA);
        CHECK(HcclAlltoAll(x, 1, type, x + 1, 2, type, comm, stream) == HCCL_E_PARA);
        CHECK(HcclAllGatherV(x, 1, x + 1, x + 2, x + 2, type, comm, stream) == HCCL_E_PARA);
        CHECK(HcclAllGatherV(x, 1, x + 1, NULL, x, type, comm, stream) == HCCL_E_PTR);
        CHECK(HcclBatchSendRecv(items, 2, comm, stream) == HCCL_E_PARA);
        CHECK(HcclGetRootInfo(NULL) == HCCL_E_PTR);
        HcclComm none;
        CHECK(HcclCommInitClusterInfo("missing.json", 0, &none) == HCCL_E_OPEN_FILE_FAILURE);
        CHECK(HcclCommInitRootInfo(1, &(HcclRootInfo){{0}}, 0, &none) == HCCL_E_PARA && !none);
    }
    run_trials(comm, 10);
    stop(comm);
}

static void config_versions(void)
{
    start();
    CHECK(HcclGetCommConfigCapability() > 11);
    HcclComm comm;
    config c = config_of(9, 2232, "named");
    set(&c, 8, 1);
    CHECK(join("bad magic", &c, &comm) == HCCL_E_PARA);
    c = config_of(9, 2232, "named");
    set(&c, 28, 3);
    CHECK(join("bad order", &c, &comm) == HCCL_E_PARA);
    set(&c, 28, my_rank == 0 ? 2 : 1);
    CHECK(join("two orders", &c, &comm) == HCCL_E_PARA);

    /* The name counts only if both the version and the size cover it. */
    const uint32_t shapes[][3] = {
        {1, 2232, false}, {2, 32, false}, {2, 160, true}, {11, 2248, true}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        c = config_of(shapes[i][0], shapes[i][1], "named");
        OK(join((char[]){(char)('a' + i), '\0'}, &c, &comm));
        CHECK(is_named(comm, "named") == shapes[i][2]);
        OK(HcclCommDestroy(comm));
    }

    c = config_of(9, 2232, "");
    set(&c, 316, 2);
    memcpy(c.bytes + 2098, "shared", 6);
    OK(join("hasty", &c, &comm));
    run_trials(comm, 5);
    if (my_rank == 0) {
        HcclResult state;
        OK(HcclBarrier(comm, stream));
        CHECK(aclrtSynchronizeStream(stream) != ACL_SUCCESS);
        CHECK(strstr(aclGetRecentErrMsg(), "rank 1") != NULL);
        CHECK(HcclBarrier(comm, NULL) == HCCL_E_TIMEOUT);
        OK(HcclGetCommAsyncError(comm, &state));
        CHECK(state == HCCL_E_REMOTE);
    }
    rendezvous("late");
    OK(HcclCommDestroy(comm));
}

/* The deadline of calls is not that of forming, which rank 1 would miss. */
static void variables(void)
{
    start();
    HcclComm comm;
    const char *names[] = {"HCCL_DETERMINISTIC", "HCCL_CONNECT_TIMEOUT", "HCCL_EXEC_TIMEOUT"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        setenv(names[i], "1 minute", 1);
        CHECK(join(names[i], NULL, &comm) == HCCL_E_PARA);
        unsetenv(names[i]);
    }
    setenv("HCCL_EXEC_TIMEOUT", "0.02", 1);
    nap_us(my_rank * 100000L);
    OK(join("job", NULL, &comm));
    CHECK(my_rank != 0 || HcclBarrier(comm, NULL) == HCCL_E_TIMEOUT);
    setenv("HCCL_CONNECT_TIMEOUT", "0.02", 1);
    HcclComm never;
    CHECK(my_rank != 0 || join("alone", NULL, &never) == HCCL_E_TIMEOUT);
    rendezvous("late");
    OK(HcclCommDestroy(comm));
}

static void rank_table_and_sub_communicator(void)
{
    start();
    HcclComm world, sub, nested;
    config c = config_of(9, 2232, "");
    OK(my_rank == 0 ? HcclCommInitClusterInfo("table.json", my_rank, &world)
                    : HcclCommInitClusterInfoConfig("table.json", my_rank, &c.fields, &world));
    uint32_t ranks[] = {2, 0}, rank;
    if (my_rank == 1) {
        OK(HcclCreateSubCommConfig(&world, 2, NULL, 0xffffffff, 0, &c.fields, &sub));
        CHECK(sub == NULL);
    } else {
        const uint32_t place = my_rank == 0;
        CHECK(HcclCreateSubCommConfig(&world, 2, ranks, 7, !place, NULL, &sub) == HCCL_E_PARA);
        OK(HcclCreateSubCommConfig(&world, 2, ranks, 7, place, &c.fields, &sub));
        OK(HcclGetRankId(sub, &rank));
        CHECK(rank == place && is_named(sub, "hccl_world_group_sub_7"));
        CHECK(HcclCreateSubCommConfig(&sub, 1, &rank, 8, 0, NULL, &nested) == HCCL_E_NOT_SUPPORT);
        run_trials(sub, 10);
        OK(HcclCommDestroy(sub));
    }
    run_trials(world, 10);
    stop(world);
}

/* HCCL has no groups: streams alone let one thread drive both ranks. */
static void one_thread_with_all_devices(void)
{
    HcclComm comms[2];
    aclrtStream streams[2];
    CHECK(HcclCommInitAll(2, (int32_t[]){0, 9}, comms) == HCCL_E_PARA);
    OK(HcclCommInitAll(2, (int32_t[]){1, 0}, comms));
    for (int r = 0; r < 2; r++) {
        OK(aclrtSetDevice(!r));
        OK(aclrtCreateStream(&streams[r]));
    }
    for (int seed = 0; seed < 20; seed++) {
        trial trials[] = {begin(comms[0], seed), begin(comms[1], seed)};
        for (int r = 0; r < 2; r++)
            OK(call(&trials[r], comms[r], streams[r]));
        for (int r = 0; r < 2; r++) {
            OK(aclrtSynchronizeStream(streams[r]));
            trial_end(&trials[r]);
        }
    }
    for (int r = 0; r < 2; r++) {
        OK(HcclCommDestroy(comms[r]));
        OK(aclrtResetDevice(r));
    }
}

#ifndef ON_DOUBLE
static void wait_at(void *gate)
{
    CHECK(sem_wait(gate) == 0);
}

static void check_acl_memory(void)
{
    char *on_device = allocate(8), words[8] = "abcdefg", back[8] = "";
    void *none;
    CHECK(aclrtMalloc(&none, 0, 0) == ACL_ERROR_RT_PARAM_INVALID);
    CHECK(aclrtMemcpy(on_device, 4, words, 8, 1) == ACL_ERROR_RT_PARAM_INVALID);
    void *to[] = {on_device + 4, on_device}, *from[] = {words, words + 4};
    size_t sizes[] = {4, 4}, failed;
    CHECK(aclrtMemcpyBatch(to, (size_t[]){4, 3}, from, sizes, 2, NULL, NULL, 0, &failed) != 0);
    CHECK(failed == 1);
    OK(aclrtMemcpyBatch(to, sizes, from, sizes, 2, NULL, NULL, 0, &failed));
    fetch(back, on_device, 8);
    CHECK(failed == SIZE_MAX && memcmp(back, "efg\0abcd", 8) == 0);
    release(on_device);
}

aclError aclrtLaunchKernel(void);

static void acl_alone(void)
{
    int32_t device;
    uint32_t count;
    CHECK(aclrtGetDevice(&device) == ACL_ERROR_RT_CONTEXT_NULL);
    CHECK(aclrtSetDevice(3) == ACL_ERROR_RT_INVALID_DEVICEID);
    start();
    CHECK(aclInit(NULL) == ACL_ERROR_REPEAT_INITIALIZE);
    OK(aclrtGetDeviceCount(&count));
    CHECK(count == 3);
    int64_t cores, cores_by_old_call;
    OK(aclrtGetDeviceInfo(0, 101, &cores));
    OK(rtGetDeviceInfo(0, 4, 3, &cores_by_old_call));
    CHECK(cores > 0 && cores_by_old_call == cores);
    check_acl_memory();

    sem_t gate;
    sem_init(&gate, 0, 0);
    aclrtEvent event;
    char *pinned;
    int is_busy, is_complete;
    OK(aclrtMallocHost((void **)&pinned, 1));
    OK(aclrtCreateEvent(&event));
    OK(aclrtLaunchHostFunc(stream, wait_at, &gate));
    OK(aclrtMemsetAsync(pinned, 1, 5, 1, stream));
    OK(aclrtRecordEvent(event, stream));
    CHECK(aclrtSynchronizeStreamWithTimeout(stream, 1) == 507046);
    CHECK(aclrtSynchronizeEventWithTimeout(event, 1) == 507047);
    OK(aclrtStreamQuery(stream, &is_busy));
    OK(aclrtQueryEventStatus(event, &is_complete));
    CHECK(is_busy == 1 && is_complete == 0);
    sem_post(&gate);
    OK(aclrtSynchronizeEvent(event));
    OK(aclrtQueryEventStatus(event, &is_complete));
    CHECK(is_complete == 1 && *pinned == 5);

    CHECK(aclrtLaunchKernel() == 207000 && strstr(aclGetRecentErrMsg(), "kernels") != NULL);
    OK(aclrtDestroyEvent(event));
    OK(aclrtFreeHost(pinned));
    OK(aclrtResetDevice(0));
    CHECK(aclrtGetDevice(&device) == ACL_ERROR_RT_CONTEXT_NULL);
}
#endif

int main(int argc, char **argv)
{
    const scene scenes[] = {
        SCENE(every_call),
        SCENE(bad_calls_do_no_harm),
        SCENE(config_versions),
        SCENE(variables),
        SCENE(rank_table_and_sub_communicator),
        SCENE(one_thread_with_all_devices),
#ifndef ON_DOUBLE
        SCENE(acl_alone),
#endif
    };
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}
