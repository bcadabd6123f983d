/* The kinds of call, and how one is told from another. */
#ifndef COMM_SIGNATURE_H
#define COMM_SIGNATURE_H

#include "base/dtype.h"

#include <string.h>

typedef enum call_kind {
    CALL_BARRIER,
    CALL_ALL_REDUCE,
    CALL_REDUCE,
    CALL_BROADCAST,
    CALL_ALL_GATHER,
    CALL_REDUCE_SCATTER,
    CALL_ALL_TO_ALL,
    CALL_ALL_GATHER_V,
    CALL_REDUCE_SCATTER_V,
    CALL_ALL_TO_ALL_V,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_SPLIT, /* from here on they only name signatures */
    CALL_INIT,
    CALL_SEND,
    CALL_RECV,
    CALL_ALL_GATHER_MATMUL,
    CALL_MATMUL_REDUCE_SCATTER,
    CALL_MATMUL_ALL_REDUCE,
    CALL_KINDS,
} call_kind;

typedef struct call_traits {
    const char *name;
    bool reduces, rooted;
    bool personal; /* each rank is offered a block of its own */
    bool varying;  /* blocks have their own counts */
    bool multiplies;
} call_traits;

/* In the header, so that each public entry folds away the cases of the others. */
static const call_traits calls[CALL_KINDS] = {
    [CALL_BARRIER] = {.name = "barrier"},
    [CALL_ALL_REDUCE] = {"all_reduce", .reduces = true},
    [CALL_REDUCE] = {"reduce", .reduces = true, .rooted = true},
    [CALL_BROADCAST] = {"broadcast", .rooted = true},
    [CALL_ALL_GATHER] = {.name = "all_gather"},
    [CALL_REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .personal = true},
    [CALL_ALL_TO_ALL] = {"all_to_all", .personal = true},
    [CALL_ALL_GATHER_V] = {"all_gather_v", .varying = true},
    [CALL_REDUCE_SCATTER_V] = {"reduce_scatter_v", .reduces = true, .personal = true,
                               .varying = true},
    [CALL_ALL_TO_ALL_V] = {"all_to_all_v", .personal = true, .varying = true},
    [CALL_GATHER] = {"gather", .rooted = true},
    [CALL_SCATTER] = {"scatter", .rooted = true, .personal = true},
    [CALL_SPLIT] = {.name = "comm_split"},
    [CALL_INIT] = {.name = "comm_init"},
    [CALL_SEND] = {.name = "send"},
    [CALL_RECV] = {.name = "recv"},
    [CALL_ALL_GATHER_MATMUL] = {"all_gather_matmul", .multiplies = true},
    [CALL_MATMUL_REDUCE_SCATTER] = {"matmul_reduce_scatter", .multiplies = true},
    [CALL_MATMUL_ALL_REDUCE] = {"matmul_all_reduce", .multiplies = true},
};

/* How the data moves: in one exchange, in several, or by a vendor's library. */
enum { ROUTE_WHOLE, ROUTE_PIECES, ROUTE_VENDOR };

enum { OP_PREMUL_SUM = BUILTIN_OP_COUNT };

/* What all ranks must agree on, beside the exchange's number. It has no padding. */
typedef struct signature {
    uint64_t count; /* for varying blocks their total, or 0 where ranks cannot know it */
    int32_t root;   /* CALL_INIT: the algorithm; a message: the peer; a product: the columns */
    uint8_t kind, type;
    uint8_t op; /* CALL_INIT: the order */
    uint8_t route;
} signature;

static inline bool signatures_match(const signature *a, const signature *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

typedef struct call_text {
    char text[128];
} call_text;

static inline bool signature_is_message(const signature *call)
{
    return call->kind == CALL_SEND || call->kind == CALL_RECV;
}

/* "all_reduce(count 8, f32, sum)". The signature may come from another process. */
call_text signature_describe(const signature *call);

#endif
