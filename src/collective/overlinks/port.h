/* How an exchange posts messages to other ranks: over real links, or in tests a simulated one. */
#ifndef COLLECTIVE_OVERLINKS_PORT_H
#define COLLECTIVE_OVERLINKS_PORT_H

#include "transport/link.h"

typedef enum direction { INWARD, OUTWARD } direction;

typedef struct port {
    /* Takes a message with its data, size and tag, and fills in the rest of the envelope. */
    plait_status (*post)(struct port *, message *m, direction way, int partner);

    /* Says why a message is neither posted nor done; or PLAIT_OK if it is too early to say. */
    plait_status (*explain)(struct port *, const message *m);
} port;

/* Tags of an exchange's messages. A user's tags are far below all of these. */
#define TAG_SIGNATURE (UINT64_C(1) << 62)
#define TAG_DEALINGS (TAG_SIGNATURE + 1)
#define TAG_DATA(slice, label) (UINT64_C(1) << 63 | (uint64_t)(slice) << 16 | (uint64_t)(label))

static inline plait_status port_post(port *p, message *m, direction way, int partner, uint64_t tag,
                                     const void *data, size_t bytes)
{
    m->envelope.tag = tag;
    m->data = (char *)data;
    m->bytes = bytes;
    m->streaming = false;
    return p->post(p, m, way, partner);
}

/* Sets `*done` if all of the messages are. */
static inline plait_status port_poll(port *p, const message *messages, size_t count, bool *done)
{
    *done = true;
    for (size_t i = 0; i < count; i++) {
        const message_state state = message_poll(&messages[i]);
        *done &= state == MESSAGE_DONE;
        if (state != MESSAGE_DONE && state != MESSAGE_POSTED)
            return p->explain(p, &messages[i]);
    }
    return PLAIT_OK;
}

#endif
