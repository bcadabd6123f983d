/* A scene is a small program of several ranks, which the driver plays twice in the same processes:
 * first with a fault in one of them, when it may fail, and then with none, when it may not. */
#ifndef TESTS_FAULTS_SCENE_H
#define TESTS_FAULTS_SCENE_H

#include "support/job.h"

/* All ranks call it; the fault is armed from here until the scene returns. */
void begin(const player *me);

/* Judges a status, and says whether it is PLAIT_OK. */
bool passes(const player *me, plait_status status);

/* For one that no call returned. */
void note_failure(const player *me, plait_status status, const char *error);

/* 0, for the default, unless a kept fault would have this rank (NULL: any) wait for its deadline.
 */
uint64_t timeout_ms(const player *me);

/* While set, this rank gives up once another has failed, as a launcher would have it. It is for
 * calls in which the failed rank may never have reached the others. */
void heed_others(bool is_heeding);

/* Then the victim may be unable to tell the others anything. */
bool fault_is_kept(void);

typedef struct scene {
    const char *name;
    void (*play)(player *me);
    int ranks;
    int victims; /* each rank below this takes the fault in turn */
    int variant;
    bool is_local_only;
} scene;

/* Each ends with an entry that has no name. */
extern const scene group_scenes[], kv_scenes[];

#endif
