/* What the handshake needs of a connection's packet layer. */
#ifndef TRANSPORT_CONN_INTERNAL_H
#define TRANSPORT_CONN_INTERNAL_H

#include "transport/conn.h"

conn *conn_create(const conn_handlers *handshake);

/* Gives the connection a socket, which it owns even on failure. */
plait_status conn_attach(conn *c, int fd);

/* Closes the socket, and keeps the queued packets for another. */
void conn_detach(conn *c);

/* Ends the handshake and tells the owner. */
void conn_open(conn *c);

/* Tells the owner of an error, whose text is set, and frees the connection. */
void conn_fail(conn *c, plait_status status);

#endif
