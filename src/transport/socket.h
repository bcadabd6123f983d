/* Stream sockets, with the settings that we want on them. */
#ifndef TRANSPORT_SOCKET_H
#define TRANSPORT_SOCKET_H

#include "transport/address.h"

#include <errno.h>

/* These return a non-blocking descriptor for fd_close, or -1 with errno set. */
int socket_listen(address *where);                             /* fills in a port of 0 */
int socket_dial(const address *where, const ip_address *from); /* `from` may be NULL */
int socket_accept(int listener);

/* Whether errno says that this host lacks something, and nothing about the far end. */
static inline bool socket_is_starved(void)
{
    return errno == ENOMEM || errno == ENOBUFS || errno == EMFILE || errno == ENFILE;
}

/* Whether a read or write that has failed may simply be tried again. */
static inline bool socket_may_retry(void)
{
    return errno == EAGAIN || errno == EINTR || socket_is_starved();
}

/* Has an idle socket end once its far host has not answered for about `patience`; 0 for never. */
void socket_keep_alive(int fd, instant patience);

/* Likewise while it has bytes to resend. Only for a socket that a frozen reader cannot fill. */
void socket_limit_resending(int fd, instant patience);

#endif
