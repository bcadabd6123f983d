/* This process as others see it. There is one endpoint, opened on first need and kept until the
 * process ends, so that communicators come and go without reconnecting. */
#ifndef TRANSPORT_ENDPOINT_H
#define TRANSPORT_ENDPOINT_H

#include "base/process.h"
#include "base/wait.h"
#include "transport/address.h"
#include "transport/vigil.h"

/* The last two come with ALLOWS_TCP, which still carries the handshake and the notices. */
enum { ALLOWS_SHM = 1, ALLOWS_TCP = 2, PREFERS_UCX = 4, NEEDS_UCX = 8 };

/* What a process tells others about itself. */
typedef struct card {
    uint64_t id;      /* random, so never that of an earlier life; also names its Unix socket */
    uint64_t machine; /* equal for processes that compete for the same cores */
    cpu_share cpus;
    birth birth;
    int32_t pid;
    uint32_t transports;
    ip_address addresses[MAX_ADDRESSES];
    ip_address backup; /* on a second path, if its port is not 0 */
    char host[64];
} card;

typedef struct endpoint {
    card card;
    bell *bell; /* every wait on another process sleeps on it; peers on this host can ring it */
    int bell_fd;
} endpoint;

/* Constant once open. */
extern endpoint self;

/* Asks that the endpoint, if it is not open yet, listen first on `first` and keep `backup` as its
 * second path. Either may be NULL, and one that is not an address of this host is ignored. A port
 * of 0 means any. PLAIT_IFNAME and PLAIT_BACKUP_IFNAME win. Needs the control lock. */
void endpoint_suggest_paths(const ip_address *first, const ip_address *backup);

/* Needs the control lock, and options that have been checked. */
plait_status endpoint_open(void);

#endif
