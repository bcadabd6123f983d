/* Shared memory with no name: a memfd, sealed at its size so that no mapping of it can fault. */
#ifndef BASE_SHM_H
#define BASE_SHM_H

#include <plait/status.h>

typedef struct mapping {
    char *base;
    size_t bytes;
} mapping;

typedef enum shm_access {
    SHM_READ,
    SHM_WRITE,
    SHM_WRITE_INHERITED, /* forked children keep this kind, and lose the others */
} shm_access;

/* Makes and maps zeroed memory, whose pages cost nothing until touched. `*fd` is for fd_close. */
plait_status shm_create(const char *name, size_t bytes, shm_access access, int *fd, mapping *out);

plait_status shm_map(int fd, shm_access access, mapping *out);

/* Takes a zeroed mapping too. */
void shm_unmap(mapping *map);

#endif
