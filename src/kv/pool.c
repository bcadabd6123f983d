#include "kv/pool.h"

#include <plait/device_memory.h>
#include <plait/memory.h>

struct pool_run {
    list_node node;
    list_node vacancy; /* on no list while the run is in use */
    size_t first, pages;
};

static int class_of(size_t pages)
{
    return 63 - __builtin_clzll(pages);
}

static void vacate(pool *p, pool_run *run)
{
    list *same_size = &p->vacant[class_of(run->pages)];
    list_insert(same_size, &run->vacancy, same_size->first);
    p->occupied |= UINT64_C(1) << class_of(run->pages);
}

static void occupy(pool *p, pool_run *run)
{
    list_remove(&run->vacancy);
    if (list_empty(&p->vacant[class_of(run->pages)]))
        p->occupied &= ~(UINT64_C(1) << class_of(run->pages));
}

plait_status pool_open(pool *p, plait_device *device, plait_device *neighbour, size_t bytes,
                       size_t page_bytes)
{
    pool_run *all = allocate(sizeof(*all));
    void *memory = NULL;
    const plait_status status =
        all == NULL      ? PLAIT_ERR_NOMEM
        : device != NULL ? plait_device_alloc(device, bytes, PLAIT_PAGES_HUGE_FIRST, &memory)
                         : plait_mem_alloc(bytes, &memory);
    if (status != PLAIT_OK) {
        free(all);
        return status;
    }
    *p = (pool){.memory = {memory, bytes, device}, .page_bytes = page_bytes};
    /* If pinning fails, swaps are only slower. */
    p->is_pinned = device == NULL && neighbour != NULL &&
                   plait_pin(neighbour, memory, bytes, NULL) == PLAIT_OK;
    all->pages = bytes / page_bytes;
    list_append(&p->runs, &all->node);
    vacate(p, all);
    return PLAIT_OK;
}

void pool_close(pool *p)
{
    if (p->is_pinned)
        plait_unpin(p->memory.memory);
    if (p->memory.device != NULL)
        plait_device_free(p->memory.memory);
    else
        plait_mem_free(p->memory.memory);
    list_each (pool_run, run, &p->runs)
        free(run);
    *p = (pool){0};
}

/* Any run of a higher class fits. Its own class is searched only when there is no other hope. */
static pool_run *find_room(const pool *p, size_t pages)
{
    const int own = class_of(pages);
    const uint64_t higher = p->occupied >> own >> 1;
    for (list_node *n = p->vacant[own].first; n != NULL; n = higher == 0 ? n->next : NULL)
        if (CONTAINER_OF(n, pool_run, vacancy)->pages >= pages)
            return CONTAINER_OF(n, pool_run, vacancy);
    if (higher == 0)
        return NULL;
    return CONTAINER_OF(p->vacant[own + 1 + __builtin_ctzll(higher)].first, pool_run, vacancy);
}

plait_status pool_take(pool *p, size_t bytes, pool_run **run, span *out)
{
    const size_t pages = divide_up(bytes, p->page_bytes);
    pool_run *found = find_room(p, pages), *rest = NULL;
    if (found == NULL) {
        error_set_nomem(bytes); /* tells the observer */
        return fail(PLAIT_ERR_NOMEM,
                    "the pool of %zu bytes has no room for a tensor of %zu; deallocate caches, "
                    "remove their keys, or enlarge the pool",
                    p->memory.bytes, bytes);
    }
    if (found->pages > pages && (rest = allocate(sizeof(*rest))) == NULL)
        return PLAIT_ERR_NOMEM;
    occupy(p, found);
    if (rest != NULL) {
        *rest = (pool_run){.first = found->first + pages, .pages = found->pages - pages};
        found->pages = pages;
        list_insert(&p->runs, &rest->node, found->node.next);
        vacate(p, rest);
    }
    *run = found;
    *out = (span){p->memory.memory + found->first * p->page_bytes, bytes, p->memory.device};
    return PLAIT_OK;
}

static void absorb(pool *p, pool_run *run, pool_run *neighbour)
{
    if (neighbour == NULL || neighbour->vacancy.owner == NULL)
        return;
    occupy(p, neighbour);
    list_remove(&neighbour->node);
    run->first = min_size(run->first, neighbour->first);
    run->pages += neighbour->pages;
    free(neighbour);
}

void pool_give(pool *p, pool_run *run)
{
    if (run == NULL)
        return;
    absorb(p, run, (pool_run *)run->node.prev);
    absorb(p, run, (pool_run *)run->node.next);
    vacate(p, run);
}
