/* Forming a group from a unique id, and what is said when that cannot work. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>

/* Joins, uses the group and leaves it. A failure must leave no handle. */
static plait_status join(const plait_unique_id *id, int rank, int size,
                         const plait_comm_options *options)
{
    plait_comm *comm = (plait_comm *)&comm;
    const plait_status status = plait_comm_init_rank(id, rank, size, options, &comm);
    if (status != PLAIT_OK) {
        CHECK(comm == NULL);
        return status;
    }
    CHECK(plait_comm_rank(comm) == rank && plait_comm_size(comm) == size);
    check_usable(comm);
    return plait_comm_destroy(comm);
}

static plait_comm_options with_timeout(uint64_t timeout_ms)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    return options;
}

static void the_maker_of_the_id_need_not_join(player *me)
{
    const plait_unique_id id = share_new_id(me);
    if (me->rank != 0)
        OK(join(&id, me->size - 1 - me->rank, me->size - 1, NULL));
    meet(me);
}

static void the_maker_of_the_id_may_die_once_all_have_joined(player *me)
{
    const plait_unique_id id = share_new_id(me);
    if (me->rank == 0) {
        await_posts(me, me->size - 1);
        kill_rank(me, 0);
    }
    OK(plait_comm_init_rank(&id, me->rank - 1, me->size - 1, NULL, &me->comm));
    post(me);
    meet(me);
    check_each_kind(me->comm, 1000);
    plait_comm *child = duplicate(me);
    check_usable(child);
    OK(plait_comm_destroy(child));
}

/* Rank 0 comes last, then first; the address serves one group after another. */
static void an_address_serves_as_an_id(player *me)
{
    static const char *const hosts[] = {"127.0.0.1", "[::1]", "localhost"};
    const int port = share_free_port(me);
    unsetenv("PLAIT_IP_VERSION");
    for (size_t i = 0; i < 2 * COUNT_OF(hosts); i++) {
        note("at %s", hosts[i / 2]);
        plait_unique_id id;
        OK(plait_unique_id_from_address(text("%s:%d", hosts[i / 2], port), &id));
        plait_unique_id first = id;
        share(me, 0, &first, sizeof(first));
        CHECK(memcmp(&id, &first, sizeof(id)) == 0);
        if ((me->rank == 0) == (i % 2 == 0))
            let_others_wait();
        OK(join(&id, me->rank, me->size, NULL));
    }
}

static void bad_addresses_are_refused(player *me)
{
    (void)me;
    static const char *const bad[] = {"",
                                      "127.0.0.1",
                                      "127.0.0.1:",
                                      ":5000",
                                      "[::1:5000",
                                      "127.0.0.1:65536",
                                      "127.0.0.1:0",
                                      "[::1]",
                                      "127.0.0.1:x",
                                      "127.0.0.1:-1",
                                      "127.0.0.1:80x"};
    plait_unique_id id;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        note("\"%s\"", bad[i]);
        FAILS(plait_unique_id_from_address(bad[i], &id), PLAIT_ERR_ARG, "host:port");
    }
    FAILS(plait_unique_id_from_address(NULL, &id), PLAIT_ERR_ARG, "root");
    FAILS(plait_unique_id_from_address("127.0.0.1:5000", NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_unique_id_create(NULL), PLAIT_ERR_ARG, "out");
}

static void bad_arguments_leave_the_id_usable(player *me)
{
    const plait_unique_id id = share_new_id(me), blank = {0};
    plait_comm *comms[2];
    FAILS(join(NULL, 0, 1, NULL), PLAIT_ERR_ARG, "id");
    FAILS(join(&blank, 0, 1, NULL), PLAIT_ERR_ARG, "id");
    FAILS(join(&id, -1, 2, NULL), PLAIT_ERR_ARG, "rank");
    FAILS(join(&id, 2, 2, NULL), PLAIT_ERR_ARG, "rank");
    FAILS(join(&id, 0, 0, NULL), PLAIT_ERR_ARG, "size");
    FAILS(join(&id, 0, PLAIT_MAX_RANKS + 1, NULL), PLAIT_ERR_ARG, "size");
    FAILS(plait_comm_init_rank(&id, 0, 1, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_init_env(NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_init_all(2, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_init_all(0, NULL, comms), PLAIT_ERR_ARG, "size");

    for (size_t byte = 0; byte < sizeof(id.bytes); byte++) {
        note("byte %zu of the id is damaged", byte);
        plait_unique_id damaged = id;
        damaged.bytes[byte] ^= 1U << byte % 8;
        FAILS(join(&damaged, 0, 1, NULL), PLAIT_ERR_ARG, "id");
    }
    OK(join(&id, 0, 1, NULL));
}

static void options_are_checked(player *me)
{
    const plait_unique_id id = share_new_id(me);
    char long_name[PLAIT_MAX_NAME + 2] = "";
    memset(long_name, 'n', PLAIT_MAX_NAME + 1);
    const size_t size = sizeof(plait_comm_options);
    FAILS(join(&id, 0, 1, &(plait_comm_options){.size = 0}), PLAIT_ERR_ARG, "_INIT macro");
    FAILS(join(&id, 0, 1, &(plait_comm_options){size, .name = long_name}), PLAIT_ERR_ARG, "name");
    FAILS(join(&id, 0, 1, &(plait_comm_options){size, .order = 4}), PLAIT_ERR_ARG, "order");
    FAILS(join(&id, 0, 1, &(plait_comm_options){size, .timeout_ms = UINT64_MAX}), PLAIT_ERR_ARG,
          "timeout");

    /* A program built with a later header works until it sets a field that is new. */
    struct {
        plait_comm_options known;
        uint64_t later;
    } grown = {{sizeof(grown), .name = long_name + 1}, 1};
    FAILS(join(&id, 0, 1, &grown.known), PLAIT_ERR_ARG, "options");
    grown.later = 0;
    OK(join(&id, 0, 1, &grown.known));
}

static void a_used_id_is_refused(player *me)
{
    const plait_unique_id id = share_new_id(me);
    OK(plait_comm_init_rank(&id, me->rank, me->size, NULL, &me->comm));
    FAILS(join(&id, me->rank, me->size, NULL), PLAIT_ERR_USAGE, "has been used");
    check_usable(me->comm);
}

static void a_rank_claimed_twice_is_named(player *me)
{
    const plait_unique_id id = share_new_id(me);
    FAILS(join(&id, me->rank == 2 ? 1 : me->rank, me->size, NULL), PLAIT_ERR_MISMATCH, "rank 1",
          text("pid %d", pid_of(me, 1)), text("pid %d", pid_of(me, 2)));
    meet(me);
}

static void sizes_that_disagree_are_shown(player *me)
{
    const plait_unique_id id = share_new_id(me);
    FAILS(join(&id, me->rank, me->rank == 1 ? 17 : me->size, NULL), PLAIT_ERR_MISMATCH, "17",
          "size");
    meet(me);
}

/* A busy machine may not even let the caller reach the meeting in time, so it has a few tries. */
static void a_rank_that_never_comes_is_named(player *me)
{
    const plait_comm_options options = with_timeout(200);
    plait_status status;
    int attempts = 0;
    do {
        const plait_unique_id id = share_new_id(me);
        status = join(&id, 1, 3, &options);
    } while (strstr(plait_last_error(), "did not answer") != NULL && ++attempts < 10);
    FAILS(status, PLAIT_ERR_TIMEOUT, "rank 0", "rank 2");
}

static void an_absent_rank_0_is_named(player *me)
{
    (void)me;
    const char *root = text("127.0.0.1:%d", reserve_port());
    const plait_comm_options options = with_timeout(100);
    plait_unique_id id;
    OK(plait_unique_id_from_address(root, &id));
    FAILS(join(&id, 1, 2, &options), PLAIT_ERR_TIMEOUT, "rank 0");
}

static void a_maker_that_dies_early_ends_the_wait(player *me)
{
    const plait_unique_id id = share_new_id(me);
    if (me->rank == 0) {
        let_others_wait();
        kill_rank(me, 0);
    }
    FAILS(join(&id, me->rank, me->size, NULL), PLAIT_ERR_PEER, "made the id");
    meet(me);
    FAILS(join(&id, me->rank, me->size, NULL), PLAIT_ERR_PEER, "made the id");
}

static void ranks_with_no_link_in_common_are_told(player *me)
{
    setenv("PLAIT_TRANSPORTS", me->rank == 0 ? "shm" : "tcp", true);
    const plait_unique_id id = share_new_id(me);
    CHECK(join(&id, me->rank, me->size, NULL) != PLAIT_OK);
    CHECK(strstr(plait_last_error(), "PLAIT_TRANSPORTS") != NULL);
    meet(me);
}

static void queries_take_anything(player *me)
{
    CHECK(plait_comm_rank(NULL) == -1 && plait_comm_size(NULL) == -1);
    CHECK(plait_comm_name(NULL) == NULL && plait_comm_host(NULL, 0) == -1);
    CHECK(plait_comm_host(me->comm, -1) == -1 && plait_comm_host(me->comm, me->size) == -1);
    CHECK(plait_comm_name(me->comm) != NULL);
    FAILS(plait_comm_async_error(NULL), PLAIT_ERR_ARG, "comm");
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(the_maker_of_the_id_need_not_join, 4, .unjoined = true),
        ON_BOTH_LINKS(the_maker_of_the_id_may_die_once_all_have_joined, 4, .unjoined = true),
        ON_BOTH_LINKS(an_address_serves_as_an_id, 3, .unjoined = true),
        ALONE(bad_addresses_are_refused),
        ALONE(bad_arguments_leave_the_id_usable),
        ALONE(options_are_checked),
        ON_BOTH_LINKS(a_used_id_is_refused, 2, .unjoined = true),
        ON_BOTH_LINKS(a_rank_claimed_twice_is_named, 4, .unjoined = true),
        ON_BOTH_LINKS(sizes_that_disagree_are_shown, 2, .unjoined = true),
        ALONE(a_rank_that_never_comes_is_named),
        ALONE(an_absent_rank_0_is_named),
        ON_BOTH_LINKS(a_maker_that_dies_early_ends_the_wait, 3, .unjoined = true),
        JOB(ranks_with_no_link_in_common_are_told, 2, SHM, .unjoined = true),
        JOB(queries_take_anything, 2, SHM),
    };
    return RUN_JOBS(tests, argv);
}
