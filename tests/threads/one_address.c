/* ThreadSanitizer tells memory apart by its address. Ranks of one process each map their board, and
 * the buffers that they lend each other, so it would see neither the order that their counters give
 * nor a race on their data. Here a process maps each file once, and it checks both. */
#include "base/list.h"
#include "base/shm.h"
#include "base/util.h"

#include <pthread.h>
#include <sys/stat.h>

typedef struct mapped_file {
    list_node node;
    ino_t inode;
    mapping map;
    int users;
} mapped_file;

static struct writable {
    pthread_mutex_t lock;
    list files;
} writable = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    writable = (struct writable){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

static void remember_locked(int fd, mapping map)
{
    mapped_file *file = malloc(sizeof(*file));
    if (file == NULL)
        abort();
    *file = (mapped_file){.inode = inode_of(fd), .map = map, .users = 1};
    list_append(&writable.files, &file->node);
}

static bool share_locked(int fd, mapping *out)
{
    const ino_t inode = inode_of(fd);
    list_each (mapped_file, file, &writable.files) {
        if (file->inode == inode) {
            file->users++;
            *out = file->map;
            return true;
        }
    }
    return false;
}

/* False if others still use it. */
static bool let_go_locked(const mapping *map)
{
    list_each (mapped_file, file, &writable.files) {
        if (file->map.base != map->base)
            continue;
        if (--file->users > 0)
            return false;
        list_remove(&file->node);
        free(file);
        break;
    }
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names. */
__typeof__(shm_create) __real_shm_create, __wrap_shm_create;
__typeof__(shm_map) __real_shm_map, __wrap_shm_map;
__typeof__(shm_unmap) __real_shm_unmap, __wrap_shm_unmap;

plait_status __wrap_shm_create(const char *name, size_t bytes, shm_access access, int *fd,
                               mapping *out)
{
    pthread_mutex_lock(&writable.lock);
    const plait_status status = __real_shm_create(name, bytes, access, fd, out);
    if (status == PLAIT_OK)
        remember_locked(*fd, *out);
    pthread_mutex_unlock(&writable.lock);
    return status;
}

plait_status __wrap_shm_map(int fd, shm_access access, mapping *out)
{
    pthread_mutex_lock(&writable.lock);
    const bool is_shared = share_locked(fd, out);
    const plait_status status = is_shared ? PLAIT_OK : __real_shm_map(fd, access, out);
    if (!is_shared && status == PLAIT_OK && access != SHM_READ)
        remember_locked(fd, *out);
    pthread_mutex_unlock(&writable.lock);
    return status;
}

void __wrap_shm_unmap(mapping *map)
{
    if (map->base == NULL)
        return;
    pthread_mutex_lock(&writable.lock);
    if (let_go_locked(map))
        __real_shm_unmap(map);
    *map = (mapping){0};
    pthread_mutex_unlock(&writable.lock);
}
/* NOLINTEND(bugprone-reserved-identifier) */
