#include "chores.h"
#include "holdings.h"
#include "support/player.h"
#include "support/random.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

typedef struct worker {
    ledger *shared;
    int number;
    slot *own;
    timer_t stopper;
    plait_comm *comm;
    uint64_t group;           /* names the communicator, alike on all members; later is higher */
    uint64_t finished_by_all; /* from the shrink that made it, if one did */
    uint64_t steps;
} worker;

static void enter(const worker *w, phase next)
{
    w->own->phase = next;
    for (trap *t = w->shared->traps; t < w->shared->traps + MOST_TRAPS; t++) {
        if (t->state == SET && t->victim == w->number && t->phase == next &&
            atomic_compare_exchange_strong(&t->state, &(trap_state){SET}, SPRUNG)) {
            const struct itimerspec soon = {.it_value.tv_nsec = t->delay_ns};
            CHECK(timer_settime(w->stopper, 0, &soon, NULL) == 0);
            return;
        }
    }
}

static void move_to(worker *w, plait_comm *next)
{
    OK(plait_comm_destroy(w->comm));
    check_failed_calls();
    w->comm = next;
    w->group = w->finished_by_all = w->steps = 0;
}

/* Faults explain these statuses, and no others. */
static bool went_well(plait_status status)
{
    if (status == PLAIT_ERR_PEER || status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_REVOKED ||
        status == PLAIT_ERR_DROPPED) {
        note("%s: %s", plait_status_name(status), plait_last_error());
        return false;
    }
    OK(status);
    return true;
}

/* A newcomer that read the size just before it changed is refused, and spoils that join. */
static bool join_went_well(plait_status status)
{
    return went_well(status == PLAIT_ERR_MISMATCH ? PLAIT_ERR_PEER : status);
}

/* ---- Working ---- */

/* Names a new group by the highest of its members' tickets, and checks who they are. */
static bool greet(worker *w)
{
    enum { TICKET, SLOT, FINISHED, WORDS };
    const uint64_t own[WORDS] = {++w->shared->tickets, w->number, w->finished_by_all};
    uint64_t all[MOST_SLOTS][WORDS];
    CHECK(plait_comm_size(w->comm) <= MOST_SLOTS);
    if (!went_well(plait_all_gather(w->comm, own, all, WORDS, PLAIT_U64, NULL)))
        return false;
    for (int r = 0; r < plait_comm_size(w->comm); r++) {
        CHECK_EQUAL(all[r][SLOT], plait_comm_original_rank(w->comm, r));
        CHECK_EQUAL(all[r][FINISHED], w->finished_by_all);
        w->group = all[r][TICKET] > w->group ? all[r][TICKET] : w->group;
    }
    if (plait_comm_size(w->comm) == MOST_SLOTS)
        holdings_sample(&w->own->trend);
    return true;
}

/* A rank that wakes may finish one call from parts that the others left behind, but not two in a
 * row. So after two, all members were still at work in this group when `newest_before` was read. */
static void check_no_split(const worker *w, uint64_t newest_before)
{
    if (newest_before > w->group)
        FAIL("a split: group %" PRIu64 ", of %d ranks, works on although group %" PRIu64 " does",
             w->group, plait_comm_size(w->comm), newest_before);
    while (newest_before < w->group &&
           !atomic_compare_exchange_weak(&w->shared->newest_group, &newest_before, w->group))
        continue;
}

static bool do_chore(const worker *w, uint64_t seed)
{
    static group_chore *const chores[GROUP_CHORE_COUNT] = {[COLLECTIVE] = do_collective,
                                                           [GROUP] = do_group,
                                                           [STREAM] = do_stream,
                                                           [MESSAGES] = do_messages,
                                                           [SUBGROUP] = do_subgroup,
                                                           [PRODUCT] = do_product,
                                                           [PAIR] = do_pair,
                                                           [DUMP] = do_dump};
    const chore what = random_below(&seed, GROUP_CHORE_COUNT);
    const bool is_done = went_well(chores[what](w->comm, mix(seed, 0)));
    w->shared->chores[what][is_done]++;
    return is_done;
}

/* A chore, a sum, and a vote on the size that the group should have. */
static bool step(worker *w, int *wanted_size)
{
    const unsigned roll_call = w->shared->roll_call;
    const uint64_t newest_before = w->shared->newest_group;
    const uint64_t seed = mix(mix(w->shared->seed, w->group), w->steps++);
    *wanted_size = w->shared->wanted_size;
    if (!do_chore(w, seed) || !went_well(do_sum(w->comm, mix(seed, 1))) ||
        !went_well(
            plait_all_reduce(w->comm, wanted_size, wanted_size, 1, PLAIT_I32, PLAIT_MAX, NULL)))
        return false;
    check_no_split(w, newest_before);
    if (plait_comm_size(w->comm) == *wanted_size)
        w->own->answered = roll_call;
    return true;
}

/* ---- Changing the group ---- */

static void found(worker *w)
{
    plait_unique_id id;
    OK(plait_unique_id_from_address(w->shared->root, &id));
    enter(w, INIT);
    went_well(plait_comm_init_rank(&id, w->number, w->shared->first_size, NULL, &w->comm));
}

static void shrink(worker *w)
{
    plait_shrink_report report = PLAIT_SHRINK_REPORT_INIT;
    plait_comm *next;
    plait_status status;
    enter(w, SHRINK);
    while ((status = plait_comm_shrink(w->comm, NULL, &report, &next)) == PLAIT_ERR_TIMEOUT &&
           !w->shared->stop) {
        note("%s", plait_last_error());
        w->own->vain_shrinks++;
    }
    w->own->vain_shrinks = 0;
    if (status != PLAIT_ERR_DROPPED && status != PLAIT_ERR_TIMEOUT)
        OK(status);
    move_to(w, next);
    w->shared->drops += status == PLAIT_ERR_DROPPED;
    if (status != PLAIT_OK)
        return;
    w->shared->shrinks += plait_comm_rank(next) == 0;
    CHECK(report.finished_here - report.finished_by_all <= 1);
    w->finished_by_all = report.finished_by_all;
}

/* Lost slots are filled before new ones. */
static void admit(worker *w, int wanted_size)
{
    const int original_size = plait_comm_original_size(w->comm);
    const bool replaces = plait_comm_size(w->comm) < original_size;
    plait_comm *next;
    w->shared->invited_size = replaces ? original_size : wanted_size;
    enter(w, ADMIT);
    if (join_went_well(replaces ? plait_comm_replace(w->comm, NULL, NULL, &next)
                                : plait_comm_grow(w->comm, wanted_size, NULL, NULL, &next)))
        move_to(w, next);
    else
        w->shared->failed_joins += plait_comm_rank(w->comm) == 0;
}

static void join(worker *w)
{
    const int size = w->shared->invited_size;
    enter(w, JOIN);
    if (w->number >= size ||
        !join_went_well(plait_comm_join(NULL, w->number, size, NULL, &w->comm)))
        sleep_seconds(0.001);
}

static void advance(worker *w)
{
    int wanted_size;
    enter(w, WORK);
    if ((w->group == 0 && !greet(w)) || !step(w, &wanted_size))
        shrink(w);
    else if (plait_comm_size(w->comm) < wanted_size)
        admit(w, wanted_size);
    else if (w->steps % 4 == 0)
        sleep_seconds(0.0005); /* leaves some of the cores to the tormentor */
}

/* Links stay for as long as their peers live, so only the last worker can be held to nothing. */
static void check_no_leaks(const worker *w)
{
    holdings_check_released(w->shared->wanted_size - 1);
    w->shared->audited++;
    EVENTUALLY(w->shared->audited == w->shared->wanted_size);
    if (w->number == w->shared->last_to_end)
        holdings_check_released(0);
}

void worker_run(ledger *shared, int slot_number, bool founder)
{
    worker w = {shared, slot_number, .own = &shared->slots[slot_number]};
    check_as_rank(slot_number, w.own->note);
    struct sigevent stop = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSTOP};
    CHECK(timer_create(CLOCK_MONOTONIC, &stop, &w.stopper) == 0);
    dumps_watch();
    holdings_begin();
    w.own->pid = getpid();
    caches_start(shared, slot_number);
    if (founder)
        found(&w);
    while (!shared->stop) {
        if (w.comm != NULL)
            advance(&w);
        else
            join(&w);
    }
    move_to(&w, NULL);
    caches_stop();
    check_no_leaks(&w);
    exit(EXIT_SUCCESS);
}
