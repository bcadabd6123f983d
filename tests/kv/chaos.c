/* Usage: kv_chaos SEED ROUNDS. Each round kills and restarts one worker, or freezes it for a while.
 * Then every client must pull again; while a client is frozen, the others must. */
#include "kv/chaos.h"

#include "support/check.h"
#include "support/player.h"
#include "support/probe.h"
#include "support/random.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static board *shared;
static pid_t pids[WORKERS];

static void start(int worker, uint64_t seed)
{
    const pid_t supervisor = getpid();
    CHECK((pids[worker] = fork()) >= 0);
    if (pids[worker] > 0)
        return;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor);
    if (worker == 0)
        run_server(shared);
    else
        run_client(shared, worker, seed);
    exit(EXIT_SUCCESS);
}

static void await_pulls(int but_for)
{
    for (int worker = 1; worker < WORKERS; worker++) {
        const long before = shared->successes[worker];
        EVENTUALLY(worker == but_for || shared->successes[worker] > before);
    }
    CHECK(waitpid(-1, NULL, WNOHANG) == 0);
}

static void play_round(uint64_t *random)
{
    const int victim = (int)random_below(random, WORKERS);
    sleep_seconds((double)random_below(random, 3000) * 1e-6);
    const bool kills = random_below(random, 2), freezes = !kills || random_below(random, 2);
    if (freezes) {
        CHECK(kill(pids[victim], SIGSTOP) == 0);
        if (victim != 0)
            await_pulls(victim);
        sleep_seconds((double)random_below(random, 200) * 1e-3); /* sometimes beyond a lease */
    }
    CHECK(kill(pids[victim], kills ? SIGKILL : SIGCONT) == 0);
    if (kills) {
        int status;
        CHECK(waitpid(pids[victim], &status, 0) > 0 && WIFSIGNALED(status) &&
              WTERMSIG(status) == SIGKILL);
        start(victim, random_below(random, UINT64_MAX));
    }
    await_pulls(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        FAIL("usage: kv_chaos SEED ROUNDS");
    uint64_t random = strtoull(argv[1], NULL, 10);
    const long rounds = strtol(argv[2], NULL, 10);
    setenv("PLAIT_IFNAME", "lo", true);
    setenv("PLAIT_TOKEN", text("kv chaos %d %f", getpid(), seconds_now()), true);
    shared = allocate_shared(sizeof(*shared));
    snprintf(shared->address, sizeof(shared->address), "127.0.0.1:%d", reserve_port());

    for (int worker = 0; worker < WORKERS; worker++)
        start(worker, random_below(&random, UINT64_MAX));
    for (long round = 0; round < rounds; round++)
        play_round(&random);
    shared->is_over = true;
    long successes = 0;
    for (int worker = WORKERS - 1; worker >= 0; worker--) {
        check_child_succeeds(pids[worker]);
        successes += shared->successes[worker];
    }
    printf("%ld rounds: %ld pulls arrived whole, and %ld failed cleanly\n", rounds, successes,
           shared->failures);
    return EXIT_SUCCESS;
}
