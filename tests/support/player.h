/* One rank of a running job, and what it can do to the others without going through plait. */
#ifndef TESTS_SUPPORT_PLAYER_H
#define TESTS_SUPPORT_PLAYER_H

#include <plait/plait.h>

#include <sys/types.h>

typedef struct player {
    int rank, size;
    int variant;      /* the job's */
    plait_comm *comm; /* destroyed after the body; set it to NULL to prevent that */
    struct stage *stage;
} player;

/* Waits for all ranks that have not ended. */
void meet(const player *me);

/* All ranks call it, and get the bytes of rank `from`: at most 256. */
void share(const player *me, int from, void *data, size_t bytes);

/* All ranks that have not ended call it, and learn how many gave true. */
int count_saying(const player *me, bool opinion);

/* All ranks call it; true if all give true. */
bool all_say(const player *me, bool opinion);

/* A counter of the whole job, for when not every rank can meet. */
void post(const player *me);
void await_posts(const player *me, int total);

/* All ranks call these. Rank 0 picks the port, and makes the id. */
int share_free_port(const player *me);
plait_unique_id share_new_id(const player *me);
plait_comm *join_new(const player *me, const plait_comm_options *options);
plait_comm *duplicate(const player *me);

/* Like join_new, with a deadline so short that a busy machine may need several tries to form the
 * group. Each rank may give its own; 0 is the usual, long one. */
plait_comm *join_impatiently(const player *me, uint64_t timeout_ms);

pid_t pid_of(const player *me, int rank);

/* How errors must name a rank: "rank 2 (pid 1234". */
const char *label_of(const player *me, int rank);

/* SIGKILL, which the job then expects. The caller may name itself. */
void kill_rank(const player *me, int rank);

/* Returns once all of the rank's threads have stopped. */
void freeze_rank(const player *me, int rank);
void thaw_rank(const player *me, int rank);

/* Lets the caller exit in the middle of the body, which is otherwise a failure. */
void expect_own_exit(const player *me);

double seconds_now(void);
void sleep_seconds(double seconds);

/* Long enough for other ranks to be asleep in a call. A test that pauses must pass without it too,
 * and only be less searching. */
void let_others_wait(void);

/* Far above what any failure takes to show on a busy machine, and far below the usual deadline. */
#define PROMPT_SECONDS 15

/* Fails unless `condition` comes true promptly. */
#define EVENTUALLY(condition)                                                                      \
    for (const double since = seconds_now(); !(condition); sleep_seconds(0.001))                   \
    seconds_now() - since < PROMPT_SECONDS ? (void)0 : FAIL("%s stays false", #condition)

#endif
