/* The libFuzzer target for all that decodes bytes from another process. An input's first byte picks
 * the decoder. */
#include "fuzz.h"

#include "comm/consensus/consensus.h"
#include "comm/unique_id.h"

#include <string.h>

static void fuzz_unique_id(input *in)
{
    const bool mends_seal = take_byte(in) % 2;
    meeting_id id;
    take_bytes(in, &id, sizeof(id));
    plait_unique_id sealed;
    memcpy(&sealed, &id, sizeof(id));
    if (mends_seal)
        seal_close(&(sealed_kind){.mark = "pl", .bytes = sizeof(id)}, &id, &sealed);
    if (id_open(&sealed, &id) != PLAIT_OK)
        return;
    const route way = route_make(id.unix_name, id.addresses);
    char text[ADDRESS_TEXT_BYTES];
    for (int i = 0; i < way.count; i++)
        address_text(&way.stops[i], text);
}

typedef struct voter {
    int rank, size;
    uint8_t last_sent[UINT8_MAX];
    size_t last_bytes;
} voter;

static void keep_message(void *context, int to, const void *message, size_t bytes)
{
    voter *v = context;
    REQUIRE(to >= 0 && to < v->size && to != v->rank);
    v->last_bytes = min_size(bytes, sizeof(v->last_sent));
    memcpy(v->last_sent, message, v->last_bytes);
}

/* An echo is the machine's own last message with a byte changed, and so nearly sound. */
static void deliver_vote(consensus *c, const voter *v, int from, bool is_echo, input *in)
{
    const size_t bytes = is_echo ? v->last_bytes : take_byte(in);
    uint8_t *message = allocate(bytes);
    REQUIRE(message != NULL);
    if (is_echo && bytes > 0) {
        memcpy(message, v->last_sent, bytes);
        const size_t place = take_byte(in) % bytes;
        message[place] ^= take_byte(in);
    } else {
        take_bytes(in, message, bytes);
    }
    consensus_receive(c, from, message, bytes);
    free(message);
}

static void fuzz_consensus(input *in)
{
    enum { MESSAGE, ECHO, JOIN, LEARN, TICK, STEP_COUNT };
    voter v = {.size = 2 + take_byte(in) % 9};
    v.rank = take_byte(in) % v.size;
    consensus *c;
    REQUIRE(consensus_create(v.rank, v.size, keep_message, &v, &c) == PLAIT_OK);
    while (in->left > 0) {
        const int step = take_byte(in) % STEP_COUNT;
        const int other = (v.rank + 1 + take_byte(in) % (v.size - 1)) % v.size;
        if (step == MESSAGE || step == ECHO)
            deliver_vote(c, &v, other, step == ECHO, in);
        else if (step == JOIN)
            consensus_join(c, take_byte(in));
        else if (step == LEARN)
            consensus_learn(c, other, take_byte(in) % (STANDING_DEAD + 1));
        else
            consensus_tick(c);
    }
    const verdict *outcome = consensus_verdict(c);
    for (int i = 0; outcome != NULL && i < outcome->count; i++)
        REQUIRE(outcome->ranks[i] > (i > 0 ? outcome->ranks[i - 1] : -1) &&
                outcome->ranks[i] < v.size);
    consensus_free(c);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const drivers[])(input *) = {fuzz_frames,  fuzz_acceptor,  fuzz_dialer,
                                               fuzz_packets, fuzz_unique_id, fuzz_consensus};
    if (self.bell == NULL)
        harness_open();
    input in = {data, size};
    if (size > 0)
        drivers[take_byte(&in) % COUNT_OF(drivers)](&in);
    return 0;
}
