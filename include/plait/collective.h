/* Collectives, and send and receive.
 *
 * All ranks make the same collective calls in the same order, with the same count, type, operator
 * and root. A call succeeds only once every rank's has matched, even with a zero count; ranks that
 * disagree get PLAIT_ERR_MISMATCH, showing both calls.
 *
 * With a NULL stream a call returns when it is done. With a stream it is queued, and inside a
 * group (plait/group.h) it joins the group; then it borrows its buffers until it has run. Arrays of
 * counts and offsets are copied at the call.
 *
 * Counts and offsets are in elements. Buffers need no alignment, and may be NULL where nothing is
 * read or written. `send` and `recv` must not overlap, except in the in-place form that each call
 * names. A failure leaves `recv` undefined, and nothing touches a buffer once its call is done. */
#ifndef PLAIT_COLLECTIVE_H
#define PLAIT_COLLECTIVE_H

#include <plait/comm.h>
#include <plait/stream.h>
#include <plait/types.h>

#define PLAIT_ANY_SOURCE (-1)

/* Every rank gets the reduction of all ranks' `count` elements. In place: send == recv. */
PLAIT_API plait_status plait_all_reduce(plait_comm *comm, const void *send, void *recv,
                                        size_t count, plait_dtype type, plait_op op,
                                        plait_stream *stream);

/* Only `root` gets the reduction; the others' `recv` is ignored. In place: send == recv. */
PLAIT_API plait_status plait_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                                    plait_dtype type, plait_op op, int root, plait_stream *stream);

/* Every rank gets the root's `send`; the others' `send` is ignored. In place: send == recv. */
PLAIT_API plait_status plait_broadcast(plait_comm *comm, const void *send, void *recv, size_t count,
                                       plait_dtype type, int root, plait_stream *stream);

/* Block r of every `recv` gets rank r's `count` elements. In place: `send` is the caller's own
 * block of `recv`. */
PLAIT_API plait_status plait_all_gather(plait_comm *comm, const void *send, void *recv,
                                        size_t count, plait_dtype type, plait_stream *stream);

/* Rank r gets the reduction of block r, of `count` elements, of every `send`. In place: `recv` is
 * the caller's own block of `send`. */
PLAIT_API plait_status plait_reduce_scatter(plait_comm *comm, const void *send, void *recv,
                                            size_t count, plait_dtype type, plait_op op,
                                            plait_stream *stream);

/* Block q of rank r's `send`, of `count` elements, becomes block r of rank q's `recv`. In place:
 * send == recv. */
PLAIT_API plait_status plait_all_to_all(plait_comm *comm, const void *send, void *recv,
                                        size_t count, plait_dtype type, plait_stream *stream);

/* The same three with a count for each rank's block. Block r starts at `offsets[r]`; with NULL
 * offsets the blocks follow each other in rank order. Blocks that are written must not overlap.
 * Every two ranks must agree on what passes between them; offsets are each rank's own business. */
PLAIT_API plait_status plait_all_gather_v(plait_comm *comm, const void *send, void *recv,
                                          const size_t *counts, const size_t *offsets,
                                          plait_dtype type, plait_stream *stream);

PLAIT_API plait_status plait_reduce_scatter_v(plait_comm *comm, const void *send, void *recv,
                                              const size_t *counts, const size_t *offsets,
                                              plait_dtype type, plait_op op, plait_stream *stream);

/* In place: send == recv, with the same counts and offsets on both sides. */
PLAIT_API plait_status plait_all_to_all_v(plait_comm *comm, const void *send,
                                          const size_t *send_counts, const size_t *send_offsets,
                                          void *recv, const size_t *recv_counts,
                                          const size_t *recv_offsets, plait_dtype type,
                                          plait_stream *stream);

/* Block r of the root's `recv` gets rank r's `count` elements; the others' `recv` is ignored. In
 * place: the root's `send` is its own block of `recv`. */
PLAIT_API plait_status plait_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                                    plait_dtype type, int root, plait_stream *stream);

/* Rank r gets block r, of `count` elements, of the root's `send`; the others' `send` is ignored.
 * In place: the root's `recv` is its own block of `send`. */
PLAIT_API plait_status plait_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                                     plait_dtype type, int root, plait_stream *stream);

/* Done once every rank has reached it. */
PLAIT_API plait_status plait_barrier(plait_comm *comm, plait_stream *stream);

/* Messages from one rank with one `tag` (0 or more) are received in the order sent, and both sides
 * give the same count and type. A send is done when `buffer` may be reused, which may or may not be
 * before the receive starts: two ranks that send to each other first should use a group. A rank
 * sends to itself through a group or a request; a wait that nothing could end is
 * PLAIT_ERR_USAGE. */
PLAIT_API plait_status plait_send(plait_comm *comm, const void *buffer, size_t count,
                                  plait_dtype type, int to, int tag, plait_stream *stream);

/* `from` may be PLAIT_ANY_SOURCE. `source`, unless NULL, gets the sender's rank, and is borrowed
 * like the buffer. */
PLAIT_API plait_status plait_recv(plait_comm *comm, void *buffer, size_t count, plait_dtype type,
                                  int from, int tag, int *source, plait_stream *stream);

typedef enum plait_scalar_read {
    PLAIT_SCALAR_NOW = 0,    /* when the operator is created */
    PLAIT_SCALAR_AT_RUN = 1, /* each time a collective that uses it starts to run */
} plait_scalar_read;

/* Makes an operator for `comm` and `type` that sums each rank's input times that rank's own
 * `scalar`, one element of `type`. It may be destroyed while calls that use it are queued. */
PLAIT_API plait_status plait_op_create_premul_sum(plait_comm *comm, const void *scalar,
                                                  plait_dtype type, plait_scalar_read when,
                                                  plait_op *out);

PLAIT_API plait_status plait_op_destroy(plait_comm *comm, plait_op op);

#endif
