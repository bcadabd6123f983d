/* This process's server. A keeper thread starts it, kills it if it falls silent, and reaps it. */
#ifndef COMPAT_PROXY_KEEPER_H
#define COMPAT_PROXY_KEEPER_H

#include "proxy/protocol.h"

/* Names one server among those that this process has had; never 0. */
typedef uint64_t server_life;

/* The server that runs, or a new one. */
plait_status server_summon(server_life *out);

/* Once this is false, that server can touch no memory of ours. */
bool server_is_alive(server_life life);

/* Returns when it is dead. */
void server_kill(server_life life);

/* These do nothing for one that is dead. The mailbox is from plait_mem_alloc. */
void server_open_mailbox(server_life life, mailbox *box);
void server_share_file(server_life life, int file);

/* How the latest one ended, such as "was killed by signal 9". */
typedef struct obituary {
    char text[64];
} obituary;

obituary server_obituary(void);

#endif
