/* The libFuzzer target for what pairs and KV engines decode. An input is a script of messages from
 * a made-up peer, and of calls at this end. Most messages start out sound and then have a few words
 * changed. All memory is from malloc, so the sanitizer sees any access outside a cache or segment.
 */
#include "fuzz.h"

#include "kv/order.h"
#include "transfer/channel.h"
#include "transfer/loan.h"
#include "transfer/pair.h"
#include "transport/conn_internal.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TENSORS = 4, UNITS = 5, TENSOR_BYTES = UNITS * 24, MOST_WORDS = 96, PEER = 7 };

typedef struct scene {
    plait_kv *engine;
    void *tensors[2][TENSORS]; /* of a contiguous cache, and a paged one */
    plait_segment segment;
    plait_kv_transfer *transfer;
    channel *channel;
    int far_end;
    bool has_ended;
} scene;

typedef union body {
    uint64_t words[MOST_WORDS];
    order order;
} body;

/* ---- Messages ---- */

static void advance(scene *s)
{
    for (progress made = MOVED; made == MOVED && !s->has_ended;) {
        made = channel_poll(s->channel, &(waiter){0});
        s->has_ended = made == DONE;
        char unread[4096];
        while (read(s->far_end, unread, sizeof(unread)) > 0)
            continue;
    }
}

static void deliver(scene *s, message_header header, const void *bytes)
{
    header.version = WIRE_VERSION;
    const struct iovec parts[] = {{&header, sizeof(header)}, {(void *)bytes, header.bytes}};
    REQUIRE(writev(s->far_end, parts, 2) > 0);
}

static void spoil(body *b, size_t bytes, input *in)
{
    for (int changes = take_byte(in) % 8; changes > 0; changes--) {
        const size_t word = take_byte(in) % (bytes / 8);
        b->words[word] = take_number(in);
    }
}

static size_t make_order(const scene *s, body *b, input *in)
{
    const bool is_paged = take_byte(in) % 2, has_addresses = take_byte(in) % 4 == 0;
    b->order = (order){.key_kind = take_byte(in) % 6,
                       .key_id = 1 + is_paged,
                       .timeout_ms = 60000,
                       .address_count = has_addresses ? TENSORS : 0,
                       .part = {.block_count = is_paged ? 2 : 0, .tensors_per_layer = 2},
                       .asker = {PLAIT_U16,
                                 3,
                                 {UNITS, 3, 4},
                                 .tensors = TENSORS,
                                 .devices = 1,
                                 .blocks = is_paged ? 2 : 0,
                                 .unit_bytes = 24}};
    for (size_t t = 0; t < b->order.address_count; t++)
        order_addresses(&b->order)[t] = (uintptr_t)s->tensors[is_paged][t] + take_byte(in);
    for (size_t i = 0; i < b->order.part.block_count; i++)
        order_blocks(&b->order)[i] = take_number(in);
    return order_bytes(&b->order);
}

/* A range is a descriptor's last four words. */
static size_t make_batch(const scene *s, body *b)
{
    const pair_request what = {.kind = PAIR_SEGMENTS, .count = 1};
    memcpy(b->words, &what, sizeof(what));
    memcpy(b->words + 2, s->segment.bytes + 16, 32);
    return 48;
}

static size_t make_loan(scene *s, body *b)
{
    span spans[TENSORS];
    for (size_t t = 0; t < TENSORS; t++) {
        spans[t] = (span){.bytes = TENSOR_BYTES};
        REQUIRE(plait_kv_tensor(s->engine, 3, 0, t, (void **)&spans[t].memory) == PLAIT_OK);
    }
    const view lent = {spans, TENSORS, {2, 0, 24, 1, 0, 24, 48}, (uint32_t[]){3, 1}};
    const direct_path *path;
    letter *l = loan_write(s->channel, &lent, &path);
    REQUIRE(l != NULL && l->header.bytes <= sizeof(*b));
    const size_t bytes = l->header.bytes;
    memcpy(b, l->body, bytes);
    free(l);
    return bytes;
}

static void send_message(scene *s, bool serves_segments, input *in)
{
    message_header header = {.kind = take_byte(in) % (SAY_GOODBYE + 2), .flow = take_byte(in) % 8};
    header.value = take_number(in);
    body b = {{0}};
    if (header.kind == SAY_REQUEST || header.kind == SAY_LOAN) {
        header.bytes = header.kind == SAY_LOAN ? make_loan(s, &b)
                       : serves_segments       ? make_batch(s, &b)
                                               : make_order(s, &b, in);
        spoil(&b, header.bytes, in);
    }
    if (take_byte(in) % 4 == 1)
        header.bytes = take_byte(in);
    deliver(s, header, &b);
}

/* ---- Calls ---- */

static void start_transfer(scene *s, input *in)
{
    const uint64_t blocks[] = {4, 0};
    const uint8_t choices = take_byte(in);
    const plait_kv_part some = {.blocks = blocks, .block_count = choices & 1 ? 2 : 0};
    const plait_kv_move move = {.size = sizeof(move),
                                .cache = 1 + (choices & 1),
                                .local = some,
                                .peer = PEER,
                                .key = {.kind = PLAIT_KV_KEY_BLOCKS},
                                .remote = some,
                                .checksum = choices & 2,
                                .layered = choices & 4};
    plait_kv_transfer_free(s->transfer);
    (choices & 8 ? plait_kv_push : plait_kv_pull)(s->engine, &move, &s->transfer);
}

static void take_step(scene *s, bool serves_segments, input *in)
{
    uint8_t raw[sizeof(message_header)];
    switch (take_byte(in) % 16) {
    case 0:
        take_bytes(in, raw, sizeof(raw));
        REQUIRE(write(s->far_end, raw, 1 + take_byte(in) % sizeof(raw)) > 0);
        break;
    case 1:
    case 2:
        start_transfer(s, in);
        break;
    case 3:
        plait_kv_transfer_layers_ready(s->transfer, take_byte(in) % 3, NULL);
        break;
    case 4:
        plait_kv_transfer_cancel(s->transfer);
        break;
    case 5:
        plait_kv_unregister_cache(s->engine, 1 + take_byte(in) % 2);
        plait_segment_unregister(&s->segment);
        break;
    default:
        send_message(s, serves_segments, in);
    }
}

/* ---- The scene ---- */

static plait_status welcome(channel *ch)
{
    (void)ch;
    return PLAIT_OK;
}

static void forget(channel *ch, plait_status status)
{
    (void)ch, (void)status;
}

static void make_caches(scene *s)
{
    plait_kv_cache_desc desc = {sizeof(desc), TENSORS, PLAIT_U16, 3, {UNITS, 3, 4}, .paged = false};
    uint64_t id;
    for (int paged = 0; paged < 2; paged++) {
        for (size_t t = 0; t < TENSORS; t++)
            REQUIRE((s->tensors[paged][t] = allocate(TENSOR_BYTES)) != NULL);
        desc.paged = paged;
        const plait_kv_key key = {.kind = PLAIT_KV_KEY_REQUEST, .id = 1 + paged};
        REQUIRE(plait_kv_register_cache(s->engine, &desc, s->tensors[paged], NULL, 0, &id) ==
                PLAIT_OK);
        REQUIRE(plait_kv_bind_key(s->engine, id, 0, &key, NULL) == PLAIT_OK);
    }
    REQUIRE(plait_kv_alloc_cache(s->engine, &desc, &(plait_kv_key){.kind = PLAIT_KV_KEY_BLOCKS}, 1,
                                 NULL, &id) == PLAIT_OK);
    REQUIRE(plait_segment_register(s->tensors[0][0], TENSOR_BYTES, PLAIT_ACCESS_READ_WRITE,
                                   &s->segment) == PLAIT_OK);
}

/* It says that it is local, so that it takes loans, from a first arena of a few pages. */
static void open_channel(scene *s, hub *h)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    s->far_end = ends[1];
    control_lock();
    conn *c = conn_create(NULL);
    REQUIRE(c != NULL && conn_attach(c, ends[0]) == PLAIT_OK);
    pthread_mutex_lock(h->lock);
    REQUIRE(channel_open(h, c, (mapping){0}, &(identity){.name = PEER}, false) == PLAIT_OK);
    pthread_mutex_unlock(h->lock);
    control_unlock();

    s->channel = CONTAINER_OF(h->channels.first, channel, node);
    s->channel->face.is_local = true;
    const size_t bytes = 16 * KIB;
    char *arena = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(arena != MAP_FAILED);
    s->channel->arenas[0] = (mapping){arena, bytes};
    s->channel->arenas_mapped = 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const hub_handlers lender = {
        .opened = welcome, .closed = forget, .requested = segments_serve};
    if (self.bell == NULL) {
        setenv("PLAIT_TOKEN", "fuzz", true);
        harness_open();
    }
    input in = {data, size};
    const bool serves_segments = take_byte(&in) % 8 == 1;
    hub segments = {.handlers = &lender, .lock = &pairs_lock};
    scene s = {0};
    REQUIRE(plait_kv_create(&(plait_kv_options){.size = sizeof(plait_kv_options), .events = true},
                            &s.engine) == PLAIT_OK);
    make_caches(&s);
    open_channel(&s, serves_segments ? &segments : &s.engine->hub);

    while (in.left > 0 && !s.has_ended) {
        take_step(&s, serves_segments, &in);
        advance(&s);
    }
    hub_lock(s.channel);
    channel_close(s.channel, SILENTLY, PLAIT_ERR_ABORTED);
    hub_unlock(s.channel);
    channel_free(s.channel);
    REQUIRE(s.engine->traffic.open == 0);

    close(s.far_end);
    plait_kv_transfer_free(s.transfer);
    plait_segment_unregister(&s.segment);
    plait_kv_destroy(s.engine);
    for (size_t t = 0; t < 2 * (size_t)TENSORS; t++)
        free(s.tensors[t / TENSORS][t % TENSORS]);
    return 0;
}
