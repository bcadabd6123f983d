#ifndef COMPAT_PROXY_CHANNEL_H
#define COMPAT_PROXY_CHANNEL_H

#include "proxy/keeper.h"
#include "proxy/proxy.h"

struct proxy {
    site site;
    plait_comm *members;
    channel *channels;
    _Atomic int running;
    pthread_mutex_t lock; /* guards `failure`, and the starting of operations on `members` */
    failure failure;
};

enum { EVERYONE = -1 };

/* Room of the client's for what the server cannot reach, or must not overwrite. */
typedef struct stage {
    char *memory;
    size_t bytes;
} stage;

struct channel {
    channel *next;
    proxy *proxy;
    int from, to;   /* ranks of the members, or both EVERYONE */
    int rank, size; /* among the servers; a sender is rank 0 of 2 */

    mailbox *box;
    server_life life; /* the server that has opened the mailbox */
    bool is_formed;   /* as the ranks last agreed */
    bool is_alone;
    stage on_host, on_device;
};

/* How a long call is cut, from the cheapest way up. */
typedef enum cut {
    WHOLE,   /* the buffers can be lent, and do not overlap */
    BY_PART, /* an all-reduce that is in place, on a buffer that can be lent */
    STAGED,
} cut;

/* What the ranks of a channel decide together: each field becomes the greatest that any gave. */
typedef struct ballot {
    uint64_t is_spoilt; /* a server died, or lost another */
    uint64_t cut;
    uint64_t most, not_least; /* the call's count and its complement, which pieces would hide */
} ballot;

/* Has the servers run a call, again and with new servers if need be, until it has succeeded on all
 * ranks. So until then its input must stay as it is. `agreed` holds this rank's wishes. */
plait_status channel_settle(channel *ch, const call *c, const loan *send, const loan *recv,
                            ballot *agreed);

void channel_close(channel *ch);

#endif
