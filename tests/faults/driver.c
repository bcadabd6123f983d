/* Fails the Nth allocation or system call of one rank, for each N, once and then for good.
 *
 *     faults SEED STRIDE [PATTERN]
 *
 * makes one in STRIDE of the runs whose names match, such as 'split tcp rank 1 once *'. Threads
 * race, so a call's number may differ a little between runs. */
#include "inject.h"
#include "scene.h"

#include "support/probe.h"
#include "support/random.h"
#include "support/trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLAYERS = 3, MOST_ATTEMPTS = 3, SHORT_TIMEOUT_MS = 100, RECORDS_KEPT = 8 };

typedef struct holdings {
    long blocks, pages, descriptors, threads;
} holdings;

/* Shared by the driver and the ranks. */
static struct run {
    const scene *scene;
    int victim;
    fault fault;
    atomic_bool any_failed, was_slow_to_recover;
    atomic_int observations;
    struct outcome {
        plait_status status;
        char error[1024];
    } first_failures[MOST_PLAYERS];
    holdings usual; /* what the victim is left with when nothing fails */
} * run;

/* ---- In a rank ---- */

static bool is_lifted;

void begin(const player *me)
{
    meet(me);
    if (me->rank == run->victim && !is_lifted)
        inject(&run->fault);
    meet(me);
}

bool fault_is_kept(void)
{
    return run->fault.is_kept && !is_lifted;
}

uint64_t timeout_ms(const player *me)
{
    return fault_is_kept() && (me == NULL || me->rank == run->victim) ? SHORT_TIMEOUT_MS : 0;
}

static bool has_any_failed(void *unused)
{
    (void)unused;
    return run->any_failed;
}

void heed_others(bool is_heeding)
{
    plait_set_interrupt_check(is_heeding && !is_lifted ? has_any_failed : NULL, NULL);
}

void note_failure(const player *me, plait_status status, const char *error)
{
    struct outcome *first = &run->first_failures[me->rank];
    if (first->status == PLAIT_OK) {
        first->status = status;
        snprintf(first->error, sizeof(first->error), "%s", error);
    }
    run->any_failed = true;
}

bool passes(const player *me, plait_status status)
{
    if (status == PLAIT_OK)
        return true;
    const char *error = plait_last_error();
    const bool may_fail = !is_lifted && (run->fault.code != 0 || run->fault.is_kept);
    const bool blames_the_caller =
        status == PLAIT_ERR_ARG ||
        (status == PLAIT_ERR_USAGE && strstr(error, "given up") == NULL) ||
        status == PLAIT_ERR_MISMATCH || status == PLAIT_ERR_AUTH;
    const bool hung = status == PLAIT_ERR_TIMEOUT && !run->fault.is_kept;
    const char *cause = strstr(error, ": ");
    if (!may_fail || blames_the_caller || hung || strncmp(error, "plait_", strlen("plait_")) != 0 ||
        cause == NULL || strlen(cause) < 16 || strstr(error, "(null)") != NULL)
        FAIL("%s the fault, %s: %s", is_lifted ? "after" : "during", plait_status_name(status),
             error);
    note_failure(me, status, error);
    return false;
}

static void observe(size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    run->observations++;
}

static holdings holdings_now(void)
{
    return (holdings){blocks_held(), pages_mapped(), count_descriptors(), count_threads()};
}

static bool exceeds(holdings now, holdings usual)
{
    return now.blocks > usual.blocks || now.pages > usual.pages ||
           now.descriptors > usual.descriptors || now.threads > usual.threads;
}

/* The flight recorder keeps the records of the last few groups, however many there were. */
static void fill_the_recorder(void)
{
    plait_comm *alone, *child;
    OK(plait_comm_init_all(1, NULL, &alone));
    for (int i = 0; i < RECORDS_KEPT; i++) {
        OK(plait_comm_split(alone, 0, 0, NULL, &child));
        OK(plait_comm_destroy(child));
    }
    OK(plait_comm_destroy(alone));
}

/* Connections last as long as both processes, so this is for the one that stays. */
static void check_nothing_leaked(const player *me)
{
    fill_the_recorder();
    meet(me);
    if (run->fault.nth == 0) {
        do {
            run->usual = holdings_now();
            sleep_seconds(0.05);
        } while (exceeds(run->usual, holdings_now()));
        return;
    }
    const double since = seconds_now();
    for (holdings now; exceeds(now = holdings_now(), run->usual); sleep_seconds(0.001))
        if (seconds_now() - since > 2 * PROMPT_SECONDS) /* a meeting may stay until its deadline */
            FAIL("it has leaked %ld blocks, %ld pages, %ld descriptors and %ld threads",
                 now.blocks - run->usual.blocks, now.pages - run->usual.pages,
                 now.descriptors - run->usual.descriptors, now.threads - run->usual.threads);
}

/* A group that forms in the instant after a connection was cut may yet be failed by the news. */
static void let_the_news_arrive(const player *me)
{
    for (int attempt = 1;; attempt++) {
        const plait_unique_id id = share_new_id(me);
        plait_comm *comm;
        plait_status status = plait_comm_init_rank(&id, me->rank, me->size, NULL, &comm);
        if (status == PLAIT_OK)
            status = try_call(comm, plain_call(ALL_TO_ALL_V, 1));
        if (status != PLAIT_OK && attempt == MOST_ATTEMPTS)
            FAIL("no group forms after the fault: %s", plait_last_error());
        OK(plait_comm_destroy(comm));
        if (all_say(me, status == PLAIT_OK))
            return;
        run->was_slow_to_recover = true;
        sleep_seconds(0.1);
    }
}

static void play_twice(player *me)
{
    plait_set_nomem_observer(observe, NULL);
    const double since = seconds_now();
    run->scene->play(me);
    inject(NULL);
    if (seconds_now() - since > PROMPT_SECONDS)
        FAIL("it hung until its deadline");
    meet(me);
    is_lifted = true;
    if (run->any_failed)
        let_the_news_arrive(me);
    run->scene->play(me);
    if (me->rank == run->victim)
        check_nothing_leaked(me);
}

/* ---- In the driver ---- */

/* Ranks that fail in turn may not know why, but one of them must. */
static bool names_the_cause(const struct outcome *o)
{
    if (run->fault.is_allocation)
        return o->status == PLAIT_ERR_NOMEM;
    return strstr(o->error, strerror(run->fault.code)) != NULL ||
           (run->fault.code == ENOMEM && o->status == PLAIT_ERR_NOMEM);
}

static const char *objection(void)
{
    if (run->fault.is_allocation && run->observations == 0)
        return "the observer was not told";
    /* A victim may have had no call to fail, been interrupted in it, or been outvoted. */
    const plait_status own = run->first_failures[run->victim].status;
    bool is_explained = own == PLAIT_OK || own == PLAIT_ERR_ABORTED || own == PLAIT_ERR_DROPPED;
    for (int r = 0; r < run->scene->ranks; r++)
        is_explained |= names_the_cause(&run->first_failures[r]);
    /* A short deadline may pass first, as the library waits for what it lacks. */
    return is_explained || run->fault.is_kept ? NULL : "no rank's error gives the cause";
}

static void report(const char *name, const char *problem)
{
    Dl_info place = {.dli_fname = "nowhere"};
    dladdr(run->fault.caller, &place);
    printf("FAILED %s: %s; %s failed at %s+%#tx\n", name, problem,
           run->fault.code != 0 ? run->fault.function : "nothing", place.dli_fname,
           (const char *)run->fault.caller - (const char *)place.dli_fbase);
    for (int r = 0; r < run->scene->ranks; r++)
        if (run->first_failures[r].status != PLAIT_OK)
            printf("    rank %d: %s: %s\n", r, plait_status_name(run->first_failures[r].status),
                   run->first_failures[r].error);
}

static struct {
    uint64_t seed, stride;
    const char *pattern;
    long runs, strikes, errors, retries, failures;
} sweep;

static bool try_fault(const char *name, layout where, long nth, bool is_kept)
{
    *run = (struct run){run->scene, run->victim, {nth, .is_kept = is_kept}, .usual = run->usual};
    const job plan = {play_twice,
                      run->scene->ranks,
                      where,
                      .variant = run->scene->variant,
                      .env = {"PLAIT_LOG=off", "PLAIT_TIMEOUT_MS=15000"},
                      .unjoined = true};
    const char *problem = job_run(&plan) ? objection() : "a rank failed its checks";
    sweep.runs++;
    sweep.strikes += run->fault.code != 0;
    sweep.retries += run->was_slow_to_recover;
    sweep.errors += run->any_failed;
    sweep.failures += problem != NULL;
    if (problem != NULL)
        report(name, problem);
    return problem == NULL;
}

static void sweep_scene(const scene *s, layout where, int victim)
{
    char stem[64], name[96];
    snprintf(stem, sizeof(stem), "%s %s rank %d", s->name, where == SHM ? "shm" : "tcp", victim);
    if (strncmp(stem, sweep.pattern, strnlen(stem, strcspn(sweep.pattern, "*?["))) != 0)
        return;
    run->scene = s;
    run->victim = victim;
    if (!try_fault(stem, where, 0, false))
        return;
    long calls = run->fault.calls;
    for (long nth = 1; nth <= calls; nth++) {
        for (int is_kept = 0; is_kept <= 1; is_kept++) {
            snprintf(name, sizeof(name), "%s %s %ld", stem, is_kept ? "kept" : "once", nth);
            if (fnmatch(sweep.pattern, name, 0) != 0 || random_below(&sweep.seed, sweep.stride) > 0)
                continue;
            try_fault(name, where, nth, is_kept);
            calls += nth == calls && !is_kept && run->fault.code != 0;
        }
    }
    printf("%s: %ld calls\n", stem, calls);
}

int main(int argc, char **argv)
{
    if (argc < 3 || (sweep.stride = strtoull(argv[2], NULL, 10)) == 0) {
        fprintf(stderr, "usage: faults SEED STRIDE [PATTERN]\n");
        return 2;
    }
    sweep.seed = strtoull(argv[1], NULL, 10);
    sweep.pattern = argc > 3 ? argv[3] : "*";
    setlinebuf(stdout);
    run = allocate_shared(sizeof(*run));
    const scene *const lists[] = {group_scenes, kv_scenes};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const scene *s = lists[i]; s->name != NULL; s++) {
            for (int victim = 0; victim < s->victims; victim++) {
                sweep_scene(s, SHM, victim);
                if (!s->is_local_only)
                    sweep_scene(s, TCP4, victim);
            }
        }
    }
    printf("%ld runs: a call failed in %ld, a rank got an error in %ld, and %ld went wrong\n",
           sweep.runs, sweep.strikes, sweep.errors, sweep.failures);
    printf("In %ld the first group after the fault failed, and a later one formed.\n",
           sweep.retries);
    return sweep.failures > 0 || sweep.strikes == 0;
}
