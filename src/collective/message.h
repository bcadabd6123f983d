/* A send or a receive whose arguments have been checked. */
#ifndef COLLECTIVE_MESSAGE_H
#define COLLECTIVE_MESSAGE_H

#include "collective/operation.h"
#include "collective/overlinks/port.h"

typedef struct message_call {
    operation operation;
    direction way;
    int partner, tag;
    size_t count;
    plait_dtype type;
    bool is_via_vendor;
    int *source;
    instant lost_at;
    message message;
} message_call;

/* In an envelope's type: the message holds only a count, and a vendor's library takes the data. */
enum { TYPE_VIA_VENDOR = 0x80 };

extern const operation_type message_call_type;

/* Submits it to run however its memory and its group's devices require (ondevice/route.c). */
plait_status message_route(message_call *t);

/* PLAIT_ERR_MISMATCH for a receive, showing both calls. */
plait_status fail_misfit(const message_call *t, size_t sent_count);

#endif
