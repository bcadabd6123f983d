#include "world.h"

#include "support/network.h"
#include "support/player.h"
#include "support/random.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define JOIN_FILE "invitation"
#define SILENCE_SECONDS (SILENCE_MS * 1e-3)

enum { SHORT_ROUNDS = 10, FIRST_LONG_ROUND = 200, CYCLE_ROUNDS = 1000, ELDER = 1 };

const char *const phase_names[] = {"init", "work", "shrink", "admit", "join"};
const char *const fault_names[] = {"kill", "freeze", "partition", "grow"};

typedef struct process {
    pid_t pid; /* 0 once reaped, so that a reused number is never signalled */
    double born;
    double mend_at; /* when it is to be started or thawed; 0 if it runs */
} process;

/* What happens to the victim of a trap. */
typedef struct blow {
    fault wish;
    int companion;  /* a slot whose host shares the victim's side of a partition */
    double silence; /* how long a freeze or partition lasts */
    double absence; /* how long a new process takes to come */
} blow;

typedef struct world {
    ledger *shared;
    tally *tally;
    process processes[MOST_SLOTS];
    bool spares_elder;
    double heal_at; /* 0 unless partitioned */

    /* Of the round. */
    uint64_t chance;
    blow blows[MOST_TRAPS];
    int strikes;
    double began;
    bool has_killed, has_partitioned;
    char story[512];
} world;

static int draw(world *w, int limit)
{
    return (int)random_below(&w->chance, limit);
}

/* Up to `most`, with short times about as likely as long ones. */
static double draw_seconds(world *w, double most)
{
    const double share = draw(w, 1000) * 1e-3;
    return most * share / (1 << draw(w, 4));
}

static _Noreturn void give_up(const world *w, const char *why)
{
    for (int s = 0; s < w->shared->wanted_size; s++) {
        const slot *state = &w->shared->slots[s];
        fprintf(stderr, "slot %d (pid %d on host %d), in %s: %s\n    and beside that: %s\n", s,
                w->processes[s].pid, state->host, phase_names[state->phase], state->note,
                state->side_note);
    }
    FAIL("%s; the round was:%s", why, w->story);
}

/* ---- Workers ---- */

static void start(world *w, int number, bool founder)
{
    process *p = &w->processes[number];
    w->shared->slots[number].phase = founder ? INIT : JOIN;
    const pid_t parent = getpid();
    w->shared->slots[number].vain_shrinks = 0;
    p->born = seconds_now();
    p->pid = fork();
    CHECK(p->pid >= 0);
    if (p->pid != 0)
        return;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent);
    network_enter(w->shared->slots[number].host);
    worker_run(w->shared, number, founder);
}

static void end(process *p)
{
    if (p->pid != 0)
        CHECK(kill(p->pid, SIGKILL) == 0 && waitpid(p->pid, NULL, 0) == p->pid);
    p->pid = 0;
}

/* All on one host, each on its own, or mixed: so shared memory, TCP, or both. */
static void lay_out(world *w)
{
    ledger *shared = w->shared;
    const int size = 2 + draw(w, MOST_SLOTS - 2), layout = draw(w, 4);
    *shared = (ledger){w->chance, size, .wanted_size = size, .invited_size = size};
    for (int s = 0; s < MOST_SLOTS; s++) {
        const int spread = layout == 1 ? s : draw(w, 3);
        w->processes[s] = (process){0};
        shared->slots[s].host = layout == 0 ? 0 : spread;
    }
    snprintf(shared->root, sizeof(shared->root), "%s:%d", network_address(shared->slots[0].host),
             20000 + w->tally->round % 10000);
}

/* ---- Faults ---- */

/* A fault that cannot happen in this world becomes the nearest one that can. */
static fault feasible(const world *w, fault wish, int victim, unsigned far_hosts)
{
    unsigned hosts = 0;
    for (int s = 0; s < w->shared->wanted_size; s++)
        hosts |= 1U << w->shared->slots[s].host;
    if (wish == PARTITION && (hosts & ~far_hosts) == 0)
        return FREEZE;
    if (wish == GROW && w->shared->wanted_size == MOST_SLOTS)
        wish = KILL;
    return wish == KILL && victim == ELDER && w->spares_elder ? FREEZE : wish;
}

/* The victim is stopped, and runs again at its `mend_at`. */
static void strike(world *w, int victim, const blow *b)
{
    process *p = &w->processes[victim];
    const slot *slots = w->shared->slots;
    const unsigned far_hosts = 1U << slots[victim].host | 1U << slots[b->companion].host;
    const fault what = feasible(w, b->wish, victim, far_hosts);
    const phase during = slots[victim].phase;
    const double now = seconds_now();
    p->mend_at = now;

    if (what == KILL) {
        end(p);
        p->mend_at += b->absence;
        w->has_killed = true;
    } else if (what == FREEZE) {
        p->mend_at += b->silence;
    } else if (what == PARTITION) {
        network_partition(far_hosts);
        w->has_partitioned = true;
        w->heal_at = seconds_now() + b->silence;
    } else {
        const int newcomer = w->shared->wanted_size++;
        w->processes[newcomer].mend_at = now + b->absence;
    }
    w->strikes++;
    w->tally->strikes[what][during]++;
    const size_t told = strlen(w->story);
    snprintf(w->story + told, sizeof(w->story) - told, " %s%s with slot %d in %s at %.1f ms;",
             fault_names[what], what == PARTITION ? text(" of hosts 0x%x", far_hosts) : "", victim,
             phase_names[during], (now - w->began) * 1e3);
}

/* One fault is sure to come, and others wait in the recovery from it. Some silences are too short
 * to be noticed, some just long enough, and some outlast the shrink. */
static void set_traps(world *w, phase opening)
{
    static const fault wishes[] = {KILL, KILL, FREEZE, PARTITION, PARTITION, GROW};
    static const phase aims[] = {SHRINK, SHRINK, ADMIT, JOIN};
    for (int i = 0; i < MOST_TRAPS && (i == 0 || draw(w, 2)); i++) {
        trap *t = &w->shared->traps[i];
        t->phase = i == 0 ? opening : aims[draw(w, COUNT_OF(aims))];
        t->victim = t->phase == JOIN ? w->shared->traps[0].victim : draw(w, w->shared->wanted_size);
        t->delay_ns = 1 + (long)(1e9 * draw_seconds(w, t->phase == INIT ? 0.01 : 0.002));
        blow *b = &w->blows[i];
        b->wish = wishes[draw(w, COUNT_OF(wishes))];
        b->companion = draw(w, 2) ? t->victim : draw(w, MOST_SLOTS);
        b->silence = draw(w, 2500) * 1e-3 * SILENCE_SECONDS;
        b->absence = draw_seconds(w, 0.02);
        t->state = SET;
    }
}

static void found_stopped(world *w, int number)
{
    for (int i = 0; i < MOST_TRAPS; i++) {
        trap *t = &w->shared->traps[i];
        if (t->state == SPRUNG && t->victim == number) {
            t->state = UNSET;
            strike(w, number, &w->blows[i]);
            return;
        }
    }
    w->processes[number].mend_at = seconds_now(); /* by the timer of an earlier round */
}

static void watch(world *w, int number)
{
    process *p = &w->processes[number];
    int status;
    if (p->pid == 0 || waitpid(p->pid, &status, WNOHANG | WUNTRACED) != p->pid)
        return;
    if (WIFSTOPPED(status)) {
        found_stopped(w, number);
        return;
    }
    p->pid = 0;
    if (status != 0 || !w->shared->stop)
        give_up(w, text("slot %d ended with wait status 0x%x", number, status));
}

/* Pauses, strikes those that are trapped, and undoes the faults whose time is up. True if no fault
 * was in force. */
static bool tend(world *w)
{
    sleep_seconds(3e-4);
    if (seconds_now() > w->began + HANG_SECONDS)
        give_up(w, "a hang");
    bool calm = true;
    for (int s = 0; s < MOST_SLOTS; s++) {
        process *p = &w->processes[s];
        watch(w, s);
        calm &= p->mend_at == 0;
        if (p->mend_at == 0 || seconds_now() < p->mend_at)
            continue;
        if (p->pid == 0)
            start(w, s, false);
        else
            CHECK(kill(p->pid, SIGCONT) == 0);
        p->mend_at = 0;
    }
    calm &= w->heal_at == 0;
    if (w->heal_at != 0 && seconds_now() >= w->heal_at) {
        network_partition(0);
        w->heal_at = 0;
    }
    return calm;
}

/* ---- Rounds ---- */

/* In a stalemate a majority needs a death that a partition hid from all who are left. They cannot
 * know that there is no other group, so their shrinks rightly time out. */
typedef enum ending { RECOVERED, WIPEOUT, STALEMATE } ending;

static ending await_ending(world *w)
{
    ledger *shared = w->shared;
    for (;;) {
        if (!tend(w) || w->strikes == 0) {
            shared->roll_call++;
            continue;
        }
        int answers = 0, outside = 0, outvoted = 0;
        for (const slot *s = shared->slots; s < shared->slots + shared->wanted_size; s++) {
            answers += s->answered == shared->roll_call;
            if (s->phase == JOIN)
                outside++;
            else
                outvoted += s->vain_shrinks >= 2;
        }
        if (answers == shared->wanted_size)
            return RECOVERED;
        if (outside == shared->wanted_size)
            return WIPEOUT;
        if (outside + outvoted == shared->wanted_size && w->has_killed && w->has_partitioned)
            return STALEMATE;
    }
}

static void close_books(world *w)
{
    w->tally->shrinks += w->shared->shrinks;
    w->tally->drops += w->shared->drops;
    w->tally->failed_joins += w->shared->failed_joins;
    for (chore what = 0; what < CHORE_COUNT; what++)
        for (int is_done = 0; is_done < 2; is_done++)
            w->tally->chores[what][is_done] += w->shared->chores[what][is_done];
    for (int s = 0; s < MOST_SLOTS; s++)
        if (w->shared->slots[s].trend.samples > w->tally->longest.samples)
            w->tally->longest = w->shared->slots[s].trend;
}

/* False if the world needs founding again. */
static bool play_round(world *w, bool founded)
{
    w->began = seconds_now();
    w->strikes = 0;
    w->story[0] = '\0';
    w->has_killed = w->has_partitioned = false;
    if (!founded)
        lay_out(w);
    set_traps(w, founded ? WORK : INIT);
    for (int s = 0; !founded && s < w->shared->first_size; s++)
        start(w, s, true);

    const ending result = await_ending(w);
    for (int i = 0; i < MOST_TRAPS; i++)
        w->shared->traps[i].state = UNSET;
    if (result == RECOVERED)
        return true;

    if (founded && !w->has_killed)
        give_up(w, "every rank was dropped, though none died");
    w->tally->failed_inits += !founded && result == WIPEOUT;
    w->tally->wipeouts += founded && result == WIPEOUT;
    w->tally->stalemates += result == STALEMATE;
    for (int s = 0; s < MOST_SLOTS; s++)
        end(&w->processes[s]);
    close_books(w);
    unlink(JOIN_FILE);
    return false;
}

/* Each worker checks itself for leaks as it ends. The oldest has had most chances to leak. */
static void retire(world *w)
{
    for (int s = 0; s < w->shared->wanted_size; s++)
        if (w->processes[s].born < w->processes[w->shared->last_to_end].born)
            w->shared->last_to_end = s;
    w->shared->stop = true;
    w->began = seconds_now();
    for (int s = 0; s < MOST_SLOTS; s++)
        while (w->processes[s].pid != 0)
            tend(w);
    close_books(w);
    unlink(JOIN_FILE);
    if (count_entries(".") != 0) {
        run_program((const char *[]){"ls", "-lA", NULL});
        give_up(w, "a file was left behind");
    }
}

int world_rounds(int first_round)
{
    const int place = first_round % CYCLE_ROUNDS;
    return place < FIRST_LONG_ROUND ? SHORT_ROUNDS : CYCLE_ROUNDS - place;
}

void world_run(uint64_t seed, int end_round, double end_time, tally *t)
{
    setenv("PLAIT_SILENCE_MS", text("%d", SILENCE_MS), true);
    setenv("PLAIT_TIMEOUT_MS", text("%d", DEADLINE_MS), true);
    setenv("PLAIT_TRACE_ENTRIES", "16", true); /* each failure dumps them all */
    setenv("PLAIT_MATMUL_THREADS", "2", true);
    setenv("PLAIT_JOIN_FILE", JOIN_FILE, true);
    setenv("PLAIT_TOKEN", "the same on every host", true);
    world w = {.shared = allocate_shared(sizeof(ledger)), .tally = t};
    w.spares_elder = world_rounds(t->round) > SHORT_ROUNDS;

    bool founded = false;
    for (;; t->round++) {
        w.chance = mix(seed, t->round);
        founded = play_round(&w, founded);
        if (t->round % 100 == 99)
            dprintf(STDOUT_FILENO, "all parts: %d rounds\n", t->round + 1);
        if (t->round + 1 == end_round || seconds_now() >= end_time)
            break;
    }
    if (founded)
        retire(&w);
}
