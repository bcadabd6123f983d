/* What travels on a channel's wire: a header, then `bytes` of body. WIRE_VERSION covers it.
 *
 *     either -> REQUEST   what it wants, in words that only the hubs' owners understand
 *     other  -> ACCEPT    the number of bytes
 *
 *     source -> DATA ...                  or    source -> LOAN, RELEASE ...
 *                                               sink   -> READ, or DECLINE and it gets DATA
 *
 *     source -> VOUCH     nothing was freed or cancelled while the bytes were read
 *     sink   -> SETTLE    it has succeeded; only now does the source act on that
 *     source -> SETTLED   so that the sink's caller finds the source up to date
 *
 * Either end may send FAILED at any time, and forget the flow. Messages about unknown flows are
 * dropped. No message waits for the application, so the wire never blocks behind one. */
#ifndef TRANSFER_MESSAGE_H
#define TRANSFER_MESSAGE_H

#include "base/list.h"
#include "base/util.h"

typedef enum message_kind {
    SAY_REQUEST = 1, /* `value` has the flags below */
    SAY_ACCEPT,      /* `value` is the bytes */
    SAY_DATA,
    SAY_LOAN,
    SAY_RELEASE, /* `value` is how many bytes of the loan may be read */
    SAY_READ,
    SAY_DECLINE,
    SAY_VOUCH, /* `value` is the checksum */
    SAY_SETTLE,
    SAY_SETTLED,
    SAY_FAILED,  /* `value` is the status, and the body its text */
    SAY_RETRACT, /* device memory that was lent is going away */
    SAY_GOODBYE,
} message_kind;

enum { ASKER_IS_SOURCE = 1, WITH_CHECKSUM = 2 };

typedef struct message_header {
    uint16_t version, kind;
    uint32_t bytes;
    uint64_t flow; /* odd if the dialer asked for it */
    uint64_t value;
} message_header;

#define MAX_DATA_BYTES MIB
#define MAX_BODY_BYTES (64 * MIB)

/* Each end asks for at most so many flows at a time. More wait at the end that started them. */
enum { MAX_OPEN_FLOWS = 1024 };

/* A message on its way out. */
typedef struct letter {
    list_node node;
    message_header header;
    char body[];
} letter;

/* NULL with the error text set. The body is not cleared. */
letter *letter_create(message_kind kind, size_t body_bytes);

#endif
