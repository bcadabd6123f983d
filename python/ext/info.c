/* What the library says of itself: its version, its abilities, rank tables and its flight recorder.
 */
#include "binding.h"

static void version(call *c)
{
    GIVE(c, PyUnicode_FromString(plait_version()));
}

/* Adds a new reference to the list that the call gives. */
static void append(call *c, PyObject *row)
{
    c->failed = row == NULL || PyList_Append(c->result, row) != 0;
    Py_XDECREF(row);
}

static void add_fact(const plait_fact *fact, void *context)
{
    call *c = context;
    if (!c->failed)
        append(c, Py_BuildValue("ssN", fact->section, fact->name,
                                PyUnicode_DecodeFSDefault(fact->value)));
}

static void describe(call *c)
{
    GIVE(c, PyList_New(0));
    CHECK(c, plait_describe(add_fact, c));
}

static void rank_table(call *c)
{
    plait_rank_table *table = NULL;
    const char *path = take_text(c);
    RUN(c, plait_rank_table_read(path, &table));
    GIVE(c, PyList_New(0));
    for (int rank = 0; !c->failed && rank < plait_rank_table_ranks(table); rank++) {
        const plait_rank_entry *e = plait_rank_table_entry(table, rank);
        append(c, Py_BuildValue("ssssiiiii", e->server_id, e->host_ip, e->device_ip, e->backup_ip,
                                e->server, e->device_id, e->host_port, e->device_port,
                                e->backup_port));
    }
    plait_rank_table_free(table);
}

/* A dump, carried from a thread that does not have the GIL. */
static plait_status keep_dump(const plait_trace *dump, void *json)
{
    *(char **)json = strdup(dump->json);
    return *(char **)json != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
}

static void trace_request(call *c)
{
    char *json = NULL;
    const int pid = take_int(c);
    RUN(c, plait_trace_request(pid, keep_dump, &json));
    GIVE(c, PyUnicode_FromString(json));
    free(json);
}

static void trace_dump(call *c)
{
    RUN(c, plait_trace_dump());
}

static void trace_set_prefix(call *c)
{
    PyObject *prefix = take_none(c) ? NULL : take_object(c);
    char *text = prefix != NULL ? PyBytes_AsString(prefix) : NULL;
    c->failed |= prefix != NULL && text == NULL;
    static char *in_use; /* outlives Python, since the library may dump at exit */
    char *copy = text != NULL ? strdup(text) : NULL;
    if (text != NULL && copy == NULL)
        refuse(c, PyExc_MemoryError, "no memory for the prefix");
    RUN(c, plait_trace_set_writer(copy != NULL ? plait_trace_write_file : NULL, copy));
    free(c->failed ? copy : in_use);
    in_use = c->failed ? in_use : copy;
}

const binding info_bindings[] = {
    {"version", version},
    {"describe", describe},
    {"rank_table", rank_table},
    {"trace_request", trace_request},
    {"trace_dump", trace_dump},
    {"trace_set_prefix", trace_set_prefix},
    {NULL, NULL},
};
