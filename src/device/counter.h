/* A number through which a stream and host threads signal each other, in either direction, with no
 * call to the vendor on the host's side. It starts at 0, and may wrap around. */
#ifndef DEVICE_COUNTER_H
#define DEVICE_COUNTER_H

#include "base/wait.h"
#include "device/device.h"

typedef struct counter {
    _Atomic uint32_t *word; /* `own_word`, or one in pinned memory */
    void *device_address;   /* of a pinned word. The device rings no bell: it must be polled */
    _Atomic uint32_t own_word;
    bell changed;
    _Atomic int holders;
    plait_device *device;
    atomic_bool
        is_retired; /* a stream may write the word at any later time, so it is never reused */
} counter;

plait_status counter_create(plait_device *device, counter **out);

/* Streams must have passed all that was queued on it, unless it is retired. NULL is fine. */
void counter_release(counter *c);

static inline counter *counter_hold(counter *c)
{
    c->holders++;
    return c;
}

/* What was written before the counter was set is visible once this is true. */
static inline bool counter_reached(const counter *c, uint32_t value)
{
    return (int32_t)(*c->word - value) >= 0;
}

static inline void counter_set(counter *c, uint32_t value)
{
    *c->word = value;
    bell_ring(&c->changed);
}

/* wait_pause for one who polls a counter. */
void counter_pause(counter *c, waiter *w);

/* False if `until` came first. */
bool counter_wait(counter *c, uint32_t value, instant until);

/* The stream, of the counter's device, sets it once its earlier work is done. */
plait_status counter_set_on(plait_stream *stream, counter *c, uint32_t value);

/* The stream stalls until the counter has reached `value`. */
plait_status counter_wait_on(plait_stream *stream, counter *c, uint32_t value);

#endif
