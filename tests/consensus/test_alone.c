/* One machine alone: what it refuses or does not count, and the largest group. */
#include "cluster.h"

#include "comm/consensus/message.h"

#include <string.h>

enum { SIZE = 5, SENDER = 1, MAX_BYTES = 64 };

static void count_send(void *context, int to, const void *message, size_t bytes)
{
    (void)to, (void)message, (void)bytes;
    ++*(int *)context;
}

/* Whatever it was fed, a machine says nothing that another would refuse. */
static void check_send(void *context, int to, const void *message, size_t bytes)
{
    (void)context;
    consensus_message decoded;
    assert_in_range(to, 1, SIZE - 1);
    assert_true(consensus_decode(message, bytes, SIZE, 0, &decoded));
}

static const uint8_t nobody = 0x00, receiver = 0x01, sender = 0x02, others = 0x1e, beyond = 0x20;

static consensus_message proposal(void)
{
    return (consensus_message){.number = 7,
                               .ballot = BALLOT_ROUND + SENDER,
                               .proposed = BALLOT_ROUND + SENDER,
                               .least = 7,
                               .kept = &others,
                               .joined = &others,
                               .dead = &nobody,
                               .silent = &nobody};
}

static void the_layout_is_fixed(void **state)
{
    (void)state;
    consensus_message message = proposal();
    message.decided = true;
    message.number = 0x0102;
    message.silent = &receiver;
    const uint8_t expected[44] = {
        [0] = 2,  [8] = 2,  [9] = 1,     [16] = 1,    [18] = 1, [24] = 1,
        [26] = 1, [32] = 7, [40] = 0x1e, [41] = 0x1e, [43] = 1,
    };
    uint8_t wire[MAX_BYTES];
    consensus_encode(&message, SIZE, wire);
    assert_int_equal(consensus_message_bytes(SIZE), sizeof(expected));
    assert_memory_equal(wire, expected, sizeof(expected));
}

static void nonsense_changes_nothing(void **state)
{
    (void)state;
    const uint8_t everyone = others | receiver;
    consensus_message bad[14];
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        bad[i] = proposal();
    bad[0].ballot = bad[0].proposed = SENDER;
    bad[1].ballot = BALLOT_ROUND + SIZE;
    bad[2].ballot = UINT64_C(1) << 63;
    bad[3].proposed += BALLOT_ROUND;
    bad[4].proposed = NO_BALLOT;
    bad[5].kept = &nobody;
    bad[6].kept = &everyone;
    bad[7].joined = &everyone;
    bad[8].dead = &sender;
    bad[9].dead = &receiver;
    bad[10].dead = &beyond;
    bad[11].silent = &sender;
    bad[12].proposed = SENDER;
    bad[13].decided = true;
    bad[13].proposed = bad[13].least = 0;
    bad[13].kept = &nobody;

    int sends = 0;
    consensus *c;
    assert_int_equal(consensus_create(0, SIZE, count_send, &sends, &c), PLAIT_OK);
    uint8_t buffer[MAX_BYTES + 1] = {0}, *wire = buffer + 1; /* misaligned */
    const size_t bytes = consensus_message_bytes(SIZE);
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
        consensus_encode(&bad[i], SIZE, wire);
        assert_false(consensus_receive(c, SENDER, wire, bytes));
    }
    const consensus_message good = proposal();
    consensus_encode(&good, SIZE, wire);
    for (size_t length = 0; length < MAX_BYTES; length++)
        assert_true(length == bytes || !consensus_receive(c, SENDER, wire, length));
    assert_false(consensus_receive(c, SENDER, NULL, 0));
    assert_false(consensus_receive(c, -1, wire, bytes));
    assert_false(consensus_receive(c, 0, wire, bytes));
    assert_false(consensus_receive(c, SIZE, wire, bytes));
    wire[0] = 4;
    assert_false(consensus_receive(c, SENDER, wire, bytes));
    assert_int_equal(sends, 0);
    assert_false(consensus_has_joined(c, SENDER));

    wire[0] = 0;
    assert_true(consensus_receive(c, SENDER, wire, bytes));
    assert_true(consensus_has_joined(c, SENDER));
    consensus_free(c);
}

static void damaged_messages_do_no_harm(void **state)
{
    (void)state;
    const size_t bytes = consensus_message_bytes(SIZE);
    uint64_t random = 1;
    for (int run = 0; run < 20000; run++) {
        consensus *c;
        assert_int_equal(consensus_create(0, SIZE, check_send, NULL, &c), PLAIT_OK);
        for (int step = 0; step < 20; step++) {
            const consensus_message good = proposal();
            uint8_t wire[MAX_BYTES];
            consensus_encode(&good, SIZE, wire);
            for (int flips = 1 + step % 4; flips > 0; flips--)
                wire[random_next(&random) % bytes] ^= 1U << random_next(&random) % 8;
            consensus_receive(c, (int)(random_next(&random) % SIZE), wire, bytes);
            if (step == run % 10)
                consensus_join(c, 1);
            consensus_tick(c);
        }
        consensus_free(c);
    }
}

static void vote(consensus *c, int from, uint64_t round, uint64_t proposed_round)
{
    const uint8_t three = 0x07, everyone = others | receiver;
    const consensus_message message = {.in_public = true,
                                       .ballot = round * BALLOT_ROUND,
                                       .proposed = proposed_round * BALLOT_ROUND,
                                       .kept = proposed_round == 0 ? &nobody : &three,
                                       .joined = &everyone,
                                       .dead = &nobody,
                                       .silent = &nobody};
    uint8_t wire[MAX_BYTES];
    consensus_encode(&message, SIZE, wire);
    assert_true(consensus_receive(c, from, wire, consensus_message_bytes(SIZE)));
}

static void a_vote_counts_only_in_its_own_ballot(void **state)
{
    (void)state;
    consensus *c;
    assert_int_equal(consensus_create(0, SIZE, check_send, NULL, &c), PLAIT_OK);
    consensus_join(c, 0);
    consensus_learn(c, 3, STANDING_SILENT);
    consensus_learn(c, 4, STANDING_SILENT);
    vote(c, 1, 1, 0);
    vote(c, 2, 1, 0);
    vote(c, 1, 1, 1);
    consensus_learn(c, 1, STANDING_SILENT);
    vote(c, 2, 2, 0);
    vote(c, 3, 2, 0);
    vote(c, 2, 2, 2);
    vote(c, 4, 1, 1);
    assert_null(consensus_verdict(c));
    vote(c, 3, 2, 2);
    assert_non_null(consensus_verdict(c));
    consensus_free(c);
}

static void the_largest_group_fits(void **state)
{
    (void)state;
    enum { LARGEST = 65536 };
    int sends = 0;
    consensus *c;
    assert_int_equal(consensus_create(0, LARGEST + 1, count_send, &sends, &c), PLAIT_ERR_ARG);
    assert_int_equal(consensus_create(0, 0, count_send, &sends, &c), PLAIT_ERR_ARG);
    assert_int_equal(consensus_create(LARGEST - 1, LARGEST, count_send, &sends, &c), PLAIT_OK);
    for (int rank = 0; rank < LARGEST - 1; rank++)
        consensus_learn(c, rank, STANDING_DEAD);
    consensus_join(c, 9);
    const verdict *v = consensus_verdict(c);
    assert_true(v != NULL && v->count == 1 && v->ranks[0] == LARGEST - 1 && v->least == 9);
    assert_int_equal(sends, 0);
    consensus_free(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_fixed),
        cmocka_unit_test(nonsense_changes_nothing),
        cmocka_unit_test(damaged_messages_do_no_harm),
        cmocka_unit_test(a_vote_counts_only_in_its_own_ballot),
        cmocka_unit_test(the_largest_group_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
