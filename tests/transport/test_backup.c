/* The backup path. Even ranks are on one host, and odd ranks on the other. */
#include "inside.h"
#include "support/job.h"
#include "support/network.h"
#include "support/trial.h"
#include "two_paths.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENT, HASTY };

static void join(player *me)
{
    two_paths_enter(me->rank % 2);
    setenv("PLAIT_BACKUP_IFNAME", "path1", true);
    me->comm = join_new(me, NULL);
    if (me->variant == HASTY)
        hasten_path_checks();
    meet(me);
}

/* Rank 0 does it, while no rank is in a call. */
static void between_calls(const player *me, void (*change)(int), int path)
{
    meet(me);
    if (me->rank == 0)
        change(path);
    meet(me);
}

static plait_path path_to(const player *me, int rank)
{
    plait_path path;
    OK(plait_comm_path(me->comm, rank, &path));
    return path;
}

static void await_path(const player *me, int path)
{
    for (int r = 0; r < me->size; r++) {
        if (r % 2 == me->rank % 2)
            CHECK_EQUAL(path_to(me, r), PLAIT_PATH_ONLY);
        else
            EVENTUALLY(path_to(me, r) == (path == FIRST ? PLAIT_PATH_FIRST : PLAIT_PATH_BACKUP));
    }
}

static void check_traffic_takes(const player *me, int path)
{
    meet(me);
    const unsigned long long used = bytes_sent_on(path), other = bytes_sent_on(!path);
    check_call(me->comm, plain_call(ALL_TO_ALL, MIB / sizeof(float)));
    meet(me);
    CHECK(bytes_sent_on(path) - used >= MIB);
    CHECK(bytes_sent_on(!path) - other < MIB / 4);
    await_path(me, path);
    meet(me);
}

/* Naming the ranks of one host moves every pair that has two paths. */
static plait_status switch_to(const player *me, int path)
{
    const bool backup = path == BACKUP;
    return plait_comm_use_backup(me->comm, (int[]){0, 2}, (bool[]){backup, backup},
                                 (me->size + 1) / 2);
}

static void by_hand_and_back(player *me)
{
    join(me);
    check_traffic_takes(me, FIRST);
    const int descriptors = count_descriptors();
    for (int round = 1; round <= 4; round++) {
        OK(switch_to(me, round % 2));
        check_traffic_takes(me, round % 2);
    }
    EVENTUALLY(count_descriptors() <= descriptors);

    OK(plait_comm_use_backup(me->comm, (int[]){3}, (bool[]){true}, 1));
    for (int r = 1 - me->rank % 2; r < me->size; r += 2)
        CHECK_EQUAL(path_to(me, r), r == 3 || me->rank == 3 ? PLAIT_PATH_BACKUP : PLAIT_PATH_FIRST);
    check_each_kind(me->comm, 1000);
}

static void bad_requests_move_nothing(player *me)
{
    join(me);
    const bool opposite[] = {true, false};
    FAILS(plait_comm_use_backup(me->comm, (int[]){0, 1}, opposite, 2), PLAIT_ERR_ARG, "opposite");
    FAILS(plait_comm_use_backup(me->comm, (int[]){0, 0}, opposite, 2), PLAIT_ERR_ARG, "opposite");
    FAILS(plait_comm_use_backup(me->comm, (int[]){0, 2}, opposite, 2), PLAIT_ERR_ARG, "no rank 2");
    FAILS(plait_comm_use_backup(me->comm, NULL, opposite, 1), PLAIT_ERR_ARG, "ranks");
    FAILS(plait_comm_use_backup(me->comm, NULL, NULL, -1), PLAIT_ERR_ARG, "count");
    FAILS(plait_comm_path(me->comm, -1, &(plait_path){0}), PLAIT_ERR_ARG, "no rank -1");
    OK(plait_comm_use_backup(me->comm, NULL, NULL, 0));
    check_traffic_takes(me, FIRST);
}

static void one_end_has_no_backup(player *me)
{
    two_paths_enter(me->rank);
    setenv("PLAIT_BACKUP_IFNAME", "nowhere", true);
    FAILS(plait_unique_id_create(&(plait_unique_id){0}), PLAIT_ERR_ARG, "PLAIT_BACKUP_IFNAME");
    setenv("PLAIT_BACKUP_IFNAME", me->rank == 0 ? "path1" : "", true);
    me->comm = join_new(me, NULL);
    OK(switch_to(me, BACKUP));
    CHECK_EQUAL(path_to(me, 1 - me->rank), PLAIT_PATH_ONLY);
    check_usable(me->comm);
}

static void suggested_addresses(player *me)
{
    two_paths_enter(me->rank);
    suggest_paths(text("198.51.100.%d:29400", me->rank + 1),
                  text("192.0.2.%d:29400", me->rank + 1));
    me->comm = join_new(me, NULL);
    const unsigned long long before = bytes_sent_on(FIRST);
    check_call(me->comm, plain_call(ALL_TO_ALL, MIB));
    CHECK(bytes_sent_on(FIRST) - before < MIB);
    OK(switch_to(me, BACKUP));
    check_call(me->comm, plain_call(ALL_TO_ALL, MIB));
    meet(me);
    CHECK(bytes_sent_on(FIRST) - before >= MIB);
}

static void a_dead_backup_is_refused(player *me)
{
    join(me);
    check_usable(me->comm);
    between_calls(me, cut_silently, BACKUP);
    if (me->rank == 0)
        FAILS(switch_to(me, BACKUP), PLAIT_ERR_PEER, label_of(me, 1), "backup path");
    check_traffic_takes(me, FIRST);
}

/* ---- In mid-operation ---- */

typedef struct meddler {
    const player *me;
    void (*meddle)(const player *);
    atomic_bool is_done;
} meddler;

static void *run_meddler(void *argument)
{
    meddler *m = argument;
    m->meddle(m->me);
    m->is_done = true;
    return NULL;
}

/* Checked calls of every kind and size, for as long as a thread of rank 0 meddles. */
static void work_despite(player *me, void (*meddle)(const player *))
{
    join(me);
    check_traffic_takes(me, FIRST);
    meddler m = {me, meddle, false};
    pthread_t thread;
    const bool meddles = me->rank == 0;
    if (meddles)
        CHECK(pthread_create(&thread, NULL, run_meddler, &m) == 0);
    uint64_t state = 1;
    for (int done = 0; !done;) {
        check_call(me->comm, any_call(&state, 4 * MIB, me->size));
        check_call(me->comm, plain_call(ALL_TO_ALL, MIB / 2));
        done = m.is_done;
        OK(plait_broadcast(me->comm, &done, &done, 1, PLAIT_I32, 0, NULL));
    }
    if (meddles)
        pthread_join(thread, NULL);
}

static void switch_often(const player *me)
{
    for (int round = 1; round <= 200; round++) {
        OK(switch_to(me, round % 2));
        sleep_seconds(0.001 * (round % 5));
    }
}

static void switches_in_mid_operation(player *me)
{
    work_despite(me, switch_often);
}

static void await_bytes_on(int path)
{
    const unsigned long long before = bytes_sent_on(path);
    EVENTUALLY(bytes_sent_on(path) - before > 16 * MIB);
}

static void cut_each_in_turn(const player *me)
{
    (void)me;
    for (int round = 0; round < 4; round++) {
        const int path = round % 2;
        (round < 2 ? cut_silently : pull_cable)(path);
        await_bytes_on(!path);
        mend(path);
    }
}

static void cuts_in_mid_operation(player *me)
{
    work_despite(me, cut_each_in_turn);
}

static void cut_both(const player *me)
{
    (void)me;
    cut_silently(FIRST);
    cut_silently(BACKUP);
    sleep_seconds(0.5);
    mend(BACKUP);
    await_bytes_on(BACKUP);
}

static void both_cut_for_a_while(player *me)
{
    work_despite(me, cut_both);
}

/* ---- At rest ---- */

static void a_first_dial_falls_back(player *me)
{
    join(me);
    check_usable(me->comm);
    peer *old = peer_of_rank(me->comm, 1 - me->rank);
    if (me->rank == 0)
        hang_up_on(old);
    EVENTUALLY(state_of(old).gone);
    between_calls(me, cut_silently, FIRST);
    if (me->rank == 0) {
        peer *fresh = hold_again(old, false);
        EVENTUALLY(state_of(fresh).ready);
        CHECK(state_of(fresh).on_backup);
        let_go(fresh);
    }
    meet(me);
}

static void an_interface_goes_down(player *me)
{
    join(me);
    check_usable(me->comm);
    meet(me);
    if (me->rank == 1)
        IP("link", "set", "path0", "down");
    await_path(me, BACKUP);
    check_traffic_takes(me, BACKUP);
}

static void a_stopped_rank_is_no_failed_path(player *me)
{
    join(me);
    check_usable(me->comm);
    trial *t = trial_prepare(me->comm, plain_call(ALL_TO_ALL, 2 * MIB));
    plait_request *request = trial_request(t);
    if (me->rank == 0) {
        freeze_rank(me, 1);
        sleep_seconds(0.8);
        CHECK_EQUAL(path_to(me, 1), PLAIT_PATH_FIRST);
        thaw_rank(me, 1);
    }
    OK(plait_request_wait(request));
    plait_request_free(request);
    trial_finish(t);
    check_traffic_takes(me, FIRST);
}

/* The last message and the farewell both go into a dead path, and the process exits at once. */
static void leaving_behind_a_cut(player *me)
{
    join(me);
    check_usable(me->comm);
    peer *other = peer_of_rank(me->comm, 1 - me->rank);
    between_calls(me, cut_silently, FIRST);
    int word = 7 * me->rank;
    if (me->rank == 1) {
        OK(plait_send(me->comm, &word, 1, PLAIT_I32, 0, 0, NULL));
        me->comm = NULL;
        return;
    }
    EVENTUALLY(state_of(other).gone);
    OK(plait_recv(me->comm, &word, 1, PLAIT_I32, 1, 0, NULL, NULL));
    CHECK_EQUAL(word, 7);
    OK(plait_comm_async_error(me->comm));
}

/* The survivor has no help from the kernel, as if the victim were on another machine. */
static void check_death_shows(const player *me)
{
    stop_watching(peer_of_rank(me->comm, 1 - me->rank));
    meet(me);
    if (me->rank == 1)
        kill_rank(me, 1);
    FAILS(try_call(me->comm, plain_call(ALL_REDUCE, 100000)), PLAIT_ERR_PEER, label_of(me, 1),
          "died");
}

static void a_death_on_the_backup(player *me)
{
    join(me);
    check_usable(me->comm);
    OK(switch_to(me, BACKUP));
    check_death_shows(me);
}

static void a_death_behind_a_cut(player *me)
{
    join(me);
    check_usable(me->comm);
    between_calls(me, cut_silently, FIRST);
    check_death_shows(me);
}

/* Each test gets networks of its own, since it may leave them cut. */
static void test_on_two_paths(void **plan)
{
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        two_paths_create();
        _exit(!job_run(*plan));
    }
    int status = -1;
    assert_true(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    struct CMUnitTest tests[] = {
        JOB(by_hand_and_back, 4, SHM, .unjoined = true),
        JOB(bad_requests_move_nothing, 2, SHM, .unjoined = true),
        JOB(one_end_has_no_backup, 2, SHM, .unjoined = true),
        JOB(suggested_addresses, 2, SHM, .unjoined = true),
        JOB(a_dead_backup_is_refused, 2, SHM, .unjoined = true, .variant = HASTY),
        JOB(switches_in_mid_operation, 4, SHM, .unjoined = true),
        JOB(cuts_in_mid_operation, 4, SHM, .unjoined = true, .variant = HASTY),
        JOB(both_cut_for_a_while, 2, SHM, .unjoined = true, .variant = HASTY),
        JOB(a_first_dial_falls_back, 2, SHM, .unjoined = true, .variant = HASTY),
        JOB(an_interface_goes_down, 2, SHM, .unjoined = true),
        JOB(a_stopped_rank_is_no_failed_path, 2, SHM, .unjoined = true, .variant = HASTY),
        JOB(leaving_behind_a_cut, 2, SHM, .unjoined = true, .variant = HASTY),
        JOB(a_death_on_the_backup, 2, SHM, .unjoined = true),
        JOB(a_death_behind_a_cut, 2, SHM, .unjoined = true, .variant = HASTY),
    };
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        tests[i].test_func = test_on_two_paths;
    return RUN_JOBS(tests, argv);
}
