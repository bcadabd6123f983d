/* What the doubles of CUDA and ACL are built from. */
#ifndef TESTS_DOUBLES_PARTS_H
#define TESTS_DOUBLES_PARTS_H

#include "base/list.h"
#include "base/util.h"
#include "doubles/machine.h"

#include <pthread.h>
#include <stdatomic.h>

#define DECLARE(result, name, parameters) result name parameters;

#define REQUIRE(condition, code)                                                                   \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return code;                                                                           \
    } while (0)

/* ---- machine.c ---- */

typedef struct chip {
    double_vendor vendor;
    int index;
    _Atomic int references;
    atomic_bool has_fault;
    _Atomic size_t used_bytes;
    uint64_t queued, finished; /* over all streams */
    int running;
    struct queue *default_queue;
} chip;

chip *chip_at(double_vendor vendor, int index); /* NULL if there is none */
chip *chip_current(double_vendor vendor);       /* NULL too if its last reference has gone */
void chip_bind(double_vendor vendor, chip *c);
void chip_retain(chip *c);
bool chip_release(chip *c); /* the last frees its memory */

/* Zeroed memory that counts as a live object. */
void *object_new(size_t bytes);
void object_free(void *body);
void objects_add(long count);

/* One lock guards the state of all queues, and every change to it is announced. */
void machine_lock(void);
void machine_unlock(void);
void machine_announce(void);
void machine_sleep_on(pthread_cond_t *other);
bool machine_wait(instant until); /* false at `until` */

/* ---- memory.c ---- */

typedef enum block_kind { BLOCK_DEVICE, BLOCK_IMPORTED, BLOCK_PINNED, BLOCK_REGISTERED } block_kind;

typedef struct block {
    list_node node;
    block_kind kind;
    chip *chip;
    char *device_address; /* the CPU faults on it, unless the block is BLOCK_PINNED */
    char *host_address;
    size_t bytes;
    int fd, imports;
    uint64_t inode;
} block;

/* Each is NULL on failure. */
block *block_allocate(chip *c, size_t bytes);
block *block_allocate_pinned(chip *c, size_t bytes);
block *block_register(chip *c, void *memory, size_t bytes);
block *block_import(const void *key);

/* False unless a block of that kind starts there. */
bool block_release(block_kind kind, const void *start);
void blocks_release_all(const chip *c);

/* The block around an address, as the device or as the host knows it. */
block *block_on_device(const void *address);
block *block_on_host(const void *address);

/* Fills 64 bytes. */
void block_export(const block *b, void *key);
bool block_key_is_own(const void *key);

typedef enum place { PLACE_NONE, PLACE_PAGEABLE, PLACE_PINNED, PLACE_DEVICE } place;

/* PLACE_NONE if the bytes run off the end of their block. */
place place_of(const void *memory, size_t bytes);

/* ---- queue.c ---- */

/* A stream. None is ever freed, so that a dead one is recognized. */
typedef struct queue {
    list_node node;
    chip *chip;
    list work;
    pthread_cond_t has_work;
    uint64_t queued, finished;
    bool has_thread, is_destroyed, is_halted;
    bool is_capturing;   /* CUDA */
    uint64_t subscriber; /* ACL */
} queue;

/* A point in a stream. All zeroes has been passed. */
typedef struct mark {
    queue *queue;
    uint64_t count;
} mark;

typedef enum outcome { PASSED, PENDING, FAULTED } outcome;

queue *queue_create(chip *c);
queue *queue_find(double_vendor vendor, void *handle); /* NULL is the default stream */
void queue_destroy(queue *q, bool drop_work);

/* `run` gets a copy of the `bytes` at `argument`. */
void queue_add(queue *q, void (*run)(queue *, void *), const void *argument, size_t bytes);
void queue_add_copy(queue *q, void *to, const void *from, size_t bytes);
void queue_add_fill(queue *q, void *memory, int value, size_t bytes);
void queue_add_wait(queue *q, mark point);

/* Whether work that is waiting should give up. Call it with the lock held. */
bool queue_has_stopped(const queue *q);

mark queue_mark(queue *q);
void mark_write(mark *shared, queue *q);
mark mark_read(const mark *shared);
outcome mark_wait(mark point, instant until); /* 0 only looks */
void chip_drain(chip *c);

/* Copies between any two places, at once. */
void copy_now(void *to, const void *from, size_t bytes);

#endif
