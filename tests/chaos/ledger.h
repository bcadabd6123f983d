/* Memory that the workers of one world share with the process that torments them. A worker has a
 * slot, which is its rank whenever the group is whole. */
#ifndef TESTS_CHAOS_LEDGER_H
#define TESTS_CHAOS_LEDGER_H

#include "support/check.h"

#include <stdatomic.h>
#include <sys/types.h>

enum { MOST_SLOTS = 6, MOST_TRAPS = 3, SILENCE_MS = 80, DEADLINE_MS = 500 };

typedef enum phase { INIT, WORK, SHRINK, ADMIT, JOIN, PHASE_COUNT } phase;

typedef enum chore {
    COLLECTIVE,
    GROUP,
    STREAM,
    MESSAGES,
    SUBGROUP,
    PRODUCT,
    PAIR,
    DUMP,
    GROUP_CHORE_COUNT,
    KV_PULL = GROUP_CHORE_COUNT,
    KV_PUSH,
    DUMP_REQUEST,
    CHORE_COUNT,
} chore;

typedef enum holding {
    DESCRIPTORS,
    THREADS_HELD,
    MAPPINGS,
    HEAP_KIB,
    LARGE_KIB, /* blocks that malloc maps one by one */
    RESIDENT_KIB,
    HOLDING_COUNT,
} holding;

/* What one process held when it had warmed up, and lately. */
typedef struct trend {
    int samples;
    long early[HOLDING_COUNT], late[HOLDING_COUNT];
} trend;

typedef struct slot {
    int host; /* whichever process fills it */
    _Atomic pid_t pid;
    _Atomic phase phase;
    atomic_uint answered; /* the last roll call that it followed with a step of the whole group */
    atomic_int vain_shrinks;                      /* in a row, for want of a majority */
    char note[NOTE_BYTES], side_note[NOTE_BYTES]; /* of its two threads */
    trend trend;
} slot;

typedef enum trap_state { UNSET, SET, SPRUNG } trap_state;

/* A shrink is over before another process could aim at it. So the victim, on entering the phase,
 * sets a timer that stops it, and the tormentor strikes when it sees that. */
typedef struct trap {
    _Atomic trap_state state; /* stored last */
    atomic_int victim;
    _Atomic phase phase;
    atomic_long delay_ns;
} trap;

typedef struct ledger {
    /* From the tormentor. */
    uint64_t seed;
    int first_size;
    char root[32];
    atomic_int wanted_size;
    trap traps[MOST_TRAPS];
    atomic_uint roll_call;
    int last_to_end; /* a slot; set before `stop` */
    atomic_bool stop;

    /* From the workers. */
    atomic_int invited_size;
    _Atomic uint64_t tickets, newest_group;
    atomic_int shrinks, drops, failed_joins, visited_all, audited;
    atomic_long chores[CHORE_COUNT][2]; /* by whether they succeeded */
    slot slots[MOST_SLOTS];
} ledger;

/* Works as an elastic program would until told to stop, and fails on anything that plait must never
 * do. A founder takes part in forming the first group, and any other worker joins. */
_Noreturn void worker_run(ledger *shared, int slot_number, bool founder);

#endif
