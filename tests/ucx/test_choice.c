/* When UCX joins two processes, when TCP takes its place, and what is said when neither may. */
#include "kv/rig.h"
#include "support/network.h"
#include "support/trial.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BOTH_WORK, ONE_HAS_NO_DEVICE, NEITHER_STARTS, ONE_CANNOT_START, NO_WAY_BETWEEN };

/* Only the name is there, so UCX can use no more than UCX_TLS gives it besides. */
static void pretend_to_have_an_rdma_device(void)
{
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount("tmpfs", "/dev", "tmpfs", 0, NULL) == 0);
    CHECK(mkdir("/dev/infiniband", 0755) == 0 && mkdir("/dev/shm", 0755) == 0);
    CHECK(close(creat("/dev/infiniband/uverbs0", 0644)) == 0);
}

static void check_path(player *me, plait_kv_path expected)
{
    me->comm = join_new(me, NULL);
    check_each_kind(me->comm, 300 * KIB);

    player owner = *me;
    owner.variant = ALLOCATED;
    rig r = rig_open(&owner, (plait_kv_options){0});
    image *own = new_cache(&r, SLOTS(2, 1, MIB), me->rank);
    meet(me);
    if (me->rank == 1) {
        expect_units(own, LIST(0), imagine(&r, SLOTS(2, 1, MIB), 0), LIST(0), 1);
        OK(plait_kv_pull(r.engine, MOVE(.cache = own->cache, .key = BY_ID(1)), NULL));
        check_cache(&r, own);
        CHECK_EQUAL(link_info_of(&r, 0).path, expected);
    }
    rig_close(&r);
}

static void chosen_by_itself(player *me)
{
    if (me->variant != ONE_HAS_NO_DEVICE || me->rank == 0)
        pretend_to_have_an_rdma_device();
    setenv("PLAIT_TRANSPORTS", "ucx,tcp", true);
    setenv("PLAIT_LOG", "off", true);
    setenv("UCX_LOG_LEVEL", "fatal", true);
    setenv("UCX_NET_DEVICES", "lo", true);
    if (me->variant == NO_WAY_BETWEEN && me->rank == 1)
        setenv("UCX_TLS", "self", true);
    else if (me->variant != NEITHER_STARTS && (me->variant != ONE_CANNOT_START || me->rank == 0))
        setenv("UCX_TLS", "tcp", true);

    check_path(me, me->variant == BOTH_WORK ? PLAIT_KV_PATH_UCX : PLAIT_KV_PATH_TCP);
    CHECK_EQUAL(count_lines("/proc/self/maps", "libucp") > 0, me->variant != ONE_HAS_NO_DEVICE);
}

static void with_devices(player *me)
{
    leave_the_real_network();
    IP("link", "set", "lo", "up");
    CHECK(job_run(&(job){chosen_by_itself, 2, TCP4, .variant = me->variant, .unjoined = true}));
}

static void demanded_by_one(player *me)
{
    setenv("PLAIT_TRANSPORTS", me->rank == 0 ? "ucx" : "ucx,tcp", true);
    check_path(me, PLAIT_KV_PATH_UCX);
}

static void demanded_but_unusable(player *me)
{
    (void)me;
    setenv("UCX_LOG_LEVEL", "fatal", true);
    plait_comm *comms[2];
    FAILS(plait_comm_init_all(2, NULL, comms), PLAIT_ERR_UNSUPPORTED, "PLAIT_TRANSPORTS",
          "UCX cannot start", "UCX_NET_DEVICES");
}

static void demanded_by_one_and_forbidden_by_the_other(player *me)
{
    setenv("PLAIT_TRANSPORTS", me->rank == 0 ? "ucx" : "tcp", true);
    const int errors = dup(STDERR_FILENO);
    CHECK(dup2(creat(text("log%d", me->rank), 0600), STDERR_FILENO) >= 0);
    const plait_unique_id id = share_new_id(me);
    plait_status status = plait_comm_init_rank(&id, me->rank, me->size, NULL, &me->comm);
    if (status == PLAIT_OK)
        status = plait_barrier(me->comm, NULL);
    CHECK(dup2(errors, STDERR_FILENO) >= 0);
    CHECK_EQUAL(status, PLAIT_ERR_PEER);
    meet(me);
    CHECK(count_lines("log0", "does not allow it") + count_lines("log1", "does not allow it") > 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(with_devices, .variant = BOTH_WORK),
        ALONE(with_devices, .variant = ONE_HAS_NO_DEVICE),
        ALONE(with_devices, .variant = NEITHER_STARTS),
        ALONE(with_devices, .variant = ONE_CANNOT_START),
        ALONE(with_devices, .variant = NO_WAY_BETWEEN),
        JOB(demanded_by_one, 2, TCP4, .unjoined = true),
        ALONE(demanded_but_unusable, .env = {"PLAIT_TRANSPORTS=ucx", "UCX_NET_DEVICES=absent0"}),
        JOB(demanded_by_one_and_forbidden_by_the_other, 2, TCP4, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}
