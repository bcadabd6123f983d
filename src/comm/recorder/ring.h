/* What the flight recorder keeps of one communicator: chiefly a ring of its latest calls.
 *
 * One thread at a time issues calls on a communicator, and only that thread takes slots. It passes
 * over those of unfinished calls, so a slot has one writer, whoever drives its call, and a call
 * that hangs stays in the ring. Dumps read at any time and check afterwards, as with a seqlock.
 * So every field is atomic, and relaxed but for the stamp, which orders them all. */
#ifndef COMM_RECORDER_RING_H
#define COMM_RECORDER_RING_H

#include "base/list.h"
#include "base/util.h"
#include "comm/signature.h"

#include <plait/comm.h>

#include <stdatomic.h>

/* The CPU's own counter, which costs less than the clock. Dumps convert it. */
typedef uint64_t ticks;

#define NOT_TIMED ((ticks)0)

static inline ticks ticks_now(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    ticks now;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now));
    return now;
#else
    return clock_now();
#endif
}

typedef enum call_state {
    STATE_FINISHED, /* first, so that an empty slot is free */
    STATE_FAILED,
    STATE_QUEUED,
    STATE_STARTED,
    STATE_COUNT
} call_state;

typedef struct recorded_call {
    signature signature;
    uint64_t
        number; /* of a collective; of a message, among those from its sender to its receiver */
    int tag;
} recorded_call;

typedef struct ring_slot {
    _Atomic uint64_t stamp; /* serial * STATE_COUNT + state; 0 while empty or being rewritten */
    _Atomic uint64_t signature[2], number, tag;
    _Atomic ticks queued, started, ended;
} ring_slot;

_Static_assert(sizeof(ring_slot) == CACHE_LINE, "a call touches one cache line");

typedef struct call_ring {
    ring_slot *slots;
    size_t capacity;
    _Atomic size_t next; /* to others only a hint of where the newest calls are */
    uint64_t serial;
} call_ring;

typedef struct recorded_member {
    int job_rank, pid;
    _Atomic uint64_t sends, receives; /* counted by the issuing thread */
    _Atomic uint64_t wild_receives;   /* from any rank, counted by the thread that finishes one */
    signature last_call;              /* from its answer to an inquiry, under the control lock */
} recorded_member;

/* It outlasts its communicator for a while, so that a dump can still show a group that failed. */
typedef struct comm_record {
    list_node node;
    call_ring ring;
    uint64_t id;
    int rank, size;
    char name[PLAIT_MAX_NAME + 1];
    instant timeout;
    ticks seated;
    atomic_bool has_failed_call;

    /* Under the control lock. */
    int holders;            /* the list of records, and each dump that is reading it */
    const plait_comm *comm; /* NULL once freed */
    struct standing {
        uint64_t calls_entered, calls_done;
        bool has_left;
        ticks failed; /* or NOT_TIMED */
        failure error;
    } standing;

    recorded_member members[];
} comm_record;

#define RELAXED_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define RELAXED_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static inline void slot_set_signature(ring_slot *slot, const signature *call)
{
    uint64_t words[2];
    memcpy(words, call, sizeof(words));
    RELAXED_STORE(slot->signature[0], words[0]);
    RELAXED_STORE(slot->signature[1], words[1]);
}

/* NULL if the next few are all in use, as when more calls are queued than the ring holds. */
static inline ring_slot *ring_take_slot(call_ring *ring)
{
    enum { MOST_TRIES = 8 };
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        const size_t at = RELAXED_LOAD(ring->next);
        RELAXED_STORE(ring->next, at + 1 < ring->capacity ? at + 1 : 0);
        ring_slot *slot = &ring->slots[at];
        /* Acquire: the last owner's stores come before ours. */
        if (atomic_load_explicit(&slot->stamp, memory_order_acquire) % STATE_COUNT <= STATE_FAILED)
            return slot;
    }
    return NULL;
}

static inline ring_slot *ring_open(call_ring *ring, const recorded_call *call, call_state state)
{
    ring_slot *slot = ring_take_slot(ring);
    if (slot == NULL)
        return NULL;
    RELAXED_STORE(slot->stamp, 0);
    /* Release: a reader that sees any of what follows also sees that the old stamp is gone. */
    atomic_thread_fence(memory_order_release);
    slot_set_signature(slot, &call->signature);
    RELAXED_STORE(slot->number, call->number);
    RELAXED_STORE(slot->tag, call->tag);
    const ticks now = ticks_now();
    RELAXED_STORE(slot->queued, now);
    RELAXED_STORE(slot->started, state == STATE_STARTED ? now : NOT_TIMED);
    /* Release, here and below: a stamp vouches for what was stored before it. */
    atomic_store_explicit(&slot->stamp, ++ring->serial * STATE_COUNT + state, memory_order_release);
    return slot;
}

static inline void slot_set_state(ring_slot *slot, call_state state)
{
    const uint64_t serial = RELAXED_LOAD(slot->stamp) / STATE_COUNT;
    atomic_store_explicit(&slot->stamp, serial * STATE_COUNT + state, memory_order_release);
}

static inline void slot_start(ring_slot *slot)
{
    RELAXED_STORE(slot->started, ticks_now());
    slot_set_state(slot, STATE_STARTED);
}

/* This gives the slot back. */
static inline void slot_close(ring_slot *slot, call_state state, ticks ended)
{
    RELAXED_STORE(slot->ended, ended);
    slot_set_state(slot, state);
}

/* A slot as it was at one moment. */
typedef struct ring_entry {
    uint64_t serial;
    call_state state;
    recorded_call call;
    ticks queued, started, ended;
} ring_entry;

/* False if the slot is empty, or was given to another call meanwhile. */
bool slot_read(const ring_slot *slot, ring_entry *out);

/* Copies the entries into `out`, which holds the ring's capacity, oldest first. Returns how many.
 */
size_t ring_read(const call_ring *ring, ring_entry *out);

/* False if collective call `number` is not in the ring. */
bool ring_find_collective(const call_ring *ring, uint64_t number, signature *out);

#endif
