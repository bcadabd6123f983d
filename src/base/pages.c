#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

char *pages_map(size_t bytes, int protection, int flags)
{
    char *base = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return base != MAP_FAILED ? base : NULL;
}

char *pages_map_aligned(size_t bytes, int protection, int flags)
{
    char *room = pages_map(bytes + HUGE_PAGE, protection, flags);
    if (room == NULL)
        return NULL;
    const size_t before = -(uintptr_t)room % HUGE_PAGE;
    munmap(room, before);
    munmap(room + before + bytes, HUGE_PAGE - before);
    return room + before;
}

bool pages_collapse(void *base, size_t bytes)
{
    return madvise(base, bytes, MADV_COLLAPSE) == 0;
}
