/* Collectives, send and receive. The library trusts counts, so each is held against its array. */
#include "binding.h"

/* The two arrays of a collective. One that this rank does not use is all zeros. */
typedef struct sides {
    array in, out;
} sides;

/* With None for `out`, the call is in place. */
static void take_sides(call *c, sides *s)
{
    take_array(c, "array", READS, &s->in);
    if (take_none(c)) {
        memcpy(&s->out, &s->in, offsetof(array, shape));
    } else {
        take_array(c, "out", READS, &s->out);
        require_same_type(c, &s->in, &s->out);
    }
}

static void require_blocks(call *c, const array *whole, const array *block, int blocks)
{
    require(c, whole->count % blocks == 0 && whole->count / blocks == block->count,
            "`%s` has %zu elements and `%s` has %zu; it must have %d times as many", whole->name,
            whole->count / whole->width, block->name, block->count / block->width, blocks);
}

static void require_same_count(call *c, const sides *s)
{
    require(c, s->in.count == s->out.count,
            "`array` has %zu elements and `out` has %zu; give both the same number",
            s->in.count / s->in.width, s->out.count / s->out.width);
}

static plait_op take_op(call *c, const array *a)
{
    const plait_op op = take_int(c);
    require(c, a->width == 1 || op == PLAIT_SUM || op == PLAIT_AVG,
            "complex numbers can only be summed or averaged");
    if (a->element != ELEMENT_BOOL)
        return op;
    require(c, op != PLAIT_AVG && op < PLAIT_OP_FIRST_CREATED,
            "bools cannot be averaged or scaled; convert them to numbers");
    /* Unlike a sum or a product of bytes, these keep to 0 and 1. */
    return op == PLAIT_SUM ? PLAIT_MAX : op == PLAIT_PROD ? PLAIT_MIN : op;
}

static void all_reduce(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const plait_op op = take_op(c, &s.in);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    require_same_count(c, &s);
    RUN(c, plait_all_reduce(comm, s.in.data, s.out.data, s.in.count, s.in.type, op, stream));
}

static void reduce(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const plait_op op = take_op(c, &s.in);
    const int root = take_int(c);
    plait_stream *stream = take_stream(c);
    if (root == plait_comm_rank(comm)) {
        require_writable(c, &s.out);
        require_same_count(c, &s);
    }
    RUN(c, plait_reduce(comm, s.in.data, s.out.data, s.in.count, s.in.type, op, root, stream));
}

static void broadcast(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const int root = take_int(c);
    plait_stream *stream = take_stream(c);
    const bool is_root = root == plait_comm_rank(comm);
    if (is_root)
        require_same_count(c, &s);
    if (!is_root || s.in.data != s.out.data)
        require_writable(c, &s.out);
    RUN(c, plait_broadcast(comm, s.in.data, s.out.data, s.out.count, s.in.type, root, stream));
}

static void all_gather(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    require_blocks(c, &s.out, &s.in, plait_comm_size(comm));
    RUN(c, plait_all_gather(comm, s.in.data, s.out.data, s.in.count, s.in.type, stream));
}

static void reduce_scatter(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const plait_op op = take_op(c, &s.in);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    require_blocks(c, &s.in, &s.out, plait_comm_size(comm));
    RUN(c, plait_reduce_scatter(comm, s.in.data, s.out.data, s.out.count, s.in.type, op, stream));
}

static void all_to_all(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    plait_stream *stream = take_stream(c);
    const int size = plait_comm_size(comm);
    require_writable(c, &s.out);
    require_same_count(c, &s);
    require(c, s.in.count / s.in.width % size == 0,
            "`array` has %zu elements, which %d ranks cannot share equally; give counts",
            s.in.count / s.in.width, size);
    RUN(c, plait_all_to_all(comm, s.in.data, s.out.data, s.in.count / size, s.in.type, stream));
}

static void gather(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const int root = take_int(c);
    plait_stream *stream = take_stream(c);
    if (root == plait_comm_rank(comm)) {
        require_writable(c, &s.out);
        require_blocks(c, &s.out, &s.in, plait_comm_size(comm));
    }
    RUN(c, plait_gather(comm, s.in.data, s.out.data, s.in.count, s.in.type, root, stream));
}

static void scatter(call *c)
{
    array in, out;
    plait_comm *comm = take_comm(c);
    const bool has_input = !take_none(c);
    if (has_input)
        take_array(c, "array", READS, &in);
    take_array(c, "out", WRITES, &out);
    const int root = take_int(c);
    plait_stream *stream = take_stream(c);
    const bool is_root = root == plait_comm_rank(comm);
    require(c, has_input || !is_root, "`array` is None on the root; pass what it scatters");
    if (has_input && is_root) {
        require_same_type(c, &in, &out);
        require_blocks(c, &in, &out, plait_comm_size(comm));
    }
    RUN(c, plait_scatter(comm, has_input ? in.data : NULL, out.data, out.count, out.type, root,
                         stream));
}

static void barrier(call *c)
{
    plait_comm *comm = take_comm(c);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_barrier(comm, stream));
}

/* ---- Blocks that differ by rank ---- */

typedef struct blocks {
    size_t *counts, *offsets; /* as the library counts them */
} blocks;

/* Takes counts, and offsets or None, and checks that each block lies inside `whole`. */
static blocks take_blocks(call *c, const plait_comm *comm, const array *whole)
{
    size_t listed, placed;
    const size_t *counts = take_integers(c, "counts", sizeof(size_t), &listed);
    const size_t *offsets = take_integers(c, "offsets", sizeof(size_t), &placed);
    const size_t size = plait_comm_size(comm), room = whole->count / whole->width;
    require(c, listed == size && (offsets == NULL || placed == size),
            "`%s` needs a count, and an offset if any, for each of the %zu ranks", whole->name,
            size);
    size_t *both = call_allocate(c, 2 * size, sizeof(size_t)), end = 0;
    for (size_t r = 0; !c->failed && r < size; r++) {
        const size_t start = offsets != NULL ? offsets[r] : end;
        require(c, start <= room && counts[r] <= room - start,
                "the block for rank %zu, of %zu elements from %zu, ends beyond the %zu of `%s`", r,
                counts[r], start, room, whole->name);
        end = start + counts[r];
        both[r] = counts[r] * whole->width;
        both[size + r] = start * whole->width;
    }
    require(c, offsets != NULL || end == room,
            "the counts add up to %zu, and `%s` has %zu elements", end, whole->name, room);
    return (blocks){both, both != NULL ? both + size : NULL};
}

static void require_own_block(call *c, const plait_comm *comm, blocks b, const array *own)
{
    require(c, b.counts[plait_comm_rank(comm)] == own->count,
            "`%s` has %zu elements, and this rank's count is %zu", own->name,
            own->count / own->width, b.counts[plait_comm_rank(comm)] / own->width);
}

static void all_gather_v(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const blocks b = take_blocks(c, comm, &s.out);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    require_own_block(c, comm, b, &s.in);
    RUN(c, plait_all_gather_v(comm, s.in.data, s.out.data, b.counts, b.offsets, s.in.type, stream));
}

static void reduce_scatter_v(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const blocks b = take_blocks(c, comm, &s.in);
    const plait_op op = take_op(c, &s.in);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    require_own_block(c, comm, b, &s.out);
    RUN(c, plait_reduce_scatter_v(comm, s.in.data, s.out.data, b.counts, b.offsets, s.in.type, op,
                                  stream));
}

static void all_to_all_v(call *c)
{
    sides s;
    plait_comm *comm = take_comm(c);
    take_sides(c, &s);
    const blocks sent = take_blocks(c, comm, &s.in), received = take_blocks(c, comm, &s.out);
    plait_stream *stream = take_stream(c);
    require_writable(c, &s.out);
    RUN(c, plait_all_to_all_v(comm, s.in.data, sent.counts, sent.offsets, s.out.data,
                              received.counts, received.offsets, s.in.type, stream));
}

/* ---- Messages ---- */

static void send_array(call *c)
{
    array a;
    plait_comm *comm = take_comm(c);
    take_array(c, "array", READS, &a);
    const int to = take_int(c), tag = take_int(c);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_send(comm, a.data, a.count, a.type, to, tag, stream));
}

/* The sender's rank goes to an array of one int32, unless that is None. */
static void receive_array(call *c)
{
    array a, source;
    plait_comm *comm = take_comm(c);
    take_array(c, "array", WRITES, &a);
    const int from = take_int(c), tag = take_int(c);
    source.data = NULL;
    if (!take_none(c)) {
        take_array(c, "source", WRITES, &source);
        require(c, source.element == PLAIT_I32 && source.count == 1 && array_is_on_host(&source),
                "`source` must hold one int32");
    }
    plait_stream *stream = take_stream(c);
    RUN(c, plait_recv(comm, a.data, a.count, a.type, from, tag, source.data, stream));
}

/* ---- Operators ---- */

static void op_create_premul_sum(call *c)
{
    array scalar;
    plait_op op = 0;
    plait_comm *comm = take_comm(c);
    take_array(c, "scalar", READS, &scalar);
    require(c, scalar.count == 1 && scalar.element < ELEMENT_BOOL && array_is_on_host(&scalar),
            "`scalar` must be one real number, in host memory");
    RUN(c, plait_op_create_premul_sum(comm, scalar.data, scalar.type, PLAIT_SCALAR_NOW, &op));
    GIVE(c, PyLong_FromLong(op));
}

static void op_destroy(call *c)
{
    plait_comm *comm = take_comm(c);
    const plait_op op = take_int(c);
    RUN(c, plait_op_destroy(comm, op));
}

const binding collective_bindings[] = {
    {"all_reduce", all_reduce},
    {"reduce", reduce},
    {"broadcast", broadcast},
    {"all_gather", all_gather},
    {"reduce_scatter", reduce_scatter},
    {"all_to_all", all_to_all},
    {"gather", gather},
    {"scatter", scatter},
    {"barrier", barrier},
    {"all_gather_v", all_gather_v},
    {"reduce_scatter_v", reduce_scatter_v},
    {"all_to_all_v", all_to_all_v},
    {"send", send_array},
    {"recv", receive_array},
    {"op_create_premul_sum", op_create_premul_sum},
    {"op_destroy", op_destroy},
    {NULL, NULL},
};
