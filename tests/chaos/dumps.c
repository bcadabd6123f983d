/* The flight recorder's dumps: on failure, on a call, and at another process's request. */
#include "chores.h"
#include "support/random.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What this thread's next dump must show: that the latest call of a group was this broadcast. */
static _Thread_local struct {
    const plait_comm *comm;
    json_int_t count;
} awaited;

static json_t *last_of(const json_t *array)
{
    return json_array_get(array, json_array_size(array) - 1);
}

/* True if it is the awaited one. */
static bool check_group(json_t *group, int pid)
{
    json_t *members, *entries;
    int rank;
    CHECK(json_unpack(group, "{s:i s:o s:o}", "rank", &rank, "members", &members, "entries",
                      &entries) == 0);
    CHECK_EQUAL(json_integer_value(json_object_get(json_array_get(members, rank), "pid")), pid);
    const char *kind, *state;
    json_int_t count;
    return awaited.comm != NULL && rank == plait_comm_rank(awaited.comm) &&
           (int)json_array_size(members) == plait_comm_size(awaited.comm) &&
           json_unpack(last_of(entries), "{s:s s:I s:s}", "kind", &kind, "count", &count, "state",
                       &state) == 0 &&
           strcmp(kind, "broadcast") == 0 && count == awaited.count &&
           strcmp(state, "finished") == 0;
}

static plait_status check_dump(const plait_trace *dump, void *expected_pid)
{
    json_error_t error;
    json_t *top = json_loadb(dump->json, dump->bytes, JSON_REJECT_DUPLICATES, &error), *groups;
    const char *format;
    int pid;
    if (top == NULL || json_unpack_ex(top, &error, 0, "{s:s s:i s:o}", "format", &format, "pid",
                                      &pid, "groups", &groups) != 0)
        FAIL("a damaged dump: %s\n%s", error.text, dump->json);
    CHECK(strcmp(format, PLAIT_TRACE_FORMAT) == 0);
    CHECK_EQUAL(pid, *(pid_t *)expected_pid);
    bool has_awaited = false;
    for (size_t i = 0; i < json_array_size(groups); i++)
        has_awaited |= check_group(json_array_get(groups, i), pid);
    if (awaited.comm != NULL && !has_awaited)
        FAIL("no group ends with a broadcast of %lld bytes:\n%s", awaited.count, dump->json);
    awaited.comm = NULL;
    json_decref(top);
    return PLAIT_OK;
}

void dumps_watch(void)
{
    static pid_t own_pid;
    own_pid = getpid();
    OK(plait_trace_set_writer(check_dump, &own_pid));
}

/* One rank dumps. */
plait_status do_dump(plait_comm *comm, uint64_t seed)
{
    char bytes[256] = {0};
    const size_t count = 1 + random_below(&seed, sizeof(bytes));
    const plait_status status = plait_broadcast(comm, bytes, bytes, count, PLAIT_U8, 0, NULL);
    if (status != PLAIT_OK ||
        (int)random_below(&seed, plait_comm_size(comm)) != plait_comm_rank(comm))
        return status;
    awaited.comm = comm;
    awaited.count = (json_int_t)count;
    OK(plait_trace_dump());
    CHECK(awaited.comm == NULL);
    return PLAIT_OK;
}

bool dumps_request(pid_t pid)
{
    const plait_status status = plait_trace_request(pid, check_dump, &pid);
    if (status != PLAIT_ERR_PEER)
        OK(status);
    return status == PLAIT_OK;
}
