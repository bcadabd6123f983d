/* Making communicators, changing their members, and asking about them. */
#include "binding.h"

static plait_status destroy_comm(void *comm)
{
    return plait_comm_destroy(comm);
}

const handle_kind comm_kind = {"communicator", .destroy = destroy_comm};

plait_comm *take_comm(call *c)
{
    c->comm = take_handle(c, &comm_kind);
    return c->comm != NULL ? c->comm->pointer : NULL;
}

/* In the order of the struct's fields. */
static plait_comm_options take_options(call *c)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = take_text(c);
    options.timeout_ms = take_uint64(c);
    options.order = take_int(c);
    options.device = take_device(c);
    options.buffer_name = take_text(c);
    return options;
}

static const plait_unique_id *take_id(call *c)
{
    return take_bytes(c, "a unique id", sizeof(plait_unique_id));
}

/* In a group the library would set the handle later, when the call has long returned. */
static void require_no_group(call *c)
{
    require_outside_handler(c);
    if (in_group())
        refuse_status(
            c, PLAIT_ERR_USAGE,
            "communicators cannot be made inside plait.group() or plait.background(); make "
            "the call before or after it",
            NULL);
}

/* Ends a binding whose last arguments are the options: `expression` uses `options` and `made`. */
#define GIVE_COMM(c, expression)                                                                   \
    do {                                                                                           \
        const plait_comm_options options = take_options(c);                                        \
        plait_comm *made = NULL;                                                                   \
        require_no_group(c);                                                                       \
        RUN(c, expression);                                                                        \
        give_handle(c, &comm_kind, made);                                                          \
    } while (0)

static void unique_id(call *c)
{
    plait_unique_id id;
    const char *root = take_text(c);
    RUN(c, root != NULL ? plait_unique_id_from_address(root, &id) : plait_unique_id_create(&id));
    GIVE(c, PyBytes_FromStringAndSize((char *)id.bytes, sizeof(id)));
}

static void init_env(call *c)
{
    GIVE_COMM(c, plait_comm_init_env(&options, &made));
}

static void init_rank(call *c)
{
    const plait_unique_id *id = take_id(c);
    const int rank = take_int(c), size = take_int(c);
    GIVE_COMM(c, plait_comm_init_rank(id, rank, size, &options, &made));
}

static void init_rank_table(call *c)
{
    const char *path = take_text(c);
    const int rank = take_int(c);
    GIVE_COMM(c, plait_comm_init_rank_table(path, rank, &options, &made));
}

static void init_all(call *c)
{
    const int size = take_int(c);
    const plait_comm_options options = take_options(c);
    const int room = size > 0 && size <= PLAIT_MAX_RANKS ? size : 0;
    plait_comm **made = call_allocate(c, room, sizeof(*made));
    require_no_group(c);
    RUN(c, plait_comm_init_all(size, &options, made));
    PyObject *handles = c->failed ? NULL : PyList_New(room);
    c->failed |= handles == NULL;
    for (int r = 0; r < room && made != NULL; r++)
        if (give_handle(c, &comm_kind, made[r]) != NULL)
            PyList_SetItem(handles, r, Py_NewRef(c->result));
    call_give(c, handles);
}

static void split(call *c)
{
    plait_comm *comm = take_comm(c);
    const int color = take_int(c), key = take_int(c);
    GIVE_COMM(c, plait_comm_split(comm, color, key, &options, &made));
}

static const int *take_ranks(call *c, int *count)
{
    size_t listed;
    const int *ranks = take_integers(c, "ranks", sizeof(int), &listed);
    require(c, listed <= PLAIT_MAX_RANKS, "the list has %zu ranks; the limit is %d", listed,
            PLAIT_MAX_RANKS);
    *count = (int)listed;
    return ranks;
}

static void subset(call *c)
{
    int count;
    plait_comm *comm = take_comm(c);
    const int *ranks = take_ranks(c, &count);
    GIVE_COMM(c, plait_comm_subset(comm, ranks, count, &options, &made));
}

/* ---- Changing the members ---- */

static void shrink(call *c)
{
    plait_shrink_report report = PLAIT_SHRINK_REPORT_INIT;
    plait_comm *comm = take_comm(c);
    GIVE_COMM(c, plait_comm_shrink(comm, &options, &report, &made));
    GIVE(c, Py_BuildValue("OKK", c->result, (unsigned long long)report.finished_by_all,
                          (unsigned long long)report.finished_here));
}

static void shrink_without(call *c)
{
    int count;
    plait_comm *comm = take_comm(c);
    const int *lost = take_ranks(c, &count);
    GIVE_COMM(c, plait_comm_shrink_without(comm, lost, count, &options, &made));
}

static void grow(call *c)
{
    plait_comm *comm = take_comm(c);
    const int size = take_int(c);
    const plait_unique_id *invitation = take_id(c);
    GIVE_COMM(c, plait_comm_grow(comm, size, invitation, &options, &made));
}

static void replace(call *c)
{
    plait_comm *comm = take_comm(c);
    const plait_unique_id *invitation = take_id(c);
    GIVE_COMM(c, plait_comm_replace(comm, invitation, &options, &made));
}

static void join(call *c)
{
    const plait_unique_id *invitation = take_id(c);
    const int rank = take_int(c), size = take_int(c);
    GIVE_COMM(c, plait_comm_join(invitation, rank, size, &options, &made));
}

/* ---- One communicator ---- */

static void finalize(call *c)
{
    plait_comm *comm = take_comm(c);
    RUN(c, plait_comm_finalize(comm));
}

static void abort_comm(call *c)
{
    plait_comm *comm = take_comm(c);
    CHECK(c, plait_comm_abort(comm));
}

static void revoke_comm(call *c)
{
    plait_comm *comm = take_comm(c);
    CHECK(c, plait_comm_revoke(comm));
}

static void set_timeout(call *c)
{
    plait_comm *comm = take_comm(c);
    const uint64_t timeout_ms = take_uint64(c);
    CHECK(c, plait_comm_set_timeout(comm, timeout_ms));
}

static void async_error(call *c)
{
    plait_comm *comm = take_comm(c);
    CHECK(c, plait_comm_async_error(comm));
}

PyObject *failed_ranks_of(const handle *comm)
{
    const int size = comm != NULL && comm->pointer != NULL ? plait_comm_size(comm->pointer) : 0;
    int *ranks = PyMem_Calloc(size, sizeof(int));
    if (ranks == NULL)
        return PyErr_NoMemory();
    const int count = size > 0 ? plait_comm_failed_ranks(comm->pointer, ranks, size) : 0;
    PyObject *tuple = PyTuple_New(count > 0 ? count : 0);
    for (int i = 0; tuple != NULL && i < count; i++) {
        PyObject *rank = PyLong_FromLong(ranks[i]);
        if (rank == NULL || PyTuple_SetItem(tuple, i, rank) != 0)
            Py_CLEAR(tuple);
    }
    PyMem_Free(ranks);
    return tuple;
}

static void failed_ranks(call *c)
{
    take_comm(c);
    GIVE(c, failed_ranks_of(c->comm));
}

/* (rank, size, name, original size, vendor) */
static void describe_comm(call *c)
{
    const plait_comm *comm = take_comm(c);
    GIVE(c,
         Py_BuildValue("iisiz", plait_comm_rank(comm), plait_comm_size(comm), plait_comm_name(comm),
                       plait_comm_original_size(comm), plait_comm_vendor(comm)));
}

/* (host, original rank, path) */
static void describe_member(call *c)
{
    plait_path path = PLAIT_PATH_ONLY;
    const plait_comm *comm = take_comm(c);
    const int rank = take_int(c);
    CHECK(c, plait_comm_path(comm, rank, &path));
    GIVE(c, Py_BuildValue("iii", plait_comm_host(comm, rank), plait_comm_original_rank(comm, rank),
                          path));
}

static void comm_device(call *c)
{
    give_device(c, plait_comm_device(take_comm(c)));
}

static void comm_set_stream(call *c)
{
    plait_comm *comm = take_pointer(c, &comm_kind);
    plait_stream *stream = take_pointer(c, &stream_kind);
    RUN(c, plait_comm_set_stream(comm, stream));
}

static void comm_get_stream(call *c)
{
    plait_stream *stream = NULL, *held = NULL;
    plait_comm *comm = take_pointer(c, &comm_kind);
    RUN(c, plait_comm_stream(comm, &stream));
    RUN(c, plait_stream_wrap(plait_stream_device(stream), plait_stream_native(stream), &held));
    give_handle(c, &stream_kind, held);
}

static void use_backup(call *c)
{
    int count;
    array wishes;
    plait_comm *comm = take_pointer(c, &comm_kind); /* operations may be under way */
    const int *ranks = take_ranks(c, &count);
    take_array(c, "use_backup", READS, &wishes);
    require(c, array_bytes(&wishes) == (size_t)count, "give one byte for each rank");
    RUN(c, plait_comm_use_backup(comm, ranks, wishes.data, count));
}

const binding comm_bindings[] = {
    {"unique_id", unique_id},
    {"init_env", init_env},
    {"init_rank", init_rank},
    {"init_rank_table", init_rank_table},
    {"init_all", init_all},
    {"split", split},
    {"subset", subset},
    {"shrink", shrink},
    {"shrink_without", shrink_without},
    {"grow", grow},
    {"replace", replace},
    {"join", join},
    {"finalize", finalize},
    {"abort", abort_comm},
    {"revoke", revoke_comm},
    {"set_timeout", set_timeout},
    {"async_error", async_error},
    {"failed_ranks", failed_ranks},
    {"describe_comm", describe_comm},
    {"describe_member", describe_member},
    {"comm_device", comm_device},
    {"comm_set_stream", comm_set_stream},
    {"comm_get_stream", comm_get_stream},
    {"use_backup", use_backup},
    {NULL, NULL},
};
