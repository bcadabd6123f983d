/* Memory that a job's processes share with the one that watches them. Private to the harness. */
#ifndef TESTS_SUPPORT_STAGE_H
#define TESTS_SUPPORT_STAGE_H

#include "check.h"
#include "reference.h"

#include <stdatomic.h>
#include <sys/types.h>

typedef struct seat {
    _Atomic pid_t pid;
    atomic_int meetings;
    atomic_bool finished; /* it got through the body, or is ending as the test planned */
    atomic_bool killed;
    atomic_bool agrees; /* only during count_saying */
    char note[NOTE_BYTES];
} seat;

typedef struct stage {
    atomic_uint changes; /* a futex */
    atomic_int posts;
    atomic_int given_up_after; /* the meeting after which a rank last failed to join a group */
    unsigned char parcel[256];
    seat seats[MOST_RANKS];
} stage;

/* Wakes the ranks that wait for something on the stage. */
void stage_changed(stage *s);

#endif
