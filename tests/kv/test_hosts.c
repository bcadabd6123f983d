/* Two hosts that cannot share memory, as network namespaces that the test makes for itself. */
#include "kv/rig.h"

#include "support/network.h"

#include <string.h>

static void pass_a_message(player *me)
{
    plait_pair_root root;
    if (me->rank == 0)
        OK(plait_pair_root_create(&root));
    share(me, 0, &root, sizeof(root));
    plait_pair *pair;
    int number = me->rank;
    OK(plait_pair_create(&root, me->rank == 1 ? PLAIT_PAIR_SENDER : PLAIT_PAIR_RECEIVER, NULL,
                         &pair));
    CHECK_EQUAL(plait_pair_link(pair), PLAIT_LINK_NETWORK);
    OK(me->rank == 1 ? plait_pair_send(pair, &number, 1, PLAIT_I32, NULL)
                     : plait_pair_recv(pair, &number, 1, PLAIT_I32, NULL));
    CHECK_EQUAL(number, 1);
    OK(plait_pair_destroy(pair));
}

static void pull_until_the_network_fails(player *me)
{
    network_enter(me->rank);
    pass_a_message(me);
    const plait_kv_cache_desc desc = SLOTS(2, 1, MIB);
    rig r = rig_open_alone(me, (plait_kv_options){.listen = "0.0.0.0:26000"});
    image *cache = new_cache(&r, desc, me->rank);
    meet(me);
    if (me->rank == 1) {
        OK(plait_kv_link(r.engine, 0, text("%s:26000", network_address(0)), 0));
        OK(plait_kv_pull(r.engine, MOVE(.cache = 1, .key = BY_ID(1)), NULL));
        expect_units(cache, LIST(0), imagine(&r, desc, 0), LIST(0), 1);
        check_cache(&r, cache);
        CHECK(strcmp(plait_kv_path_name(link_info_of(&r, 0).path), job_network()) == 0);
        network_partition(2);

        const plait_kv_event event = await_event(&r, PLAIT_KV_EVENT_UNLINKED);
        CHECK(event.status == PLAIT_ERR_PEER && strstr(event.error, "network") != NULL);
        network_partition(0);
        OK(plait_kv_link(r.engine, 0, text("%s:26000", network_address(0)), 0));
        OK(plait_kv_check_link(r.engine, 0, 0));
    }
    rig_close(&r);
}

static void links_cross_hosts_and_notice_silence(player *me)
{
    (void)me;
    network_create(2);
    CHECK(job_run(&(job){.body = pull_until_the_network_fails,
                         .ranks = 2,
                         .unjoined = true,
                         .env = {"PLAIT_SILENCE_MS=2000"}}));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {ALONE(links_cross_hosts_and_notice_silence)};
    return RUN_JOBS(tests, argv);
}
