/* An engine for each rank, with id = rank, and caches whose every byte a test can predict. */
#ifndef TESTS_KV_RIG_H
#define TESTS_KV_RIG_H

#include "support/job.h"

/* A job's variant says where its caches live. */
typedef enum memory_kind {
    ALLOCATED,
    REGISTERED,
    ON_CUDA,
    REGISTERED_ON_CUDA,
    ON_ASCEND,
    CUDA_TO_HOST, /* rank 0's are on the device, and the others' are allocated on the host */
    HOST_TO_CUDA,
} memory_kind;

/* What a cache should hold: tensor t of device d is at (d * tensors + t) * tensor_bytes. */
typedef struct image {
    uint64_t cache;
    size_t tensors, devices, tensor_bytes, stride;
    unsigned char *bytes;
} image;

typedef struct rig {
    player *me;
    plait_kv *engine;
    bool registers;
    plait_device *devices[2];
    size_t device_count;
    char address[PLAIT_KV_ADDRESS_BYTES]; /* of rank 0 */
    struct possession *possessions;
} rig;

/* Sets the size and id of the options, and keeps events. Rank 0 listens. */
rig rig_open_alone(player *me, plait_kv_options options);

/* All ranks call it, and the others link to rank 0. */
rig rig_open(player *me, plait_kv_options options);

/* Waits for the other ranks first. */
void rig_close(rig *r);

#define SHAPE(...) .dims = COUNT_OF(((size_t[]){__VA_ARGS__})), .shape = {__VA_ARGS__}
#define SLOTS(count, ...)                                                                          \
    ((plait_kv_cache_desc){sizeof(plait_kv_cache_desc), count, PLAIT_U16, SHAPE(__VA_ARGS__)})
#define PAGED(count, ...)                                                                          \
    ((plait_kv_cache_desc){sizeof(plait_kv_cache_desc), count, PLAIT_U16, SHAPE(__VA_ARGS__),      \
                           .paged = true})

#define REQUEST(number) ((plait_kv_key){.kind = PLAIT_KV_KEY_REQUEST, .id = (number)})
#define PREFIX(number) ((plait_kv_key){.kind = PLAIT_KV_KEY_PREFIX, .id = (number)})
#define BY_ID(number) ((plait_kv_key){.kind = PLAIT_KV_KEY_BY_ID, .id = (number)})
#define BLOCKS_KEY ((plait_kv_key){.kind = PLAIT_KV_KEY_BLOCKS})

#define LIST(...) ((const uint64_t[]){__VA_ARGS__})
#define BLOCKS(...) .blocks = LIST(__VA_ARGS__), .block_count = COUNT_OF(LIST(__VA_ARGS__))
#define MOVE(...) (&(plait_kv_move){.size = sizeof(plait_kv_move), __VA_ARGS__})
#define KEY_OPTIONS(...)                                                                           \
    (&(plait_kv_key_options){.size = sizeof(plait_kv_key_options), __VA_ARGS__})

/* The bytes that `seed` gives a cache, in any rank. The rig frees all images. */
image *imagine(rig *r, plait_kv_cache_desc desc, uint64_t seed);

/* A cache that holds those bytes. */
image *new_cache(rig *r, plait_kv_cache_desc desc, uint64_t seed);

void bind_key(const rig *r, const image *cache, size_t slot, plait_kv_key key);

/* Deallocates or unregisters it. */
void drop_cache(const rig *r, const image *cache);

void store(const rig *r, const image *cache);
void check_cache(const rig *r, const image *cache);

/* The reference for a copy: `bytes` of each of `tensors`, between places given in bytes. */
typedef struct spot {
    image *image;
    size_t first_tensor, offset;
} spot;

void expect_bytes(spot to, spot from, size_t tensors, size_t bytes);

/* Whole slots or blocks of all tensors. */
void expect_units(image *to, const uint64_t *to_units, image *from, const uint64_t *from_units,
                  size_t count);

/* A seeded shuffle of the numbers below `limit`, for free(). */
uint64_t *shuffled(uint64_t seed, size_t limit);

plait_kv_info info_of(const rig *r);
plait_kv_link_info link_info_of(const rig *r, uint64_t peer);

/* Skips events of other kinds. */
plait_kv_event await_event(const rig *r, plait_kv_event_kind kind);

/* Waits for the transfer and frees it. */
plait_status finish(plait_kv_transfer *transfer);

#define KV_JOB(function, count, where, ...)                                                        \
    JOB(function, count, where, .unjoined = true, __VA_ARGS__)

/* Mapped, ring and TCP. */
#define ON_HOST_PATHS(function, count)                                                             \
    KV_JOB(function, count, SHM, .variant = ALLOCATED),                                            \
        KV_JOB(function, count, SHM, .variant = REGISTERED),                                       \
        KV_JOB(function, count, TCP4, .variant = ALLOCATED)

#define ON_ALL_PATHS(function, count)                                                              \
    ON_HOST_PATHS(function, count), KV_JOB(function, count, SHM, .variant = ON_CUDA),              \
        KV_JOB(function, count, TCP4, .variant = REGISTERED_ON_CUDA),                              \
        KV_JOB(function, count, SHM, .variant = ON_ASCEND)

#endif
