/* A link over a wire that reads from the input, between posts and cancellations that it also
 * chooses. Buffers have their exact size, so that the sanitizer sees a byte too many. */
#include "fuzz.h"

#include "transport/link_internal.h"

#include <string.h>

enum { MESSAGES = 8, COMM = 2 }; /* not the group that connections.c retires */

typedef struct scripted_wire {
    wire wire;
    uint8_t arrived[sizeof(frame) + UINT8_MAX];
    size_t start, end, room;
    bool has_ended;
} scripted_wire;

static ssize_t scripted_write(wire *w, const struct iovec *pieces, int count)
{
    static char sink[MAX_FRAME_BYTES];
    scripted_wire *s = (scripted_wire *)w;
    size_t written = 0;
    for (int i = 0; i < count; i++) {
        const size_t bytes = min_size(pieces[i].iov_len, s->room - written);
        memcpy(sink, pieces[i].iov_base, bytes);
        written += bytes;
    }
    s->room -= written;
    return s->has_ended ? WIRE_ENDED : (ssize_t)written;
}

static ssize_t scripted_read(wire *w, void *into, size_t bytes, bool streaming)
{
    (void)streaming;
    scripted_wire *s = (scripted_wire *)w;
    bytes = min_size(bytes, s->end - s->start);
    memcpy(into, s->arrived + s->start, bytes);
    s->start += bytes;
    return bytes == 0 && s->has_ended ? WIRE_ENDED : (ssize_t)bytes;
}

static void scripted_close(wire *w)
{
    (void)w;
}

/* A header that is likely to be sound, so that most inputs get past the first check. */
static frame plausible_header(input *in)
{
    frame f = {.version = WIRE_VERSION, .kind = take_byte(in) % 8, .envelope.comm = COMM};
    f.credit = take_byte(in);
    f.bytes = take_byte(in);
    f.offset = take_byte(in);
    f.envelope.tag = take_byte(in) % 4;
    return f;
}

static void arrive(scripted_wire *s, input *in, bool with_header)
{
    if (s->start < s->end)
        return;
    s->start = s->end = 0;
    if (with_header) {
        const frame f = plausible_header(in);
        memcpy(s->arrived, &f, s->end = sizeof(f));
    }
    const size_t bytes = take_byte(in);
    take_bytes(in, s->arrived + s->end, bytes);
    s->end += bytes;
}

static void withdraw(message *m)
{
    link_cancel(m);
    free(m->data);
    *m = (message){0};
}

static message *prepare(message *m, input *in)
{
    withdraw(m);
    const uint8_t size = take_byte(in);
    m->bytes = size == UINT8_MAX ? MAX_EAGER_BYTES + 1 : size;
    m->envelope = (envelope){.comm = COMM, .tag = take_byte(in) % 4};
    REQUIRE((m->data = allocate(m->bytes)) != NULL);
    return m;
}

void fuzz_frames(input *in)
{
    enum { BYTES, FRAME, SEND, RECEIVE, RECEIVE_ANY, CANCEL, ROOM, END, STEP_COUNT };
    static const wire_ops ops = {.name = "script", scripted_write, scripted_read, scripted_close};
    const card far = made_up_card(2);
    peer *p;
    peer_link *l;
    control_lock();
    REQUIRE(peer_hold(&far, &fuzz_job, &p) == PLAIT_OK);
    control_unlock();
    REQUIRE(link_to(p, &fuzz_job, &l) == PLAIT_OK);
    scripted_wire s = {.wire = {.ops = &ops, .peer = p}};
    l->wire = &s.wire;

    message messages[MESSAGES] = {0};
    while (in->left > 0) {
        const uint8_t choice = take_byte(in), step = choice % STEP_COUNT;
        message *m = &messages[choice / STEP_COUNT % MESSAGES];
        if (step == BYTES || step == FRAME)
            arrive(&s, in, step == FRAME);
        else if (step == SEND)
            link_send(l, prepare(m, in));
        else if (step == RECEIVE || step == RECEIVE_ANY)
            link_recv(step == RECEIVE ? l : NULL, prepare(m, in));
        else if (step == CANCEL)
            withdraw(m);
        else if (step == ROOM)
            s.room = (size_t)1 << take_byte(in) % 20;
        else
            s.has_ended = true;
        links_poll(&(waiter){.phase = choice >= 128 ? WAIT_DOZING : WAIT_SPINNING});
    }

    for (int i = 0; i < MESSAGES; i++)
        withdraw(&messages[i]);
    REQUIRE(links.posted == 0);
    control_lock();
    peer_release(p);
    control_unlock();
}
