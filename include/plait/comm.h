/* A communicator is one rank's handle on a group of ranks. One thread at a time starts operations
 * on it; abort and the queries may be called from any thread. A process may hold any number of
 * communicators, and several ranks of one. They do not cross a fork: a child gets
 * PLAIT_ERR_USAGE from those it inherited, and may create its own. */
#ifndef PLAIT_COMM_H
#define PLAIT_COMM_H

#include <plait/stream.h>

#define PLAIT_MAX_RANKS 65536
#define PLAIT_MAX_NAME 127 /* bytes in a communicator's name */
#define PLAIT_UNIQUE_ID_BYTES 128
#define PLAIT_NO_COLOR (-1)

typedef struct plait_comm plait_comm;

/* Says where a group meets, and holds its secret: carry it as you would a password. */
typedef struct plait_unique_id {
    unsigned char bytes[PLAIT_UNIQUE_ID_BYTES];
} plait_unique_id;

/* The order in which a reduction folds its inputs. All ranks must choose the same. */
typedef enum plait_order {
    /* The parent's, else PLAIT_ORDER; else stable, or on accelerators any. */
    PLAIT_ORDER_DEFAULT = 0,
    PLAIT_ORDER_STABLE = 1, /* rank order inside a host; hosts combine as a fixed binary tree */
    PLAIT_ORDER_STRICT = 2, /* one flat fold in rank order, wherever the ranks are */
    PLAIT_ORDER_ANY = 3,    /* whatever is fastest; still the same result on every rank */
} plait_order;

/* Start from PLAIT_COMM_OPTIONS_INIT. A zero field, or NULL for the whole, means the default. */
typedef struct plait_comm_options {
    size_t size;
    const char *name;    /* shown in errors; copied */
    uint64_t timeout_ms; /* deadline of each operation: the parent's, else PLAIT_TIMEOUT_MS */
    plait_order order;

    /* This rank's: the parent's, else the accelerator that the thread has selected, else the host.
     * If every rank has an accelerator of its own, all of one kind, the group uses NCCL or HCCL. */
    plait_device *device;

    /* Communicators with one such name and device share a stream and a staging area, and so take
     * turns. Two ranks of one group must not. It is copied. */
    const char *buffer_name;
} plait_comm_options;

#define PLAIT_COMM_OPTIONS_INIT PLAIT_SIZED_(plait_comm_options)

/* Makes an id that is good for one group. This process hosts the meeting, so it must live until
 * all ranks have joined; it need not be one of them. */
PLAIT_API plait_status plait_unique_id_create(plait_unique_id *out);

/* Gives every process the same id for a `root` of "host:port", "ipv4:port" or "[ipv6]:port", where
 * rank 0 listens while the group forms. The secret is PLAIT_TOKEN, else the user's key file. */
PLAIT_API plait_status plait_unique_id_from_address(const char *root, plait_unique_id *out);

/* The calls below create communicators, and return when all members have. On failure `*out` is
 * NULL. Inside a group (plait/group.h) they set `*out` at once instead, except for split; such a
 * handle can be aborted at any time, takes operations once the group is done, and must be
 * destroyed even if the group fails. */

/* Joins the group named by `id` as `rank` of `size`. */
PLAIT_API plait_status plait_comm_init_rank(const plait_unique_id *id, int rank, int size,
                                            const plait_comm_options *options, plait_comm **out);

/* Joins the job that started this process: plait run, torchrun, mpirun or srun. With no launcher
 * the process is a group of one. */
PLAIT_API plait_status plait_comm_init_env(const plait_comm_options *options, plait_comm **out);

/* Makes all `size` ranks of a group in this process: `out[r]` is rank r. Drive them from a thread
 * each, or from one thread with groups. */
PLAIT_API plait_status plait_comm_init_all(int size, const plait_comm_options *options,
                                           plait_comm **out);

/* A collective of `parent`: ranks of one `color` (0 or more) form a group, ordered by `key` and
 * then by rank. PLAIT_NO_COLOR gives NULL. Inside a group `*out` is set when the group is done. */
PLAIT_API plait_status plait_comm_split(plait_comm *parent, int color, int key,
                                        const plait_comm_options *options, plait_comm **out);

/* Forms a group in which rank i is `ranks[i]` of `parent`. Only those ranks call it, all with the
 * same list. */
PLAIT_API plait_status plait_comm_subset(plait_comm *parent, const int *ranks, int count,
                                         const plait_comm_options *options, plait_comm **out);

/* Waits for this rank's queued operations, tells the others that it has left, and returns the
 * sticky error if there is one. Operations are PLAIT_ERR_USAGE from then on, as is a second
 * finalize. It does not wait for other ranks to call it. NULL is fine. */
PLAIT_API plait_status plait_comm_finalize(plait_comm *comm);

/* Frees the handle without waiting for other ranks. Operations already queued still run, and the
 * rank leaves after the last. NULL is fine. */
PLAIT_API plait_status plait_comm_destroy(plait_comm *comm);

/* Makes this rank's running and later operations fail promptly with PLAIT_ERR_ABORTED. Ranks that
 * still need this one get PLAIT_ERR_PEER. The handle must still be destroyed. NULL is fine. */
PLAIT_API plait_status plait_comm_abort(plait_comm *comm);

/* The sticky error, with its text in plait_last_error: the first failure of an operation on any
 * rank, or a member's death. PLAIT_OK while all is well. */
PLAIT_API plait_status plait_comm_async_error(plait_comm *comm);

/* The ranks that this one holds at fault for that error: dead, silent, late, or gone while they
 * were needed. It stores up to `capacity` of them, in order, and returns how many there are; -1 for
 * a NULL handle. Other ranks may know of more or fewer: only plait_comm_shrink makes them agree. */
PLAIT_API int plait_comm_failed_ranks(const plait_comm *comm, int *ranks, int capacity);

/* Changes this rank's deadline for operations that have not begun to wait. Any thread may call. */
PLAIT_API plait_status plait_comm_set_timeout(plait_comm *comm, uint64_t timeout_ms);

/* These return -1, or NULL, for a NULL handle. */
PLAIT_API int plait_comm_rank(const plait_comm *comm);
PLAIT_API int plait_comm_size(const plait_comm *comm);
PLAIT_API const char *plait_comm_name(const plait_comm *comm);

/* The device that it was created for; NULL for the host, if none was named. */
PLAIT_API plait_device *plait_comm_device(const plait_comm *comm);

/* "nccl" or "hccl" if the group has a communicator of that library, else NULL. */
PLAIT_API const char *plait_comm_vendor(const plait_comm *comm);

/* The stream on which collectives on device memory take turns. A call on another stream is joined
 * to it by events. The first to set it wins, among all that share a buffer name, and later offers
 * are ignored; getting it, or a call that needs it, makes one. It lasts as long as they do. */
PLAIT_API plait_status plait_comm_set_stream(plait_comm *comm, plait_stream *stream);
PLAIT_API plait_status plait_comm_stream(plait_comm *comm, plait_stream **out);

/* The host of `rank`, or -1 if there is no such rank or the group is still forming. Ranks that
 * share memory are on one host; hosts are numbered from 0 in the order of their lowest ranks. */
PLAIT_API int plait_comm_host(const plait_comm *comm, int rank);

#endif
