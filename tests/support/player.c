#include "player.h"

#include "probe.h"
#include "stage.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void stage_changed(stage *s)
{
    s->changes++;
    syscall(SYS_futex, &s->changes, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void await_change(stage *s, unsigned seen)
{
    syscall(SYS_futex, &s->changes, FUTEX_WAIT, seen, NULL, NULL, 0);
}

static bool all_have_met(const player *me)
{
    const seat *seats = me->stage->seats;
    for (int r = 0; r < me->size; r++)
        if (seats[r].meetings < seats[me->rank].meetings && !seats[r].finished)
            return false;
    return true;
}

void meet(const player *me)
{
    stage *s = me->stage;
    s->seats[me->rank].meetings++;
    if (all_have_met(me))
        stage_changed(s);
    for (unsigned seen = s->changes; !all_have_met(me); seen = s->changes)
        await_change(s, seen);
}

void share(const player *me, int from, void *data, size_t bytes)
{
    CHECK(bytes <= sizeof(me->stage->parcel));
    if (me->rank == from)
        memcpy(me->stage->parcel, data, bytes);
    meet(me);
    memcpy(data, me->stage->parcel, bytes);
    meet(me);
}

void post(const player *me)
{
    me->stage->posts++;
    stage_changed(me->stage);
}

void await_posts(const player *me, int total)
{
    stage *s = me->stage;
    for (unsigned seen = s->changes; s->posts < total; seen = s->changes)
        await_change(s, seen);
}

int share_free_port(const player *me)
{
    int port = me->rank == 0 ? reserve_port() : 0;
    share(me, 0, &port, sizeof(port));
    return port;
}

plait_unique_id share_new_id(const player *me)
{
    plait_unique_id id = {0};
    if (me->rank == 0)
        OK(plait_unique_id_create(&id));
    share(me, 0, &id, sizeof(id));
    return id;
}

plait_comm *join_new(const player *me, const plait_comm_options *options)
{
    const plait_unique_id id = share_new_id(me);
    plait_comm *comm;
    OK(plait_comm_init_rank(&id, me->rank, me->size, options, &comm));
    return comm;
}

plait_comm *duplicate(const player *me)
{
    plait_comm *comm;
    OK(plait_comm_split(me->comm, 0, 0, NULL, &comm));
    return comm;
}

int count_saying(const player *me, bool opinion)
{
    seat *seats = me->stage->seats;
    seats[me->rank].agrees = opinion;
    meet(me);
    int count = 0;
    for (int r = 0; r < me->size; r++)
        count += seats[r].agrees;
    meet(me);
    seats[me->rank].agrees = false;
    return count;
}

bool all_say(const player *me, bool opinion)
{
    return count_saying(me, opinion) == me->size;
}

/* Once one rank has given up, so do the others, whose own deadlines may be far off. */
static bool try_to_join(const player *me, const plait_comm_options *options, plait_comm **comm)
{
    const plait_unique_id id = share_new_id(me);
    const int attempt = me->stage->seats[me->rank].meetings;
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_comm_init_rank(&id, me->rank, me->size, options, comm));
    OK(plait_group_end(&request));

    plait_status status = PLAIT_OK;
    for (bool done = false; !done; status = plait_request_test(request, 10, &done))
        if (me->stage->given_up_after == attempt)
            OK(plait_comm_abort(*comm));
    plait_request_free(request);
    if (status != PLAIT_OK)
        me->stage->given_up_after = attempt;
    return all_say(me, status == PLAIT_OK);
}

plait_comm *join_impatiently(const player *me, uint64_t timeout_ms)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    for (int attempt = 0; attempt < 30; attempt++) {
        plait_comm *comm;
        if (try_to_join(me, &options, &comm))
            return comm;
        OK(plait_comm_destroy(comm));
    }
    FAIL("the group never formed: %s", plait_last_error());
}

pid_t pid_of(const player *me, int rank)
{
    const pid_t pid = me->stage->seats[rank].pid;
    CHECK(pid > 0);
    return pid;
}

const char *label_of(const player *me, int rank)
{
    return text("rank %d (pid %d", rank, pid_of(me, rank));
}

void kill_rank(const player *me, int rank)
{
    me->stage->seats[rank].killed = true;
    CHECK(kill(pid_of(me, rank), SIGKILL) == 0);
}

void freeze_rank(const player *me, int rank)
{
    CHECK(kill(pid_of(me, rank), SIGSTOP) == 0);
    EVENTUALLY(process_is_stopped(pid_of(me, rank)));
    stage_changed(me->stage); /* it may have stopped just before waking the others itself */
}

void thaw_rank(const player *me, int rank)
{
    CHECK(kill(pid_of(me, rank), SIGCONT) == 0);
}

void expect_own_exit(const player *me)
{
    me->stage->seats[me->rank].finished = true;
    stage_changed(me->stage);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void sleep_seconds(double seconds)
{
    const long long nanoseconds = (long long)(seconds * 1e9);
    struct timespec left = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (nanosleep(&left, &left) != 0)
        continue;
}

void let_others_wait(void)
{
    sleep_seconds(0.03);
}
