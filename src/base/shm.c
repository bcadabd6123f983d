#include "base/shm.h"

#include "base/pages.h"
#include "base/process.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char *map_aligned(int fd, size_t bytes, int protection)
{
    if (bytes < HUGE_PAGE)
        return mmap(NULL, bytes, protection, MAP_SHARED, fd, 0);
    char *room = pages_map_aligned(bytes, PROT_NONE, MAP_NORESERVE);
    if (room == NULL)
        return MAP_FAILED;
    char *base = mmap(room, bytes, protection, MAP_SHARED | MAP_FIXED, fd, 0);
    if (base == MAP_FAILED)
        munmap(room, bytes);
    return base;
}

plait_status shm_map(int fd, shm_access access, mapping *out)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return fail_errno("cannot use shared memory from another rank");
    const size_t bytes = file.st_size;
    char *base = map_aligned(fd, bytes, access == SHM_READ ? PROT_READ : PROT_READ | PROT_WRITE);
    if (base == MAP_FAILED)
        return errno == ENOMEM ? fail_nomem(bytes) : fail_errno("cannot map shared memory");
    if (access != SHM_WRITE_INHERITED)
        madvise(base, bytes, MADV_DONTFORK);
    *out = (mapping){base, bytes};
    return PLAIT_OK;
}

plait_status shm_create(const char *name, size_t bytes, shm_access access, int *fd, mapping *out)
{
    *fd = fd_adopt(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    plait_status status;
    if (*fd < 0 || ftruncate(*fd, (off_t)round_up(bytes, sysconf(_SC_PAGESIZE))) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        status = fail_errno("cannot create %zu bytes of shared memory", bytes);
    else
        status = shm_map(*fd, access, out);
    if (status != PLAIT_OK) {
        fd_close(*fd);
        *fd = -1;
    }
    return status;
}

void shm_unmap(mapping *map)
{
    if (map->base != NULL)
        munmap(map->base, map->bytes);
    *map = (mapping){0};
}
