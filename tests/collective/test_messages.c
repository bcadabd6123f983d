/* Send and receive: matching, order, and what one message may and may not hold up. */
#include "support/job.h"
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>

#define LARGE (3 * MIB + 5)

static unsigned char byte_of(uint64_t seed, size_t i)
{
    return (unsigned char)(seed * 37 + i % 251 + (i >> 16));
}

static unsigned char *make_message(uint64_t seed, size_t bytes)
{
    unsigned char *message = allocate(bytes, 1);
    for (size_t i = 0; i < bytes; i++)
        message[i] = byte_of(seed, i);
    return message;
}

static void check_message(unsigned char *message, uint64_t seed, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (message[i] != byte_of(seed, i))
            FAIL("byte %zu of %zu is wrong in message %d", i, bytes, (int)seed);
    free(message);
}

static void send_message(const player *me, int peer, int tag, uint64_t seed, size_t bytes)
{
    unsigned char *message = make_message(seed, bytes);
    OK(plait_send(me->comm, message, bytes, PLAIT_U8, peer, tag, NULL));
    free(message);
}

static void receive_message(const player *me, int peer, int tag, uint64_t seed, size_t bytes)
{
    unsigned char *message = allocate(bytes, 1);
    int source = -2;
    OK(plait_recv(me->comm, message, bytes, PLAIT_U8, peer, tag, &source, NULL));
    CHECK_EQUAL(source, peer);
    check_message(message, seed, bytes);
}

/* The size of message `i`: small and large ones alternate, as they take different paths. */
static size_t varied_bytes(int i)
{
    static const size_t scales[] = {1, 100, 20 * KIB, 300 * KIB};
    uint64_t state = i;
    return random_below(&state, scales[random_below(&state, COUNT_OF(scales))]);
}

static void messages_of_one_tag_keep_their_order(player *me)
{
    for (int i = 0; i < 200; i++) {
        if (me->rank == 0)
            send_message(me, 1, INT32_MAX, i, varied_bytes(i));
        else
            receive_message(me, 0, INT32_MAX, i, varied_bytes(i));
    }
}

/* Each rank posts everything at once, and rank 1 its tags in the opposite order. */
static void tags_pick_messages(player *me)
{
    enum { TAGS = 8, EACH = 6 };
    unsigned char *messages[TAGS * EACH];
    OK(plait_group_begin());
    for (int n = 0; n < TAGS * EACH; n++) {
        const int tag = me->rank == 0 ? n % TAGS : TAGS - 1 - n / EACH;
        const int i = me->rank == 0 ? n : n % EACH * TAGS + tag;
        messages[i] = make_message(me->rank == 0 ? i : i + 1, varied_bytes(i));
        if (me->rank == 0)
            OK(plait_send(me->comm, messages[i], varied_bytes(i), PLAIT_U8, 1, tag, NULL));
        else
            OK(plait_recv(me->comm, messages[i], varied_bytes(i), PLAIT_U8, 0, tag, NULL, NULL));
    }
    OK(plait_group_end(NULL));
    for (int i = 0; i < TAGS * EACH; i++)
        check_message(messages[i], i, varied_bytes(i));
}

static void communicators_do_not_share_messages(player *me)
{
    plait_comm *other = duplicate(me);
    int first = me->rank == 0 ? 1 : 0, second = me->rank == 0 ? 2 : 0;
    OK(plait_group_begin());
    if (me->rank == 0) {
        OK(plait_send(me->comm, &first, 1, PLAIT_I32, 1, 0, NULL));
        OK(plait_send(other, &second, 1, PLAIT_I32, 1, 0, NULL));
    } else {
        OK(plait_recv(other, &second, 1, PLAIT_I32, 0, 0, NULL, NULL));
        OK(plait_recv(me->comm, &first, 1, PLAIT_I32, 0, 0, NULL, NULL));
    }
    OK(plait_group_end(NULL));
    CHECK(first == 1 && second == 2);
    OK(plait_comm_destroy(other));
}

/* Senders leave as they finish, which must not disturb the wait for the others. */
static void any_source_keeps_each_senders_order(player *me)
{
    enum { EACH = 10 };
    const size_t bytes = me->variant;
    if (me->rank != 0) {
        sleep_seconds(0.01 * me->rank);
        for (int i = 0; i < EACH; i++)
            send_message(me, 0, 7, me->rank * EACH + i, bytes);
        return;
    }
    int received[MOST_RANKS] = {0};
    for (int i = 0; i < EACH * (me->size - 1); i++) {
        unsigned char *message = allocate(bytes, 1);
        int source = -2;
        OK(plait_recv(me->comm, message, bytes, PLAIT_U8, PLAIT_ANY_SOURCE, 7, &source, NULL));
        CHECK(source >= 1 && source < me->size && received[source] < EACH);
        check_message(message, source * EACH + received[source]++, bytes);
    }
}

static void self_through_a_request(player *me)
{
    for (size_t bytes = 0; bytes <= LARGE; bytes += LARGE) {
        unsigned char *sent = make_message(1, bytes), *received = allocate(bytes, 1);
        plait_request *request;
        OK(plait_group_begin());
        OK(plait_send(me->comm, sent, bytes, PLAIT_U8, me->rank, 3, NULL));
        OK(plait_group_end(&request));
        receive_message(me, me->rank, 3, 1, bytes);
        OK(plait_request_wait(request));
        plait_request_free(request);

        int source = -2;
        OK(plait_group_begin());
        OK(plait_recv(me->comm, received, bytes, PLAIT_U8, PLAIT_ANY_SOURCE, 4, &source, NULL));
        OK(plait_group_end(&request));
        send_message(me, me->rank, 4, 2, bytes);
        OK(plait_request_wait(request));
        plait_request_free(request);
        CHECK_EQUAL(source, me->rank);
        check_message(received, 2, bytes);
        free(sent);
    }
    meet(me); /* a receive from any source gives up once all other ranks have left */
}

static void a_wait_that_nothing_could_end_is_refused(player *me)
{
    unsigned char *buffer = allocate(LARGE, 1);
    FAILS(plait_recv(me->comm, buffer, 1, PLAIT_U8, me->rank, 0, NULL, NULL), PLAIT_ERR_USAGE,
          "plait_recv");
    FAILS(plait_send(me->comm, buffer, LARGE, PLAIT_U8, me->rank, 0, NULL), PLAIT_ERR_USAGE,
          "plait_send");
    if (me->size == 1)
        FAILS(plait_recv(me->comm, buffer, 1, PLAIT_U8, PLAIT_ANY_SOURCE, 0, NULL, NULL),
              PLAIT_ERR_USAGE, "plait_recv");
    free(buffer);
    check_each_kind(me->comm, 100);
}

static void an_empty_message_needs_its_partner(player *me)
{
    if (me->rank == 0) {
        await_posts(me, 1);
        OK(plait_send(me->comm, NULL, 0, PLAIT_F32, 1, 0, NULL));
        return;
    }
    plait_request *request;
    bool done;
    OK(plait_group_begin());
    OK(plait_recv(me->comm, NULL, 0, PLAIT_F32, 0, 0, NULL, NULL));
    OK(plait_group_end(&request));
    OK(plait_request_test(request, 20, &done));
    CHECK(!done);
    post(me);
    OK(plait_request_wait(request));
    plait_request_free(request);
}

static void check_unmatched_block_nothing(const player *me, int messages, size_t bytes)
{
    unsigned char *pool = make_message(0, bytes + messages);
    plait_request *request = NULL;
    if (me->rank == 0) {
        OK(plait_group_begin());
        for (int i = 0; i < messages; i++)
            OK(plait_send(me->comm, pool + i, bytes, PLAIT_U8, 1, 1, NULL));
        OK(plait_group_end(&request));
        let_others_wait();
        send_message(me, 1, 2, 5, 10);
        send_message(me, 1, 3, 6, LARGE);
    } else {
        receive_message(me, 0, 2, 5, 10);
        receive_message(me, 0, 3, 6, LARGE);
    }
    check_each_kind(me->comm, 100 * KIB);

    note("matching them at last");
    unsigned char *message = allocate(bytes, 1);
    for (int i = 0; i < messages && me->rank == 1; i++) {
        OK(plait_recv(me->comm, message, bytes, PLAIT_U8, 0, 1, NULL, NULL));
        CHECK(memcmp(message, pool + i, bytes) == 0);
    }
    if (request != NULL)
        OK(plait_request_wait(request));
    plait_request_free(request);
    free(message);
    free(pool);
}

static void an_unmatched_large_message_blocks_nothing(player *me)
{
    check_unmatched_block_nothing(me, 1, 20 * MIB);
}

static void many_unmatched_small_messages_block_nothing(player *me)
{
    check_unmatched_block_nothing(me, 5000, 2000);
}

enum { DESTROYING = 1 };

static void sender_exits_after_its_last_send(player *me)
{
    static const size_t sizes[] = {LARGE, 30000, 1000, 0, 8};
    if (me->rank == 0) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            send_message(me, 1, 0, i, sizes[i]);
        if (me->variant == DESTROYING)
            OK(plait_comm_destroy(me->comm));
        expect_own_exit(me);
        exit(EXIT_SUCCESS);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        receive_message(me, 0, 0, i, sizes[i]);
        let_others_wait();
    }
    char byte;
    FAILS(plait_recv(me->comm, &byte, 1, PLAIT_U8, 0, 0, NULL, NULL), PLAIT_ERR_PEER,
          label_of(me, 0));
}

/* Its only message is also what opens the link. */
static void sender_exits_after_its_only_send(player *me)
{
    if (me->rank == 0) {
        let_others_wait();
        for (int r = 1; r < me->size; r++)
            receive_message(me, r, 0, r, 8);
        return;
    }
    send_message(me, 0, 0, me->rank, 8);
    if (me->variant == DESTROYING)
        OK(plait_comm_destroy(me->comm));
    expect_own_exit(me);
    exit(EXIT_SUCCESS);
}

static void everyone_sends_to_everyone(player *me)
{
    unsigned char *out[MOST_RANKS], *in[MOST_RANKS];
    const int ranks = me->size;
    const size_t bytes = 400 * KIB + 1;
    OK(plait_group_begin());
    for (int r = 0; r < ranks; r++) {
        out[r] = make_message(me->rank * ranks + r, bytes);
        in[r] = allocate(bytes, 1);
        OK(plait_send(me->comm, out[r], bytes, PLAIT_U8, r, 0, NULL));
        OK(plait_recv(me->comm, in[r], bytes, PLAIT_U8, r, 0, NULL, NULL));
    }
    OK(plait_group_end(NULL));
    for (int r = 0; r < ranks; r++) {
        check_message(in[r], r * ranks + me->rank, bytes);
        free(out[r]);
    }
}

#define ON_EACH_LINK(function, count, ...)                                                         \
    ON_BOTH_LINKS(function, count, __VA_ARGS__), JOB(function, count, THREADS, __VA_ARGS__)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_EACH_LINK(messages_of_one_tag_keep_their_order, 2),
        ON_EACH_LINK(tags_pick_messages, 2),
        ON_EACH_LINK(communicators_do_not_share_messages, 2),
        ON_EACH_LINK(any_source_keeps_each_senders_order, 4, .variant = 8),
        JOB(any_source_keeps_each_senders_order, 6, MIXED, .variant = 300000),
        ON_BOTH_LINKS(self_through_a_request, 1, .up_to = 2),
        ON_BOTH_LINKS(a_wait_that_nothing_could_end_is_refused, 1, .up_to = 2),
        ON_EACH_LINK(an_empty_message_needs_its_partner, 2),
        ON_EACH_LINK(an_unmatched_large_message_blocks_nothing, 2),
        ON_EACH_LINK(many_unmatched_small_messages_block_nothing, 2),
        JOB(many_unmatched_small_messages_block_nothing, 2, SHM_LINKS),
        ON_BOTH_LINKS(sender_exits_after_its_last_send, 2),
        ON_BOTH_LINKS(sender_exits_after_its_last_send, 2, .variant = DESTROYING),
        ON_BOTH_LINKS(sender_exits_after_its_only_send, 7),
        ON_BOTH_LINKS(sender_exits_after_its_only_send, 7, .variant = DESTROYING),
        ON_EACH_LINK(everyone_sends_to_everyone, 5),
        JOB(everyone_sends_to_everyone, 9, MIXED),
    };
    return RUN_JOBS(tests, argv);
}
