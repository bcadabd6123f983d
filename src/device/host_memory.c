/* A host device's memory: a mapping of its own for each buffer, on the device's node. */
#include "base/pages.h"
#include "device/host.h"
#include "device/numa.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <unistd.h>

enum { USABLE = PROT_READ | PROT_WRITE };

/* Transparent huge pages are only a hope, until a collapse has succeeded. */
static bool make_huge(char *base, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += HUGE_PAGE)
        base[at] = 0;
    return pages_collapse(base, bytes);
}

plait_status host_alloc(plait_device *device, size_t bytes, plait_pages pages, void **out)
{
    const bool huge =
        pages == PLAIT_PAGES_HUGE_ONLY || (pages == PLAIT_PAGES_HUGE_FIRST && bytes > MIB);
    const int node = host_node(device);
    bytes = round_up(bytes, HUGE_PAGE); /* for all, so that the size alone says what to unmap */
    /* Nothing else may refuse it: pages are not charged until they are touched. */
    if (bytes > numa_node_memory(node).total_bytes)
        return fail(PLAIT_ERR_NOMEM, "that is more than all of %s", device->model);

    char *reserved = huge ? pages_map(bytes, USABLE, MAP_HUGETLB | MAP_HUGE_2MB) : NULL;
    char *base = reserved != NULL ? reserved : pages_map_aligned(bytes, USABLE, 0);
    if (base == NULL)
        return fail(PLAIT_ERR_NOMEM, "the system refused to map them");
    numa_place(base, bytes, node);
    if (reserved == NULL) {
        madvise(base, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
        if (pages == PLAIT_PAGES_HUGE_ONLY && !make_huge(base, bytes)) {
            munmap(base, bytes);
            return fail(PLAIT_ERR_NOMEM,
                        "there are too few huge pages; vm.nr_hugepages reserves them");
        }
    }
    *out = base;
    return PLAIT_OK;
}

plait_status host_free(void *memory, size_t bytes)
{
    return munmap(memory, round_up(bytes, HUGE_PAGE)) == 0 ? PLAIT_OK
                                                           : fail_errno("cannot unmap %p", memory);
}

/* A CPU can copy any memory, so pages beyond `ulimit -l` merely stay unlocked. */
plait_status host_pin(void *memory, size_t bytes, void **device_address)
{
    const size_t before = (uintptr_t)memory % sysconf(_SC_PAGESIZE);
    if (msync((char *)memory - before, before + bytes, MS_ASYNC) != 0 && errno == ENOMEM)
        return fail(PLAIT_ERR_ARG, "the %zu bytes at %p are not all mapped; pass the buffer's size",
                    bytes, memory);
    mlock(memory, bytes);
    *device_address = memory;
    return PLAIT_OK;
}

plait_status host_unpin(void *memory, size_t bytes)
{
    munlock(memory, bytes);
    return PLAIT_OK;
}

plait_status host_pinned_alloc(plait_device *device, size_t bytes, void **out)
{
    const plait_status status = host_alloc(device, bytes, PLAIT_PAGES_HUGE_FIRST, out);
    return status == PLAIT_OK ? host_pin(*out, bytes, out) : status;
}
