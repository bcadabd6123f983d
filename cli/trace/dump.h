/* One process's dump, as the command holds it. */
#ifndef CLI_TRACE_DUMP_H
#define CLI_TRACE_DUMP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum entry_state { QUEUED, STARTED, FINISHED, FAILED, ENTRY_STATES } entry_state;

extern const char *const state_names[ENTRY_STATES];

typedef struct entry {
    int64_t number, count;
    entry_state state;
    bool is_message, is_send;
    int peer, tag;                           /* the peer is a seat, or PLAIT_ANY_SOURCE */
    int64_t queued_ns, started_ns, ended_ns; /* the last two may be 0 */
    char call[96], kind[24], type[8];
} entry;

typedef struct member {
    int rank; /* in the job */
    int pid;
} member;

/* What one rank remembers of one group. A seat is a rank's number within the group. */
typedef struct view {
    const struct dump *dump;
    char id[17], name[512];
    int seat, size;
    member *members; /* by seat */
    int64_t timeout_ms, formed_ns, failed_ns;
    int64_t last_started, last_finished; /* collective calls; forming the group is call 0 */
    bool has_left;
    char *error; /* or NULL */
    entry *entries;
    size_t entry_count;
} view;

typedef struct dump {
    int rank, pid;
    char host[256];
    int64_t time_ns;
    view *views; /* oldest first */
    size_t view_count;
    bool in_job; /* for the merge */
} dump;

typedef enum reading { WAS_READ, IS_FOREIGN, IS_DAMAGED } reading;

/* Unless it was read, this has complained, naming `origin`. */
reading dump_parse(const char *origin, const char *text, size_t bytes, dump **out);
void dump_free(dump *d);

static inline int view_rank(const view *v)
{
    return v->members[v->seat].rank;
}

/* NULL if the ring does not hold it. */
const entry *view_find_collective(const view *v, int64_t number);

/* In the peer's view, its half of a message that `seat` sent or received; NULL likewise. */
const entry *view_find_other_half(const view *peer, int seat, const entry *message);

/* Zeroed. The command has nothing to save, so with no memory it says so and exits. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t bytes_each);

#endif
