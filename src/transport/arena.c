#include "transport/arena.h"

#include "base/pages.h"

#include <plait/memory.h>

#include <fcntl.h>
#include <sys/sysinfo.h>

/* Address space only; each arena is at least twice the last, so a few serve any need. */
#define FIRST_ARENA_BYTES (256 * MIB)

enum { OFFSET_BITS = 56 };

typedef struct extent {
    list_node node;
    size_t offset, bytes;
} extent;

typedef struct arena {
    mapping map;
    int fd;
    list used;        /* by offset */
    bool is_attached; /* another process allocates from it */
} arena;

static struct heap {
    pthread_mutex_t lock;
    arena arenas[MAX_ARENAS];
    _Atomic int count; /* stored after its arena is filled in, so finding a place takes no lock */
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER};

int arena_number(place where)
{
    return (int)(where >> OFFSET_BITS) - 1;
}

size_t arena_offset(place where)
{
    return where & ((UINT64_C(1) << OFFSET_BITS) - 1);
}

int arena_descriptor(int number)
{
    return heap.arenas[number].fd;
}

static bool fits(const mapping *map, size_t offset, size_t bytes)
{
    return offset < map->bytes && bytes <= map->bytes - offset;
}

place arena_locate(const void *memory, size_t bytes)
{
    for (int i = 0, count = heap.count; i < count; i++) {
        const size_t offset = (uintptr_t)memory - (uintptr_t)heap.arenas[i].map.base;
        if (fits(&heap.arenas[i].map, offset, bytes))
            return (place)(i + 1) << OFFSET_BITS | offset;
    }
    return NOWHERE;
}

void arena_lend(peer *p, place where)
{
    const uint32_t index = arena_number(where), bit = UINT32_C(1) << index;
    if ((p->arenas_lent & bit) || (atomic_fetch_or(&p->arenas_lent, bit) & bit))
        return;
    control_lock();
    peer_notify(p, NOTICE_ARENA, &index, sizeof(index), heap.arenas[index].fd);
    control_unlock();
}

static void arena_received(peer *from, const void *body, int fd)
{
    const uint32_t index = *(const uint32_t *)body;
    if (index >= MAX_ARENAS || from->arenas[index].base != NULL)
        return;
    const plait_status status = shm_map(fd, SHM_READ, &from->arenas[index]);
    if (status != PLAIT_OK) {
        peer_drop(from, fail(status, "is cut off: %s", plait_last_error()));
        return;
    }
    from->arenas_borrowed |= UINT32_C(1) << index;
    bell_ring(self.bell);
}

const char *arena_view(const peer *p, place where, size_t bytes)
{
    const unsigned index = arena_number(where);
    if (index >= MAX_ARENAS || !(p->arenas_borrowed >> index & 1) ||
        !fits(&p->arenas[index], arena_offset(where), bytes))
        return NULL;
    return p->arenas[index].base + arena_offset(where);
}

/* ---- Allocation ---- */

/* First fit. */
static bool carve(arena *a, extent *wanted)
{
    const size_t alignment = wanted->bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    wanted->offset = 0;
    list_node *next = a->used.first;
    for (; next != NULL && wanted->offset + wanted->bytes > ((extent *)next)->offset;
         next = next->next)
        wanted->offset = round_up(((extent *)next)->offset + ((extent *)next)->bytes, alignment);
    if (!fits(&a->map, wanted->offset, wanted->bytes))
        return false;
    list_insert(&a->used, &wanted->node, next);
    return true;
}

static plait_status add_arena(size_t bytes)
{
    if (heap.count == MAX_ARENAS)
        return fail_nomem(bytes);
    arena *a = &heap.arenas[heap.count];
    const size_t least = round_up(bytes, HUGE_PAGE);
    const size_t usual = heap.count > 0 ? 2 * a[-1].map.bytes : FIRST_ARENA_BYTES;
    plait_status status =
        shm_create("plait-mem", max_size(least, usual), SHM_WRITE_INHERITED, &a->fd, &a->map);
    if (status == PLAIT_ERR_NOMEM && least < usual) /* address space is limited */
        status = shm_create("plait-mem", least, SHM_WRITE_INHERITED, &a->fd, &a->map);
    heap.count += status == PLAIT_OK;
    return status;
}

/* Returns to the system the pages of an extent that its neighbours do not need. */
static void release(arena *a, extent *e)
{
    const extent *before = (extent *)e->node.prev, *after = (extent *)e->node.next;
    const size_t gap_start = before != NULL ? before->offset + before->bytes : 0;
    const size_t gap_end = after != NULL ? after->offset : a->map.bytes;
    const size_t start = round_up(gap_start, HUGE_PAGE), end = gap_end / HUGE_PAGE * HUGE_PAGE;
    if (start < end)
        fallocate(a->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                  (off_t)(end - start));
    list_remove(&e->node);
    free(e);
}

/* A memfd gets huge pages only by asking, and only where a small page already is. */
static void use_huge_pages(const arena *a, const extent *e)
{
    const size_t start = e->offset / HUGE_PAGE * HUGE_PAGE;
    const size_t end = round_up(e->offset + e->bytes, HUGE_PAGE);
    for (size_t at = start; at < end; at += HUGE_PAGE)
        fallocate(a->fd, 0, (off_t)at, 1);
    pages_collapse(a->map.base + start, end - start);
}

static plait_status alloc_locked(extent *e, void **out)
{
    for (int i = 0;; i++) {
        const plait_status status = i < heap.count ? PLAIT_OK : add_arena(e->bytes);
        if (status != PLAIT_OK)
            return status;
        if (!heap.arenas[i].is_attached && carve(&heap.arenas[i], e)) {
            if (e->bytes >= 64 * KIB)
                use_huge_pages(&heap.arenas[i], e);
            *out = heap.arenas[i].map.base + e->offset;
            return PLAIT_OK;
        }
    }
}

static plait_status alloc(size_t bytes, void **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    if (bytes == 0)
        return PLAIT_OK;
    /* Nothing else would refuse it: a memfd is not charged until it is touched. */
    struct sysinfo machine;
    if (sysinfo(&machine) != 0 || bytes / machine.mem_unit > machine.totalram + machine.totalswap)
        return fail_nomem(bytes);
    extent *e = allocate(sizeof(*e));
    if (e == NULL)
        return PLAIT_ERR_NOMEM;
    e->bytes = bytes;

    pthread_mutex_lock(&heap.lock);
    const plait_status status = alloc_locked(e, out);
    pthread_mutex_unlock(&heap.lock);
    if (status != PLAIT_OK)
        free(e);
    return status;
}

plait_status plait_mem_alloc(size_t bytes, void **out)
{
    return api_result(__func__, alloc(bytes, out));
}

static bool free_locked(place where)
{
    arena *a = &heap.arenas[arena_number(where)];
    list_each (extent, e, &a->used) {
        if (e->offset == arena_offset(where)) {
            release(a, e);
            return true;
        }
    }
    return false;
}

plait_status plait_mem_free(void *memory)
{
    if (memory == NULL)
        return PLAIT_OK;
    const place where = arena_locate(memory, 1);
    pthread_mutex_lock(&heap.lock);
    const bool freed = where != NOWHERE && free_locked(where);
    pthread_mutex_unlock(&heap.lock);
    return api_result(__func__, freed ? PLAIT_OK
                                      : fail(PLAIT_ERR_ARG,
                                             "%p is not a live buffer of this process; free only "
                                             "what plait_mem_alloc gave it, once",
                                             memory));
}

/* ---- Sharing with a helper process ---- */

bool plait_mem_find(const void *memory, size_t bytes, int *fd, size_t *offset)
{
    const place where = arena_locate(memory, bytes);
    if (where == NOWHERE || fd == NULL || offset == NULL)
        return false;
    *fd = heap.arenas[arena_number(where)].fd;
    *offset = arena_offset(where);
    return true;
}

static plait_status attach_locked(int fd, void **out)
{
    /* A file that could shrink would fault under its readers. */
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return fail(PLAIT_ERR_ARG,
                    "descriptor %d is not one that plait_mem_find gave; pass one that is", fd);
    if (heap.count == MAX_ARENAS)
        return fail(PLAIT_ERR_USAGE,
                    "this process has %d files of shared memory, which is the most", MAX_ARENAS);
    arena *a = &heap.arenas[heap.count];
    if ((a->fd = fd_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0))) < 0)
        return fail_errno("cannot keep shared memory open");
    const plait_status status = shm_map(a->fd, SHM_WRITE, &a->map);
    if (status != PLAIT_OK) {
        fd_close(a->fd);
        return status;
    }
    a->is_attached = true;
    heap.count++;
    *out = a->map.base;
    return PLAIT_OK;
}

plait_status plait_mem_attach(int fd, void **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    *out = NULL;
    pthread_mutex_lock(&heap.lock);
    const plait_status status = attach_locked(fd, out);
    pthread_mutex_unlock(&heap.lock);
    return api_result(__func__, status);
}

/* The parent's buffers stay mapped, but are not the child's to free or lend. */
static void forget_in_child(void)
{
    heap = (struct heap){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_ARENA, sizeof(uint32_t), arena_received);
    pthread_atfork(NULL, NULL, forget_in_child);
}
