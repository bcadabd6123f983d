/* A view of the transport's peers for tests, whose own headers clash with the library's. */
#ifndef TESTS_TRANSPORT_INSIDE_H
#define TESTS_TRANSPORT_INSIDE_H

#include <plait/plait.h>

#include <stdbool.h>

typedef struct peer peer;

typedef struct peer_state {
    bool ready, gone, dead, silent, on_backup;
} peer_state;

peer *peer_of_rank(const plait_comm *comm, int rank);
peer_state state_of(const peer *p);

void connect_to(peer *p);
void hang_up_on(peer *p);
void report_death_of(const peer *p);
void stop_watching(peer *p); /* as if it were on another machine */

/* Each is "address:port". */
void suggest_paths(const char *first, const char *backup);

/* As a short PLAIT_SILENCE_MS does, but with no risk of silence on a busy machine. */
void hasten_path_checks(void);

/* Holds and dials whichever object now stands for the same process; `let_go` ends that. With
 * `as_earlier_process`, it stands for another that had the pid before. */
peer *hold_again(const peer *p, bool as_earlier_process);
void let_go(peer *p);

#endif
