#include "doubles/fabric.h"

#include "support/reference.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { RANKS = 8, PIPE_BYTES = 1 << 20 };

typedef struct shared {
    atomic_int device[RANKS]; /* one more than its index */
    struct pipe {
        _Atomic size_t written, read;
        char bytes[PIPE_BYTES];
    } pipes[RANKS][RANKS];
} shared;

struct fabric_comm {
    double_vendor vendor;
    int rank, size;
    double patience_s;
    shared *shared;
    atomic_bool is_aborted;
    atomic_int kernels;
};

typedef struct flow {
    struct pipe *pipe;
    bool sends;
    char *data;
    size_t left;
} flow;

typedef struct kernel {
    size_t count, flow_count;
    flow *flows;
    char **inputs; /* by call: all ranks' blocks, to reduce */
    fabric_call calls[];
} kernel;

static void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (memory == NULL)
        double_abort("out of memory");
    return memory;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

/* The descriptor stays open, since any rank may come at any time. */
void fabric_make_id(void *id)
{
    const int fd = memfd_create("fabric", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, sizeof(shared)) != 0)
        double_abort("cannot make a fabric");
    snprintf(id, FABRIC_ID_BYTES, "/proc/%d/fd/%d", getpid(), fd);
}

fabric_comm *fabric_join(double_vendor vendor, const void *id, int rank, int size,
                         double patience_s)
{
    const int device = double_current_device(vendor);
    if (device < 0 || size > RANKS)
        double_abort("a communicator needs a current device, and at most %d ranks", RANKS);
    const int fd = open(id, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    fabric_comm *comm = zeroed(sizeof(*comm));
    *comm = (fabric_comm){.vendor = vendor, .rank = rank, .size = size, .patience_s = patience_s};
    comm->shared = mmap(NULL, sizeof(shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    comm->shared->device[rank] = 1 + device;
    return comm;
}

bool fabric_is_complete(const fabric_comm *comm)
{
    for (int r = 0; r < comm->size; r++)
        if (comm->shared->device[r] == 0)
            return false;
    return true;
}

bool fabric_has_twin_devices(const fabric_comm *comm)
{
    for (int r = 0; r < comm->size; r++)
        if (r != comm->rank && comm->shared->device[r] == comm->shared->device[comm->rank])
            return true;
    return false;
}

int fabric_device(const fabric_comm *comm)
{
    return comm->shared->device[comm->rank] - 1;
}

void fabric_leave(fabric_comm *comm, bool abort)
{
    comm->is_aborted = abort;
    while (comm->kernels > 0)
        nap();
    munmap(comm->shared, sizeof(shared));
    free(comm);
}

/* ---- Kernels ---- */

static char *view(const fabric_call *c, const void *memory, size_t offset, size_t bytes)
{
    if (double_device_of(memory) != fabric_device(c->comm))
        double_abort("%p is not on the communicator's device", memory);
    return double_view((const char *)memory + offset, bytes);
}

static void add_flow(kernel *k, bool sends, int peer, void *data, size_t bytes)
{
    const fabric_comm *comm = k->calls[0].comm;
    shared *s = comm->shared;
    k->flows[k->flow_count++] = (flow){
        sends ? &s->pipes[comm->rank][peer] : &s->pipes[peer][comm->rank], sends, data, bytes};
}

static void plan(kernel *k, size_t i)
{
    const fabric_call *c = &k->calls[i];
    const int own = c->comm->rank, size = c->comm->size;
    const size_t bytes = c->count * type_bytes(c->type);
    if (c->verb <= FABRIC_REDUCE_SCATTER && (c->verb != FABRIC_REDUCE || own == c->rank))
        k->inputs[i] = zeroed(size * bytes);
    for (int r = 0; r < size; r++) {
        const bool to_one = c->verb == FABRIC_REDUCE || c->verb == FABRIC_SEND;
        const bool from_one = c->verb == FABRIC_BROADCAST || c->verb == FABRIC_RECV;
        if (to_one ? r == c->rank : !from_one || (c->verb == FABRIC_BROADCAST && own == c->rank))
            add_flow(k, true, r,
                     view(c, c->send, c->verb == FABRIC_REDUCE_SCATTER ? r * bytes : 0, bytes),
                     bytes);
        if (k->inputs[i] != NULL)
            add_flow(k, false, r, k->inputs[i] + r * bytes, bytes);
        else if (from_one ? r == c->rank : !to_one)
            add_flow(k, false, r, view(c, c->recv, from_one ? 0 : r * bytes, bytes), bytes);
    }
}

static bool move(flow *f)
{
    struct pipe *p = f->pipe;
    const size_t held = p->written - p->read, at = (f->sends ? p->written : p->read) % PIPE_BYTES;
    size_t bytes = f->sends ? PIPE_BYTES - held : held;
    bytes = bytes < f->left ? bytes : f->left;
    bytes = bytes < PIPE_BYTES - at ? bytes : PIPE_BYTES - at;
    memcpy(f->sends ? p->bytes + at : f->data, f->sends ? f->data : p->bytes + at, bytes);
    *(f->sends ? &p->written : &p->read) += bytes;
    f->data += bytes, f->left -= bytes;
    return bytes > 0;
}

static bool is_first_in_line(const kernel *k, const flow *f)
{
    for (const flow *other = k->flows; other < f; other++)
        if (other->left > 0 && other->pipe == f->pipe && other->sends == f->sends)
            return false;
    return true;
}

static bool run_flows(kernel *k)
{
    const fabric_comm *comm = k->calls[0].comm;
    const time_t began = time(NULL);
    while (!comm->is_aborted &&
           (comm->patience_s == 0 || difftime(time(NULL), began) <= comm->patience_s)) {
        bool moved = false, done = true;
        for (flow *f = k->flows; f < k->flows + k->flow_count; f++) {
            moved |= f->left > 0 && is_first_in_line(k, f) && move(f);
            done &= f->left == 0;
        }
        if (done)
            return true;
        if (!moved)
            nap();
    }
    return false;
}

static void reduce(const fabric_call *c, const char *inputs)
{
    const reduction how = {.type = c->type, .op = c->op, .ranks = c->comm->size};
    const size_t each = type_bytes(c->type);
    char *out = view(c, c->recv, 0, c->count * each);
    for (size_t i = 0; i < c->count; i++) {
        uint64_t codes[RANKS] = {0};
        for (int r = 0; r < how.ranks; r++)
            memcpy(&codes[r], inputs + (r * c->count + i) * each, each);
        const uint64_t result = reference_reduce(&how, codes);
        memcpy(out + i * each, &result, each);
    }
}

static void run_kernel(void *argument)
{
    kernel *k = argument;
    k->flows = zeroed(k->count * 2 * RANKS * sizeof(flow));
    k->inputs = zeroed(k->count * sizeof(char *));
    for (size_t i = 0; i < k->count; i++)
        plan(k, i);
    const bool finished = run_flows(k);
    for (size_t i = 0; i < k->count; i++) {
        if (finished && k->inputs[i] != NULL)
            reduce(&k->calls[i], k->inputs[i]);
        free(k->inputs[i]);
    }
    k->calls[0].comm->kernels--;
    free(k->flows);
    free(k->inputs);
    free(k);
}

bool fabric_launch(const fabric_call *calls, size_t count)
{
    fabric_comm *comm = calls->comm;
    kernel *k = zeroed(sizeof(*k) + count * sizeof(*calls));
    k->count = count;
    memcpy(k->calls, calls, count * sizeof(*calls));
    comm->kernels++;
    if (double_enqueue(comm->vendor, calls->stream, run_kernel, k))
        return true;
    comm->kernels--;
    free(k);
    return false;
}
