/* The client's side of the proxy: a communicator's data is moved by a server, which may die.
 *
 * The client keeps a plait communicator of its own, the `members`. It carries no data, only what
 * must outlive any server: the ids with which servers meet, and votes on whether they succeeded. */
#ifndef COMPAT_PROXY_PROXY_H
#define COMPAT_PROXY_PROXY_H

#include "common/site.h"
#include "nccl/call.h"

typedef struct proxy proxy;

/* Calls that run in order: a communicator's collectives, or one rank's messages to another. Each
 * has a communicator of its own among the servers, so that it recovers without any other rank. */
typedef struct channel channel;

plait_status proxy_create(const site *where, proxy **out);

/* It is borrowed, and replaces any other. No call may be running. */
void proxy_set_members(proxy *p, plait_comm *members);

plait_status proxy_channel(proxy *p, const call *c, channel **out);

/* Runs a call once `stream`, unless NULL, has done its earlier work. Several channels may run at
 * once, on a thread each; `is_alone` promises that no other does. A failure revokes the members. */
plait_status channel_run(channel *ch, const call *c, plait_stream *stream, bool is_alone);

/* The rest take NULL, for a communicator with no proxy. */

/* The first failure of a call. */
plait_status proxy_error(proxy *p);

/* Waits until no call runs, which is soon if the members have been aborted or revoked. */
void proxy_quiesce(proxy *p);

/* Closes the channels, which tells the other ranks' servers. */
void proxy_leave(proxy *p);

void proxy_free(proxy *p);

#endif
