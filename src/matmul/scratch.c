#include "matmul/scratch.h"

#include "base/pages.h"
#include "base/util.h"

#include <pthread.h>
#include <stdalign.h>
#include <sys/mman.h>

/* A call that needs more takes so long that it does not notice the page faults. */
#define LARGEST_KEPT (64 * MIB)

typedef struct block {
    struct block *next;
    size_t bytes;
    alignas(CACHE_LINE) char memory[];
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block *kept; /* from small to large */

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

void *allocate_huge(size_t bytes)
{
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    const size_t whole = round_up(max_size(bytes, 1), alignment);
    void *memory = aligned_alloc(alignment, whole);
    if (memory == NULL)
        error_set_nomem(bytes);
    else if (alignment == HUGE_PAGE)
        madvise(memory, whole, MADV_HUGEPAGE); /* only a hint */
    return memory;
}

/* If no block is large enough, the largest is replaced: so no more are kept than were once in use
 * together. */
void *scratch_take(size_t bytes)
{
    block *b = NULL;
    pthread_mutex_lock(&lock);
    if (kept != NULL && bytes <= LARGEST_KEPT) {
        block **link = &kept;
        while ((*link)->bytes < bytes && (*link)->next != NULL)
            link = &(*link)->next;
        b = *link;
        *link = b->next;
    }
    pthread_mutex_unlock(&lock);
    if (b != NULL && b->bytes >= bytes)
        return b->memory;
    free(b);
    if ((b = allocate_huge(sizeof(block) + bytes)) == NULL)
        return NULL;
    b->bytes = bytes;
    return b->memory;
}

void scratch_give(void *memory)
{
    if (memory == NULL)
        return;
    block *b = CONTAINER_OF(memory, block, memory);
    if (b->bytes > LARGEST_KEPT) {
        free(b);
        return;
    }
    pthread_mutex_lock(&lock);
    block **link = &kept;
    while (*link != NULL && (*link)->bytes < b->bytes)
        link = &(*link)->next;
    b->next = *link;
    *link = b;
    pthread_mutex_unlock(&lock);
}
