/* One prefill server and a few decode clients, which a supervisor kills and freezes at random. */
#ifndef TESTS_KV_CHAOS_H
#define TESTS_KV_CHAOS_H

#include <stdatomic.h>
#include <stdint.h>

/* Worker 0 is the server, and a worker's number is its engine's id. */
enum { WORKERS = 4 };

/* Shared by all the processes. */
typedef struct board {
    char address[32];
    _Atomic long successes[WORKERS], failures;
    _Atomic int finished_clients;
    atomic_bool is_over;
} board;

/* They return once the board says that it is over, having checked that nothing has leaked. */
void run_server(board *shared);
void run_client(board *shared, int number, uint64_t seed);

#endif
