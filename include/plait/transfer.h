/* One-way pairs: a sender and a receiver that need no communicator. Beside messages, a pair reads
 * and writes memory that the other process has registered, with no call from that process.
 *
 * Buffers may be on the host or on any device. With a NULL stream a call returns when it is done;
 * otherwise it borrows its buffers until the stream has passed it, and plait_stream_synchronize
 * reports its failure. Any thread may use a pair. */
#ifndef PLAIT_TRANSFER_H
#define PLAIT_TRANSFER_H

#include <plait/stream.h>
#include <plait/types.h>

#define PLAIT_PAIR_ROOT_BYTES 128
#define PLAIT_SEGMENT_BYTES 48
#define PLAIT_MAX_BATCH (1 << 20) /* entries in a batch, and buffers in all of them together */

typedef struct plait_pair plait_pair;

/* Says where a pair meets, and holds its secret: carry it as you would a password. */
typedef struct plait_pair_root {
    unsigned char bytes[PLAIT_PAIR_ROOT_BYTES];
} plait_pair_root;

typedef enum plait_pair_role {
    PLAIT_PAIR_RECEIVER = 0,
    PLAIT_PAIR_SENDER = 1,
} plait_pair_role;

typedef enum plait_link_kind {
    PLAIT_LINK_AUTO = 0,    /* local where that works, else network */
    PLAIT_LINK_LOCAL = 1,   /* shared memory */
    PLAIT_LINK_NETWORK = 2, /* TCP or UCX */
} plait_link_kind;

/* Start from PLAIT_PAIR_OPTIONS_INIT. A zero field, or NULL for the whole, means the default. */
typedef struct plait_pair_options {
    size_t size;
    uint64_t timeout_ms; /* deadline of meeting and of each operation; else PLAIT_TIMEOUT_MS */
    plait_link_kind link;
    bool checksum; /* for the operations that this end starts; slower */
} plait_pair_options;

#define PLAIT_PAIR_OPTIONS_INIT PLAIT_SIZED_(plait_pair_options)

/* Makes a root that is good for one pair, of which this process must be one end. */
PLAIT_API plait_status plait_pair_root_create(plait_pair_root *out);

/* Joins the pair of `root`, and returns when the other end has, in the other role. */
PLAIT_API plait_status plait_pair_create(const plait_pair_root *root, plait_pair_role role,
                                         const plait_pair_options *options, plait_pair **out);

/* Frees the handle without waiting for the other end. Operations that are running or queued fail
 * with PLAIT_ERR_ABORTED. NULL is fine. */
PLAIT_API plait_status plait_pair_destroy(plait_pair *pair);

/* Why the pair has ended, else the first failure of a queued operation, else PLAIT_OK. The text is
 * in plait_last_error. */
PLAIT_API plait_status plait_pair_async_error(plait_pair *pair);

/* PLAIT_LINK_LOCAL or PLAIT_LINK_NETWORK; PLAIT_LINK_AUTO for a NULL handle. */
PLAIT_API plait_link_kind plait_pair_link(const plait_pair *pair);

/* The sender's messages meet the receiver's receives in order. `count` must not be 0. If the two
 * differ in count or type, both fail with PLAIT_ERR_MISMATCH and the pair stays usable. */
PLAIT_API plait_status plait_pair_send(plait_pair *pair, const void *buffer, size_t count,
                                       plait_dtype type, plait_stream *stream);
PLAIT_API plait_status plait_pair_recv(plait_pair *pair, void *buffer, size_t count,
                                       plait_dtype type, plait_stream *stream);

/* ---- Segments ---- */

/* What other processes may do with memory. */
typedef enum plait_access {
    PLAIT_ACCESS_READ_WRITE = 0,
    PLAIT_ACCESS_READ_ONLY = 1,
    PLAIT_ACCESS_WRITE_ONLY = 2,
    PLAIT_ACCESS_NONE = 3, /* for KV caches only */
} plait_access;

/* Describes registered memory, and holds the key to it. */
typedef struct plait_segment {
    unsigned char bytes[PLAIT_SEGMENT_BYTES];
} plait_segment;

/* Opens `bytes` of host or device memory, at any alignment, to whoever has both the descriptor and
 * a pair with this process. */
PLAIT_API plait_status plait_segment_register(void *memory, size_t bytes, plait_access access,
                                              plait_segment *out);

/* When this returns nothing writes the memory any more, and reads under way will fail. It waits
 * for no other process. */
PLAIT_API plait_status plait_segment_unregister(const plait_segment *segment);

/* Makes a segment of the pair's other end addressable, and gives its start there and its size.
 * Either of those pointers may be NULL. It replaces imports that overlap it. */
PLAIT_API plait_status plait_pair_import(plait_pair *pair, const plait_segment *segment,
                                         uint64_t *start, size_t *bytes);

/* Consecutive bytes of an imported segment, and the buffers here that they fill or come from. */
typedef struct plait_batch_entry {
    uint64_t remote; /* an address in the owner's space */
    void *const *buffers;
    const size_t *counts; /* elements in each buffer; none is 0 */
    size_t buffer_count;
    plait_dtype type;
} plait_batch_entry;

/* The receiver reads, and the sender writes. Both ends check every range and permission before any
 * byte moves. The entries and their arrays are copied before the call returns. */
PLAIT_API plait_status plait_pair_scatter_read(plait_pair *pair, const plait_batch_entry *entries,
                                               size_t count, plait_stream *stream);
PLAIT_API plait_status plait_pair_gather_write(plait_pair *pair, const plait_batch_entry *entries,
                                               size_t count, plait_stream *stream);

#endif
