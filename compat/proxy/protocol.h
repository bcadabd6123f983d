/* What a client and its server say to each other. They share a socket, for passing descriptors and
 * for signs of life, and for each channel a mailbox in the client's memory. */
#ifndef COMPAT_PROXY_PROTOCOL_H
#define COMPAT_PROXY_PROTOCOL_H

#include "nccl/call.h"

#include <stdatomic.h>
#include <sys/socket.h>

enum { PROXY_VERSION = 1, SERVER_SOCKET = 3, BEATS_OF_PATIENCE = 4 };
enum { MAX_FILES = 24 }; /* that hold a process's plait_mem_alloc memory */

/* The server sends one byte at each beat. */
static inline int beat_ms(void)
{
    return (int)(setting("PLAIT_PROXY_SILENCE_MS", 2000) / BEATS_OF_PATIENCE);
}

/* Memory of the client's that the server may use. */
typedef struct loan {
    enum { NO_LOAN, HOST_LOAN, DEVICE_LOAN } kind;
    int file; /* by the client's descriptor */
    size_t offset;
    plait_ipc_handle handle;
} loan;

/* On the socket. */
typedef struct setup {
    uint32_t version;
    enum { ATTACH_FILE, OPEN_MAILBOX } kind; /* the first comes with a descriptor */
    int64_t file;
    size_t offset;
} setup;

typedef union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} descriptor_message;

typedef struct order {
    enum { FORM, RUN, CLOSE } kind;

    call call; /* with loans in place of its pointers */
    loan send, recv;

    plait_unique_id id;
    int rank, size;
    int accelerator; /* its index, or -1 */
    char name[PLAIT_MAX_NAME + 1];
} order;

typedef enum party { CLIENT, SERVER } party;

/* Only the party whose turn it is touches the rest. */
typedef struct mailbox {
    _Atomic uint32_t turn;
    order order;
    failure reply;
} mailbox;

/* For a new server. */
void mailbox_reset(mailbox *box);

void mailbox_pass(mailbox *box, party to);

/* Waits briefly without sleeping, since most turns come within microseconds. */
bool mailbox_glance(mailbox *box, party me);

/* Sleeps at most `wait_ms`, or for -1 without a limit. Both tell whether the turn has come. */
bool mailbox_sleep(mailbox *box, party me, int wait_ms);

#endif
