/* What workers do between faults: they use each part of plait, and check it against a reference. */
#ifndef TESTS_CHAOS_CHORES_H
#define TESTS_CHAOS_CHORES_H

#include "ledger.h"

/* The deadline of what a shrink does not interrupt. It ends well before the shrink's own. */
enum { SIDE_DEADLINE_MS = DEADLINE_MS / 4 };

/* ---- For the whole group, whose members all pass the same seed ---- */

typedef plait_status group_chore(plait_comm *comm, uint64_t seed);

group_chore do_sum, do_collective, do_group, do_stream, do_messages, do_subgroup; /* calls.c */
group_chore do_product;                                                           /* products.c */
group_chore do_pair;                                                              /* pairs.c */
group_chore do_dump;                                                              /* dumps.c */

/* Checks that nothing has written the buffers of calls since they failed, and frees them. */
void check_failed_calls(void);

/* Has every dump of this process checked, those of failures too. */
void dumps_watch(void);

/* Asks a process of this host for a dump, and checks it. False if it gave none. */
bool dumps_request(pid_t pid);

/* ---- On a thread of its own, whether or not the worker is in a group ---- */

void caches_start(ledger *shared, int slot_number);

/* All workers call it once the faults are over. Each must still reach every other. */
void caches_stop(void);

#endif
