/* Who is in a group. A player keeps its number in the job whatever rank it has in a communicator,
 * and a set of players is a mask of those numbers. */
#ifndef TESTS_ELASTIC_MEMBERS_H
#define TESTS_ELASTIC_MEMBERS_H

#include "support/job.h"
#include "support/trial.h"

#define ONLY(number) (1U << (number))
#define FIRST(count) (ONLY(count) - 1)

/* Long enough that a busy machine does not make a running rank look silent. */
#define SHORT_SILENCE "PLAIT_SILENCE_MS=500"
#define SILENCE_SECONDS 0.5

#define ON_ALL_LINKS(function, count, ...)                                                         \
    ON_BOTH_LINKS(function, count, __VA_ARGS__), JOB(function, count, MIXED, __VA_ARGS__)

bool is_among(const player *me, unsigned players);
int count_of(unsigned players);
int lowest_of(unsigned players);
unsigned all_but(const player *me, unsigned players);

/* All call it; the first `count` get a group in me->comm. */
void form_first(player *me, int count);

/* All call it; `victims` do not return, and are dead when the others do. */
void lose(const player *me, unsigned victims);

/* Destroys me->comm, and puts `next` in its place. */
void move_to(player *me, plait_comm *next);

plait_comm_options with_deadline(uint64_t timeout_ms);

/* An agreed shrink, which must succeed. */
plait_shrink_report shrink(player *me);

/* All call it, with no communicator if they are newcomers, and get a group of the whole job. */
plait_comm *admit_all(player *me);

/* Repeats an all-reduce until it fails. */
plait_status reduce_until_failure(plait_comm *comm);

/* A shrink on the side that has no majority, which must time out. */
void check_cannot_shrink(const player *me);

/* Of a rank that the others went on without. */
void check_dropped(const player *me);

/* All call it, after `lost` were dropped from the whole job; they get their numbers back. */
void rejoin(player *me, unsigned lost);

/* That, and a check of the members. */
void take_back(player *me, unsigned lost);

/* All call it, just after a silence that nobody could outvote has ended. Some may still look
 * silent, so any majority may result, but only one. */
void check_one_group_forms(player *me);

/* A collective of me->comm: rank r is the player numbered `players[r]`, and the group works. */
void check_seating(const player *me, const int *players, int count);

/* Likewise, for players in ascending order. */
void check_members(const player *me, unsigned players);

#endif
