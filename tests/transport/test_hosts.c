/* Two hosts with several ranks each: network namespaces joined by a veth pair, which the test makes
 * for itself and which go when it ends. Ranks in different ones cannot reach each other's Unix
 * sockets, so they cannot share memory, although they have one host name. */
#include "support/job.h"
#include "support/network.h"
#include "support/probe.h"
#include "support/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Unequal and interleaved. */
static const int host_of[] = {0, 1, 1, 0, 1, 0, 1};
static int namespaces[2];

static void enter_host(int host)
{
    CHECK(setns(namespaces[host], CLONE_NEWNET) == 0);
}

static void make_two_hosts(void)
{
    setenv("PATH", text("%s:/usr/sbin:/sbin", getenv("PATH")), true);
    leave_the_real_network();
    for (int host = 0; host < 2; host++) {
        CHECK(unshare(CLONE_NEWNET) == 0);
        namespaces[host] = open("/proc/self/ns/net", O_RDONLY); /* `ip` inherits it */
        CHECK(namespaces[host] >= 0);
    }
    IP("link", "add", "wire1", "type", "veth", "peer", "name", "wire0", "netns",
       text("/proc/self/fd/%d", namespaces[0]));
    for (int host = 0; host < 2; host++) {
        enter_host(host);
        const char *wire = host == 0 ? "wire0" : "wire1";
        IP("address", "add", text("192.0.2.%d/24", host + 1), "dev", wire);
        IP("address", "add", text("2001:db8::%d/64", host + 1), "dev", wire, "nodad");
        IP("link", "set", "lo", "up");
        IP("link", "set", wire, "up");
    }
}

static void join_across_hosts(player *me)
{
    enter_host(host_of[me->rank]);
    setenv("PLAIT_IFNAME", "wire", true);
    me->comm = join_new(me, NULL);
    for (int r = 0; r < me->size; r++)
        CHECK_EQUAL(plait_comm_host(me->comm, r), host_of[r]);
    meet(me);
}

static void collectives(player *me)
{
    join_across_hosts(me);
    for (size_t bytes = 0; bytes < 512 * KIB; bytes = 9 * bytes + 8)
        check_each_kind(me->comm, bytes);
    check_sequence(me->comm, 1, 100, MIB);
    check_call(me->comm, plain_call(ALL_REDUCE, MIB + 1));

    plait_comm *local;
    OK(plait_comm_split(me->comm, host_of[me->rank], 0, NULL, &local));
    check_each_kind(local, 1000);
    OK(plait_comm_destroy(local));
}

static void fold_orders(player *me)
{
    join_across_hosts(me);
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.order = PLAIT_ORDER_STRICT;
    plait_comm *strict = join_new(me, &options);
    uint64_t state = 1;
    for (int i = 0; i < 150; i++) {
        const kind which = i % 3 == 0 ? ALL_REDUCE : i % 3 == 1 ? REDUCE : REDUCE_SCATTER;
        call c = random_call(&state, which, (size_t)24 << i % 13, me->size);
        c.strict = i % 2;
        check_call(c.strict ? strict : me->comm, c);
    }
    OK(plait_comm_destroy(strict));
}

/* Rank 0 listens at its address on the wire, as it would for a launcher that spans hosts. */
static void meeting_at_an_address(player *me)
{
    enter_host(host_of[me->rank]);
    setenv("PLAIT_IFNAME", "^lo", true);
    setenv("PLAIT_TOKEN", "the same on both hosts", true);
    static const char *const roots[] = {"192.0.2.1:29400", "[2001:db8::1]:29400"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        plait_unique_id id;
        plait_comm *comm;
        OK(plait_unique_id_from_address(roots[i], &id));
        OK(plait_comm_init_rank(&id, me->rank, me->size, NULL, &comm));
        check_usable(comm);
        OK(plait_comm_destroy(comm));
    }
}

static void death_on_the_other_host(player *me)
{
    const int victim = 4;
    join_across_hosts(me);
    if (me->rank == victim)
        kill_rank(me, victim);
    FAILS(try_call(me->comm, plain_call(ALL_REDUCE, 100000)), PLAIT_ERR_PEER, label_of(me, victim));
}

/* Nothing is reset or closed, so only the deadline can tell. */
static void a_cut_wire(player *me)
{
    join_across_hosts(me);
    plait_comm *impatient = join_impatiently(me, 200);
    if (me->rank == 0)
        IP("link", "set", "wire0", "down");
    meet(me);
    const plait_status status = plait_barrier(impatient, NULL);
    CHECK(status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_PEER);
    FAILS(status, status, label_of(me, 1 - me->rank));
    meet(me);
    if (me->rank == 0)
        IP("link", "set", "wire0", "up");
    meet(me);
    OK(plait_comm_destroy(impatient));
}

static void across_two_hosts(player *me)
{
    (void)me;
    make_two_hosts();
    const job jobs[] = {
        {collectives, .ranks = 7, .env = {"PLAIT_IP_VERSION=4"}, .unjoined = true},
        {collectives, .ranks = 4, .env = {"PLAIT_IP_VERSION=6"}, .unjoined = true},
        {fold_orders, .ranks = 7, .unjoined = true},
        {meeting_at_an_address, .ranks = 5, .unjoined = true},
        {death_on_the_other_host, .ranks = 7, .unjoined = true},
        {a_cut_wire, .ranks = 2, .unjoined = true},
    };
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        note("job %zu", i);
        CHECK(job_run(&jobs[i]));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {ALONE(across_two_hosts)};
    return RUN_JOBS(tests, argv);
}
