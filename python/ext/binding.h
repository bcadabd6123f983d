/* What the functions of plait._core are written with.
 *
 * A binding takes its positional arguments in order, calls the library, and may give a result. The
 * first error sticks to the call: later takes return zeros, and RUN and CHECK do nothing. So a
 * binding reads as a straight line. What it took stays valid until it returns. */
#ifndef PYTHON_BINDING_H
#define PYTHON_BINDING_H

#include <Python.h>

#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* ---- Handles: the library's objects, safe to close while another thread uses them ---- */

typedef struct handle_kind {
    const char *noun;
    plait_status (*destroy)(void *); /* NULL if there is nothing to do */
    bool keeps_gil;                  /* while it is destroyed, which then never waits */
} handle_kind;

/* The GIL guards all of it. */
typedef struct handle {
    PyObject base;
    const handle_kind *kind;
    void *pointer;
    PyObject *kept; /* lives until this one is destroyed */
    int uses;       /* once it is closed, the last of them destroys it */
    bool is_closed;
    bool is_in_call; /* a communicator that some thread is starting an operation on */
} handle;

extern PyTypeObject *handle_type;
extern const handle_kind comm_kind, stream_kind;

handle *handle_use(handle *h);
void handle_release(handle *h);

/* ---- Calls ---- */

/* Something to let go of when the library has finished with it. */
typedef struct hold {
    void (*release)(struct hold *);
    union {
        void *pointer;
        Py_buffer buffer;
    };
} hold;

void release_handle(hold *h);
void release_object(hold *h);

/* Keeps an exception that is set. */
void holds_release(hold *holds, size_t count);

enum { MOST_HOLDS = 24 };

typedef struct call {
    PyObject *const *arguments;
    Py_ssize_t arguments_left;
    bool failed; /* and an exception is set */
    PyObject *result;

    handle *comm, *stream;
    bool may_defer; /* it is an operation, which a group or a stream runs later */
    bool has_turn, was_interrupted;
    PyThreadState *thread; /* while the GIL is released */

    /* Of the arrays on an accelerator. */
    plait_device *device;
    const struct dl_exchange *producer;
    bool has_foreign_array;

    struct loan *loan; /* where the holds go, if the operation runs later */

    size_t hold_count;
    hold holds[MOST_HOLDS];
} call;

typedef struct binding {
    const char *name;
    void (*function)(call *);
} binding;

/* Each ends with a NULL name. */
extern const binding array_bindings[], collective_bindings[], comm_bindings[], device_bindings[],
    group_bindings[], handle_bindings[], info_bindings[], kv_bindings[], kv_transfer_bindings[],
    matmul_bindings[], pair_bindings[], stream_bindings[];

/* What Python calls: `capsule` holds the binding. */
PyObject *call_binding(PyObject *capsule, PyObject *const *arguments, Py_ssize_t count);

void call_open(call *c, PyObject *const *arguments, Py_ssize_t count);
PyObject *call_close(call *c);

/* Formats are those of PyErr_Format. A NULL type means plait.ArgumentError. */
void refuse(call *c, PyObject *type, const char *format, ...);
#define require(c, condition, ...)                                                                 \
    ((c)->failed || (condition) ? (void)0 : refuse(c, NULL, __VA_ARGS__))

/* Raises `status` as a plait.Error. With NULL `text` it is the library's last error, and with NULL
 * `ranks` they are the failed ranks of the call's communicator. */
void refuse_status(call *c, plait_status status, const char *text, PyObject *ranks);

/* Calls a library function that may wait: without the GIL, and listening for signals. */
#define RUN(c, expression) (call_enter(c) ? call_leave(c, expression) : (void)0)
bool call_enter(call *c);
void call_leave(call *c, plait_status status);

/* Calls one that returns at once. */
#define CHECK(c, expression) ((c)->failed ? (void)0 : call_check(c, expression))
void call_check(call *c, plait_status status);

/* Waits in slices, between which signals are heard. Returns the last status of `test`, or PLAIT_OK
 * if the call has failed otherwise. */
typedef plait_status wait_test(void *object, uint32_t wait_ms, bool *done);
plait_status call_wait(call *c, wait_test *test, void *object, double timeout, bool *done);

/* Has `release` called on the new hold at the end. There is always room for a binding's few. */
hold *call_hold(call *c, void (*release)(hold *), void *pointer);

/* Zeroed memory that lasts as long as the call. */
void *call_allocate(call *c, size_t count, size_t item_bytes);

/* The result: a new reference, which is not evaluated after a failure. */
#define GIVE(c, expression) ((c)->failed ? (void)0 : call_give(c, expression))
void call_give(call *c, PyObject *result);

/* Gives None for NULL, and destroys `pointer` if the call has failed. */
handle *give_handle(call *c, const handle_kind *kind, void *pointer);

void give_device(call *c, plait_device *device);

/* ---- Arguments ---- */

PyObject *take_object(call *c);
bool take_none(call *c); /* takes the next only if it is None */
bool take_bool(call *c);
int take_int(call *c);
int64_t take_int64(call *c);
uint64_t take_uint64(call *c);
double take_timeout(call *c);                                   /* seconds; infinite for None */
const char *take_text(call *c);                                 /* a str, or NULL for None */
const void *take_bytes(call *c, const char *noun, size_t size); /* NULL for None */

/* A sequence of integers, or NULL for None. An array of that width is not copied. */
const void *take_integers(call *c, const char *name, size_t width, size_t *count);

handle *take_handle(call *c, const handle_kind *kind);
void *take_pointer(call *c, const handle_kind *kind);
plait_comm *take_comm(call *c);
plait_device *take_device(call *c); /* NULL for None */

/* The last argument of an operation. For None it is the current stream of the device that the
 * arrays are on, if they are. Arrays are then held until the operation has run. */
plait_stream *take_stream(call *c);

/* ---- Arrays ---- */

/* A plait_dtype, or one of those that Python adds. */
typedef int element_type;
enum { ELEMENT_BOOL = 64, ELEMENT_COMPLEX32, ELEMENT_COMPLEX64, ELEMENT_COMPLEX128 };

enum { MOST_DIMENSIONS = 32 };

typedef struct array {
    const char *name;
    void *data;
    element_type element;
    plait_dtype type; /* how the library sees it: bools as bytes, complex numbers as pairs */
    size_t count;     /* of `type` */
    size_t width;     /* how many of those make an element */
    bool is_writable, is_contiguous;

    plait_device *device; /* NULL for host memory */
    const struct dl_exchange *producer;
    bool is_foreign; /* another library lent it */

    int ndim;
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS]; /* in elements */
} array;

enum { READS = 0, WRITES = 1, STRIDED = 2 /* need not be contiguous */ };

void take_array(call *c, const char *name, int access, array *out);
void open_array(call *c, PyObject *object, const char *name, int access, array *out);
void require_writable(call *c, const array *a);
void require_same_type(call *c, const array *a, const array *b);

/* Takes a tuple of any number of plait.Array. */
const array **take_views(call *c, size_t *count);

static inline bool array_is_on_host(const array *a)
{
    return a->device == NULL;
}

static inline size_t array_bytes(const array *a)
{
    return a->count * plait_dtype_size(a->type);
}

/* ---- Between the files ---- */

/* The library cannot start one group while it runs another on the same thread. */
void require_outside_handler(call *c);

bool in_group(void);

/* Only a communicator's operations do. */
static inline bool joins_group(const call *c)
{
    return c->may_defer && c->comm != NULL && in_group();
}

/* Makes room for, and then takes over, the holds of an operation that has yet to run. */
void loan_reserve(call *c);
void loan_settle(call *c, bool has_started);

/* Lets go of the arrays of all operations that have run. */
void loans_collect(void);

PyObject *failed_ranks_of(const handle *comm);
bool handle_type_create(PyObject *module);
bool array_type_create(PyObject *module);

#endif
