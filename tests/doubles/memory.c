/* Device memory is a memfd that only the doubles map. Its device address is a hole in the address
 * space, so that a touch by the CPU faults. */
#include "doubles/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct key_fields {
    pid_t pid;
    int fd, vendor, device;
    uint64_t inode, bytes;
} key_fields;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static list blocks;

static char *map(size_t bytes, int protection, int fd)
{
    const int flags = fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *base = mmap(NULL, bytes, protection, flags, fd, 0);
    if (base == MAP_FAILED)
        double_abort("cannot map %zu bytes", bytes);
    return base;
}

static block *add(block fresh)
{
    block *b = object_new(sizeof(*b));
    *b = fresh;
    b->device_address = b->kind == BLOCK_PINNED ? b->host_address : map(b->bytes, PROT_NONE, -1);
    pthread_mutex_lock(&lock);
    list_append(&blocks, &b->node);
    pthread_mutex_unlock(&lock);
    return b;
}

static uint64_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

block *block_allocate(chip *c, size_t bytes)
{
    if (bytes > DOUBLE_DEVICE_BYTES - c->used_bytes)
        return NULL;
    const int fd = memfd_create("double-device", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)bytes) != 0)
        double_abort("cannot create %zu bytes of device memory", bytes);
    c->used_bytes += bytes;
    char *view = map(bytes, PROT_READ | PROT_WRITE, fd);
    memset(view, 0xa5, min_size(bytes, MIB)); /* new memory is not cleared */
    return add((block){.kind = BLOCK_DEVICE,
                       .chip = c,
                       .host_address = view,
                       .bytes = bytes,
                       .fd = fd,
                       .inode = inode_of(fd)});
}

block *block_allocate_pinned(chip *c, size_t bytes)
{
    if (bytes > DOUBLE_DEVICE_BYTES)
        return NULL;
    char *memory = map(bytes, PROT_READ | PROT_WRITE, -1);
    memset(memory, 0xa5, min_size(bytes, MIB));
    return add((block){.kind = BLOCK_PINNED, .chip = c, .host_address = memory, .bytes = bytes});
}

block *block_register(chip *c, void *memory, size_t bytes)
{
    if (block_on_host(memory) != NULL || block_on_host((char *)memory + bytes - 1) != NULL)
        return NULL;
    return add(
        (block){.kind = BLOCK_REGISTERED, .chip = c, .host_address = memory, .bytes = bytes});
}

void block_export(const block *b, void *key)
{
    const key_fields k = {getpid(), b->fd, b->chip->vendor, b->chip->index, b->inode, b->bytes};
    memset(key, 0, 64);
    memcpy(key, &k, sizeof(k));
}

bool block_key_is_own(const void *key)
{
    key_fields k;
    memcpy(&k, key, sizeof(k));
    return k.pid == getpid();
}

static block *import_again(uint64_t inode)
{
    block *found = NULL;
    pthread_mutex_lock(&lock);
    list_each (block, b, &blocks)
        if (b->kind == BLOCK_IMPORTED && b->inode == inode)
            found = b, b->imports++;
    pthread_mutex_unlock(&lock);
    return found;
}

block *block_import(const void *key)
{
    key_fields k;
    memcpy(&k, key, sizeof(k));
    block *b = import_again(k.inode);
    if (b != NULL)
        return b;
    char path[64];
    struct stat file;
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", k.pid, k.fd);
    const int fd =
        stat(path, &file) == 0 && file.st_ino == k.inode ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    char *view = map(k.bytes, PROT_READ | PROT_WRITE, fd);
    close(fd);
    return add((block){.kind = BLOCK_IMPORTED,
                       .chip = chip_at(k.vendor, k.device),
                       .host_address = view,
                       .bytes = k.bytes,
                       .imports = 1,
                       .inode = k.inode});
}

static void release_locked(block *b)
{
    list_remove(&b->node);
    if (b->kind != BLOCK_PINNED)
        munmap(b->device_address, b->bytes);
    if (b->kind != BLOCK_REGISTERED)
        munmap(b->host_address, b->bytes);
    if (b->kind == BLOCK_DEVICE) {
        close(b->fd);
        b->chip->used_bytes -= b->bytes;
    }
    object_free(b);
}

bool block_release(block_kind kind, const void *start)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    list_each (block, b, &blocks) {
        const char *own = kind == BLOCK_REGISTERED ? b->host_address : b->device_address;
        if (b->kind == kind && own == start) {
            found = true;
            if (--b->imports <= 0)
                release_locked(b);
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void blocks_release_all(const chip *c)
{
    pthread_mutex_lock(&lock);
    list_each (block, b, &blocks)
        if (b->chip == c && b->kind != BLOCK_IMPORTED)
            release_locked(b);
    pthread_mutex_unlock(&lock);
}

static bool is_on_device(const block *b)
{
    return b->kind == BLOCK_DEVICE || b->kind == BLOCK_IMPORTED;
}

static block *find(const void *address, bool as_device)
{
    block *found = NULL;
    pthread_mutex_lock(&lock);
    list_each (block, b, &blocks) {
        const char *start = as_device ? b->device_address : b->host_address;
        if ((as_device || !is_on_device(b)) && (uintptr_t)address - (uintptr_t)start < b->bytes) {
            found = b;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

block *block_on_device(const void *address)
{
    return find(address, true);
}

block *block_on_host(const void *address)
{
    return find(address, false);
}

static bool holds(const block *b, const char *start, const void *memory, size_t bytes)
{
    return bytes <= b->bytes - ((const char *)memory - start);
}

place place_of(const void *memory, size_t bytes)
{
    const block *b = block_on_host(memory);
    if (b != NULL)
        return holds(b, b->host_address, memory, bytes) ? PLACE_PINNED : PLACE_NONE;
    b = block_on_device(memory);
    if (b != NULL)
        return holds(b, b->device_address, memory, bytes) ? PLACE_DEVICE : PLACE_NONE;
    return memory != NULL ? PLACE_PAGEABLE : PLACE_NONE;
}

int double_device_of(const void *memory)
{
    const block *b = block_on_device(memory);
    return b != NULL && is_on_device(b) ? b->chip->index : -1;
}

void *double_view(const void *memory, size_t bytes)
{
    const block *b = block_on_device(memory);
    if (b != NULL && holds(b, b->device_address, memory, bytes))
        return b->host_address + ((const char *)memory - b->device_address);
    if (bytes > 0)
        double_abort("a device touched %zu bytes at %p, which no live allocation holds", bytes,
                     memory);
    return (void *)memory;
}
