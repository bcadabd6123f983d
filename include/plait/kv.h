/* A KV engine holds caches and links to other engines. plait/kv_cache.h makes caches, and
 * plait/kv_transfer.h moves them.
 *
 * A process may have any number of engines, and any thread may use one. They do not cross a fork.
 * A struct that a call only fills in starts from its _INIT macro too. */
#ifndef PLAIT_KV_H
#define PLAIT_KV_H

#include <plait/transfer.h>

#define PLAIT_KV_MAX_DEVICES 16
#define PLAIT_KV_ADDRESS_BYTES 64

typedef struct plait_kv plait_kv;

/* A call that the role forbids is PLAIT_ERR_USAGE. */
typedef enum plait_kv_role {
    PLAIT_KV_ROLE_MIXED = 0,   /* may do everything */
    PLAIT_KV_ROLE_PREFILL = 1, /* listens, binds keys and pushes */
    PLAIT_KV_ROLE_DECODE = 2,  /* links and pulls */
} plait_kv_role;

typedef enum plait_kv_placement {
    PLAIT_KV_ON_DEVICE = 0, /* host memory too, if the engine has no accelerator */
    PLAIT_KV_ON_HOST = 1,
} plait_kv_placement;

/* With no pool, each cache is allocated from the system. */
typedef struct plait_kv_pool_options {
    size_t bytes;
    size_t page_bytes; /* each tensor takes whole pages: a power of 2 from 1 KiB to 1 GiB; 64 KiB */
} plait_kv_pool_options;

typedef struct plait_kv_options {
    size_t size;
    uint64_t id; /* by which linked engines know this one */
    plait_kv_role role;
    plait_link_kind link;
    const char *listen;  /* as for plait_kv_listen; PLAIT_KV_ROLE_PREFILL needs it */
    uint64_t timeout_ms; /* of links and transfers; else PLAIT_TIMEOUT_MS */
    /* Each cache has all of its tensors on each device, and transfers join device i to device i.
     * NULL, for the array or an entry, means the host. They must outlive the engine. */
    plait_device *const *devices;
    size_t device_count;            /* 1 */
    plait_kv_pool_options pools[2]; /* by placement; each device has its own; the host has one */
    bool events;                    /* keep events until plait_kv_next_event takes them */
} plait_kv_options;

#define PLAIT_KV_OPTIONS_INIT PLAIT_SIZED_(plait_kv_options)

PLAIT_API plait_status plait_kv_create(const plait_kv_options *options, plait_kv **out);

/* Stops listening, cancels transfers and drops links for good, without waiting for any peer. The
 * caches stay. */
PLAIT_API plait_status plait_kv_stop(plait_kv *engine);

/* Stops the engine and frees all caches. Other threads may be waiting for transfers, but must be in
 * no other call on the engine. NULL is fine. */
PLAIT_API plait_status plait_kv_destroy(plait_kv *engine);

/* Starts or moves the listener: "host:port", "ipv4:port" or "[ipv6]:port", where port 0 picks a
 * free one. NULL stops it. Links stay, and a failure leaves the old listener as it was. Peers must
 * hold the same secret: PLAIT_TOKEN, else the user's key file. */
PLAIT_API plait_status plait_kv_listen(plait_kv *engine, const char *where);

/* Takes a role and listens as plait_kv_listen would. PLAIT_ERR_EXISTS while any link is up. */
PLAIT_API plait_status plait_kv_switch_role(plait_kv *engine, plait_kv_role role,
                                            const char *listen);

typedef struct plait_kv_info {
    size_t size;
    uint64_t id;
    uint64_t life; /* random, so never that of an earlier engine; see plait_kv_key */
    plait_kv_role role;
    char address[PLAIT_KV_ADDRESS_BYTES]; /* where it listens, or "" */
    size_t device_count;
    size_t links, caches, keys;
    size_t used_bytes[2], pool_bytes[2]; /* by placement, over all devices; not registered memory */
    /* Of transfers that either end started. */
    uint64_t transfers_open, transfers_done, transfers_failed;
    uint64_t bytes_in, bytes_out;
    uint64_t keys_expired;
} plait_kv_info;

#define PLAIT_KV_INFO_INIT PLAIT_SIZED_(plait_kv_info)

PLAIT_API plait_status plait_kv_describe(plait_kv *engine, plait_kv_info *out);

/* ---- Links. Either end of one may start transfers, any number at a time. ---- */

/* Links to the engine `peer` that listens at `where`, trying until `timeout_ms` (0: the engine's)
 * while nobody does, and then giving PLAIT_ERR_PEER. A link to an earlier life of `peer` is
 * replaced; a live one that this end made is PLAIT_ERR_EXISTS. */
PLAIT_API plait_status plait_kv_link(plait_kv *engine, uint64_t peer, const char *where,
                                     uint64_t timeout_ms);

/* Waits for a word from the peer. A link that broke keeps giving its error, here and to transfers,
 * until it is unlinked or made again. */
PLAIT_API plait_status plait_kv_check_link(plait_kv *engine, uint64_t peer, uint64_t timeout_ms);

/* Cancels the link's transfers and closes both ends. After PLAIT_ERR_TIMEOUT this end is closed all
 * the same. PLAIT_ERR_NOT_LINKED if there is no link. */
PLAIT_API plait_status plait_kv_unlink(plait_kv *engine, uint64_t peer, uint64_t timeout_ms);

/* Closes this end at once, if there is one. The other end finds its link broken. */
PLAIT_API plait_status plait_kv_force_unlink(plait_kv *engine, uint64_t peer);

/* The ways that bytes travel, numbered from 0 with no gaps. */
typedef enum plait_kv_path {
    PLAIT_KV_PATH_TCP = 0,
    PLAIT_KV_PATH_RING = 1,       /* through shared memory: one copy in each process */
    PLAIT_KV_PATH_MAPPED = 2,     /* one copy, from memory that plait allocated */
    PLAIT_KV_PATH_DEVICE_IPC = 3, /* one copy, from the other process's device memory */
    PLAIT_KV_PATH_UCX = 4,
} plait_kv_path;

/* "tcp", "ring", "mapped", "device-ipc" or "ucx"; NULL if `path` is not a path. */
PLAIT_API const char *plait_kv_path_name(plait_kv_path path);

typedef struct plait_kv_link_info {
    size_t size;
    uint64_t life;        /* of the peer */
    plait_link_kind kind; /* local or network */
    plait_kv_path path;   /* of the latest transfer */
    uint64_t transfers_open, transfers_done, transfers_failed;
    uint64_t bytes_in, bytes_out;
    uint64_t bytes_by_path[8];
} plait_kv_link_info;

#define PLAIT_KV_LINK_INFO_INIT PLAIT_SIZED_(plait_kv_link_info)

/* Asks nothing of the peer. PLAIT_ERR_NOT_LINKED if there is no link, and its error if it broke. */
PLAIT_API plait_status plait_kv_describe_link(plait_kv *engine, uint64_t peer,
                                              plait_kv_link_info *out);

#endif
