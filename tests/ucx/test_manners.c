/* The promises that UCX would not keep by itself. */
#include "support/job.h"
#include "support/network.h"
#include "support/trial.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Bytes go at once, wait for their receiver, or are read by it as over RDMA. */
#define EAGERLY .env = {"PLAIT_TRANSPORTS=ucx"}
#define IN_CRATES "PLAIT_TRANSPORTS=ucx", "UCX_TCP_TX_SEG_SIZE=8k", "UCX_RNDV_THRESH=16k"
#define BY_RENDEZVOUS .env = {IN_CRATES}
#define BY_READING                                                                                 \
    .env = {IN_CRATES, "UCX_TLS=tcp,cma", "UCX_RNDV_SCHEME=get_zcopy",                             \
            "UCX_CMA_MEMORY_INVALIDATE=y"}

#define IN_EACH_WAY(function, count)                                                               \
    JOB(function, count, TCP4, EAGERLY), JOB(function, count, TCP4, BY_RENDEZVOUS),                \
        JOB(function, count, TCP4, BY_READING)

/* Short enough to be sent with no receive, and more than a socket holds at first. */
enum { MESSAGES = 4, MESSAGE_BYTES = 250000 };

static void results_are_right(player *me)
{
    check_call(me->comm, plain_call(ALL_TO_ALL, MIB + 3));
    check_sequence(me->comm, 7, 30, 512 * KIB);
}

static void send_messages(const player *me)
{
    static char bytes[MESSAGE_BYTES];
    for (int i = 1; i <= MESSAGES; i++) {
        memset(bytes, i, sizeof(bytes));
        OK(plait_send(me->comm, bytes, sizeof(bytes), PLAIT_U8, 1, 0, NULL));
    }
    memset(bytes, 0, sizeof(bytes));
}

static void receive_messages(const player *me)
{
    static char bytes[MESSAGE_BYTES];
    for (int i = 1; i <= MESSAGES; i++) {
        OK(plait_recv(me->comm, bytes, sizeof(bytes), PLAIT_U8, 0, 0, NULL, NULL));
        CHECK(bytes[0] == i && memcmp(bytes, bytes + 1, sizeof(bytes) - 1) == 0);
    }
}

static void a_send_arrives_while_its_sender_computes(player *me)
{
    if (me->rank == 0)
        send_messages(me);
    meet(me);
    if (me->rank == 1)
        receive_messages(me);
    meet(me);
}

/* UCX calls the send done, though it keeps what the socket has no room for. */
static void so_does_what_a_full_socket_held_back(player *me)
{
    static char bytes[MESSAGE_BYTES];
    check_usable(me->comm);
    OK(plait_comm_set_timeout(me->comm, PROMPT_SECONDS * 1000));
    let_others_wait();
    if (me->rank == 0)
        OK(plait_send(me->comm, bytes, sizeof(bytes), PLAIT_U8, 1, 0, NULL));
    meet(me);
    if (me->rank == 1)
        OK(plait_recv(me->comm, bytes, sizeof(bytes), PLAIT_U8, 0, 0, NULL, NULL));
    meet(me);
}

static void a_send_outlives_its_sender(player *me)
{
    if (me->rank == 0) {
        send_messages(me);
        me->comm = NULL;
        return;
    }
    EVENTUALLY(kill(pid_of(me, 0), 0) != 0);
    receive_messages(me);
}

/* Rank 1 is frozen in mid-message. Rank 0 gives up, and unmaps both of its buffers. */
static void an_abort_needs_no_peer_and_spares_the_link(player *me)
{
    const size_t bytes = 64 * MIB;
    plait_comm *doomed = duplicate(me);
    char *buffers = allocate_shared(2 * bytes);
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_send(doomed, buffers, bytes, PLAIT_U8, !me->rank, 0, NULL));
    OK(plait_recv(doomed, buffers + bytes, bytes, PLAIT_U8, !me->rank, 0, NULL, NULL));
    buffers[0] = 1;
    OK(plait_group_end(&request));
    if (me->rank == 0) {
        EVENTUALLY(*(volatile char *)(buffers + bytes) == 1);
        freeze_rank(me, 1);
        OK(plait_comm_abort(doomed));
    }
    plait_request_wait(request); /* on a fast machine it may have finished */
    plait_request_free(request);
    CHECK(mprotect(buffers, 2 * bytes, PROT_NONE) == 0);
    if (me->rank == 0)
        thaw_rank(me, 1);
    check_call(me->comm, plain_call(ALL_REDUCE, MIB));
    OK(plait_comm_destroy(doomed));
    munmap(buffers, 2 * bytes);
}

static void a_death_is_named(player *me)
{
    check_usable(me->comm);
    meet(me);
    if (me->rank == 1) {
        let_others_wait();
        kill_rank(me, 1);
    }
    FAILS(try_call(me->comm, plain_call(ALL_REDUCE, MIB)), PLAIT_ERR_PEER, label_of(me, 1));
}

static void idle_is_free(player *me)
{
    check_call(me->comm, plain_call(ALL_REDUCE, MIB));
    const double before = cpu_seconds();
    if (me->rank == 0)
        sleep_seconds(0.5);
    check_usable(me->comm);
    CHECK(cpu_seconds() - before < 0.1);
}

static void signals_are_left_alone(player *me)
{
    struct sigaction before[NSIG] = {0}, after = {0};
    for (int number = 1; number <= SIGSYS; number++)
        CHECK(sigaction(number, NULL, &before[number]) == 0);
    me->comm = join_new(me, NULL);
    check_usable(me->comm);
    CHECK(count_lines("/proc/self/maps", "libucp") > 0);
    for (int number = 1; number <= SIGSYS; number++)
        CHECK(sigaction(number, NULL, &after) == 0 &&
              after.sa_handler == before[number].sa_handler);
}

static void check_listeners(player *me)
{
    check_usable(me->comm);
    CHECK_EQUAL(count_lines("/proc/net/tcp", "0100007F:"), count_lines("/proc/net/tcp", ":"));
    meet(me);
}

static void loopback_means_loopback(player *me)
{
    (void)me;
    network_create(1);
    network_enter(0);
    CHECK(job_run(&(job){check_listeners, 2, TCP4, EAGERLY}));
}

static void a_forked_child_is_refused_and_harms_nothing(player *me)
{
    check_usable(me->comm);
    const pid_t child = fork();
    if (child == 0) {
        plait_comm *comms[2];
        FAILS(plait_comm_init_all(2, NULL, comms), PLAIT_ERR_USAGE, "fork");
        _exit(EXIT_SUCCESS);
    }
    check_child_succeeds(child);
    check_call(me->comm, plain_call(ALL_REDUCE, MIB));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        IN_EACH_WAY(results_are_right, 3),
        IN_EACH_WAY(a_send_arrives_while_its_sender_computes, 2),
        JOB(so_does_what_a_full_socket_held_back, 2, TCP4,
            .env = {"PLAIT_TRANSPORTS=ucx", "UCX_TCP_SNDBUF=16k"}),
        IN_EACH_WAY(a_send_outlives_its_sender, 2),
        IN_EACH_WAY(an_abort_needs_no_peer_and_spares_the_link, 2),
        IN_EACH_WAY(a_death_is_named, 3),
        JOB(idle_is_free, 2, TCP4, EAGERLY),
        JOB(signals_are_left_alone, 2, TCP4, EAGERLY, .unjoined = true),
        ALONE(loopback_means_loopback),
        JOB(a_forked_child_is_refused_and_harms_nothing, 2, TCP4, EAGERLY),
    };
    return RUN_JOBS(tests, argv);
}
