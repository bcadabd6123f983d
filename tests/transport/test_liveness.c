/* What a process knows of another: gone, dead or silent. */
#include "inside.h"
#include "support/job.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WITH_PIDFD, WITHOUT_PIDFD };

static void refuse_pidfd_open(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
}

/* Of two ranks, the other one. */
static peer *join_pair(player *me)
{
    if (me->variant == WITHOUT_PIDFD)
        refuse_pidfd_open();
    me->comm = join_new(me, NULL);
    peer *other = peer_of_rank(me->comm, 1 - me->rank);
    connect_to(other);
    EVENTUALLY(state_of(other).ready);
    meet(me);
    return other;
}

static void a_death_is_proved(player *me)
{
    peer *other = join_pair(me);
    if (me->rank == 1)
        kill_rank(me, 1);
    EVENTUALLY(state_of(other).dead);
    CHECK(state_of(other).gone);
    peer *fresh = hold_again(other, false);
    CHECK(fresh != other);
    EVENTUALLY(state_of(fresh).dead);
    let_go(fresh);
}

/* A raw clone runs no fork handlers, so the child keeps every socket open. */
static void a_child_keeps_the_sockets(player *me)
{
    peer *other = join_pair(me);
    int word = 0;
    OK(plait_all_reduce(me->comm, &word, &word, 1, PLAIT_I32, PLAIT_SUM, NULL));
    pid_t child = 0;
    if (me->rank == 1 && (child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) == 0) {
        sleep(2 * PROMPT_SECONDS);
        syscall(SYS_exit_group, 0);
    }
    share(me, 1, &child, sizeof(child));
    CHECK(child > 0);
    if (me->rank == 1)
        kill_rank(me, 1);

    EVENTUALLY(state_of(other).dead);
    FAILS(plait_recv(me->comm, &word, 1, PLAIT_I32, 1, 1, NULL, NULL), PLAIT_ERR_PEER,
          label_of(me, 1));
    CHECK(kill(child, SIGKILL) == 0);
}

static void a_lost_connection_is_no_death(player *me)
{
    peer *other = join_pair(me);
    if (me->rank == 0)
        hang_up_on(other);
    else
        EVENTUALLY(state_of(other).gone);
    peer *fresh = hold_again(other, false);
    EVENTUALLY(state_of(fresh).ready);
    let_others_wait();
    CHECK(!state_of(other).dead && !state_of(fresh).gone);
    meet(me);

    if (me->rank == 0) {
        report_death_of(other);
        EVENTUALLY(state_of(other).dead && state_of(fresh).dead);
    }
    meet(me);
    let_go(fresh);
}

static void a_reused_pid_is_not_the_process(player *me)
{
    peer *other = join_pair(me);
    peer *earlier = hold_again(other, true);
    EVENTUALLY(state_of(earlier).dead);
    CHECK(!state_of(other).gone);
    let_go(earlier);
    meet(me);
}

/* Rank 1 sends no heartbeats of its own accord. */
static void silence_comes_and_goes(player *me)
{
    setenv("PLAIT_SILENCE_MS", me->rank == 0 ? "100" : "0", true);
    peer *other = join_pair(me);
    for (int round = 0; round < 2 && me->rank == 0; round++) {
        freeze_rank(me, 1);
        EVENTUALLY(state_of(other).silent);
        CHECK(!state_of(other).gone);
        thaw_rank(me, 1);
        EVENTUALLY(!state_of(other).silent);
    }
    meet(me);
}

static void an_unanswered_dial_is_silence(player *me)
{
    setenv("PLAIT_SILENCE_MS", "100", true);
    peer *other = join_pair(me);
    if (me->rank == 0) {
        freeze_rank(me, 1);
        hang_up_on(other);
        peer *fresh = hold_again(other, false);
        EVENTUALLY(state_of(fresh).silent);
        thaw_rank(me, 1);
        EVENTUALLY(state_of(fresh).ready && !state_of(fresh).silent);
        let_go(fresh);
    }
    meet(me);
}

/* Rank 2 stops the others for longer than their patience, and wakes rank 0 first. */
static void a_stopped_job_raises_no_alarm(player *me)
{
    setenv("PLAIT_SILENCE_MS", "1500", true);
    plait_comm *all = join_new(me, NULL);
    peer *other = peer_of_rank(all, me->rank == 0);
    connect_to(other);
    EVENTUALLY(state_of(other).ready);
    meet(me);
    if (me->rank == 2) {
        freeze_rank(me, 0);
        freeze_rank(me, 1);
        sleep_seconds(1.8);
        thaw_rank(me, 0);
        sleep_seconds(0.02);
        thaw_rank(me, 1);
    }
    for (const double start = seconds_now(); me->rank == 0 && seconds_now() < start + 2;) {
        CHECK(!state_of(other).silent);
        sleep_seconds(0.001);
    }
    meet(me);
    OK(plait_comm_destroy(all));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(a_death_is_proved, 2, .unjoined = true),
        ON_BOTH_LINKS(a_death_is_proved, 2, .unjoined = true, .variant = WITHOUT_PIDFD),
        ON_BOTH_LINKS(a_child_keeps_the_sockets, 2, .unjoined = true),
        JOB(a_child_keeps_the_sockets, 2, TCP4, .unjoined = true, .variant = WITHOUT_PIDFD),
        ON_BOTH_LINKS(a_lost_connection_is_no_death, 2, .unjoined = true),
        ON_BOTH_LINKS(a_reused_pid_is_not_the_process, 2, .unjoined = true),
        ON_BOTH_LINKS(silence_comes_and_goes, 2, .unjoined = true),
        ON_BOTH_LINKS(an_unanswered_dial_is_silence, 2, .unjoined = true),
        JOB(a_stopped_job_raises_no_alarm, 3, TCP4, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}
