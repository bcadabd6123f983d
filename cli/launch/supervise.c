#include "supervise.h"

#include "clock.h"
#include "descendants.h"
#include "restarts.h"
#include "signals.h"
#include "start.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A filter behind a rank, as in `program > >(tee log)`, needs a moment after the rank's exit. */
static const double LEFTOVER_LINGER_S = 0.2;
static const double KILL_REPEAT_S = 0.05;

/* A job only moves down this list. */
typedef enum stage {
    RUNNING,
    ENDING,      /* ranks have the grace to end by themselves, and to say why */
    TERMINATING, /* they have had SIGTERM */
    KILLING,     /* they have had SIGKILL */
} stage;

typedef struct supervisor {
    const job_spec *job;
    pid_t launcher;
    starter *start;
    output *out;
    pid_t ranks[MAX_LOCAL_RANKS]; /* 0 unless running */
    int running;
    restarts restarts;
    int replaced_status; /* of the latest rank that was replaced */
    bool has_children;   /* ranks, or orphans of theirs that this process adopted */
    stage stage;
    double next_stage_s;
    sigset_t ending_signals; /* those received so far */
    bool told_to_end;
    bool hurried; /* no more waiting for anything */
    int status;
} supervisor;

static void signal_ranks(const supervisor *s, int number, bool skip_own_group)
{
    for (int i = 0; i < s->job->local_ranks; i++)
        if (s->ranks[i] != 0 && !(skip_own_group && getpgid(s->ranks[i]) == getpgrp()))
            kill(s->ranks[i], number);
}

static void advance_to(supervisor *s, stage next)
{
    if (next <= s->stage)
        return;
    s->stage = next;
    s->next_stage_s = next == KILLING ? NEVER : now_s() + s->job->grace_s;
    if (next != ENDING)
        signal_ranks(s, next == KILLING ? SIGKILL : SIGTERM, false);
}

static void escalate(supervisor *s)
{
    /* Only stranded replacements are stopped with no cause yet: the death was not made good. */
    if (s->status == EXIT_SUCCESS && !s->told_to_end)
        s->status = s->replaced_status;
    const stage next = s->stage == ENDING ? TERMINATING : KILLING;
    output_note(s->out, "sending %s to the %d rank%s still running",
                next == KILLING ? "SIGKILL" : "SIGTERM", s->running, s->running > 1 ? "s" : "");
    advance_to(s, next);
}

static const char *start_remedy(const char *program, int error)
{
    if (error == EACCES)
        return "; it must be a file that you may execute";
    if (error != ENOENT)
        return "";
    const bool is_path = strchr(program, '/') != NULL;
    if (access(program, F_OK) != 0)
        return is_path ? "; check the path" : "; check the name, and PATH";
    return is_path ? "; the file exists, so check the interpreter on its #! line"
                   : "; put ./ before a program in this directory";
}

static void report_failure(const supervisor *s, int local_rank, int how)
{
    const int rank = global_rank(s->job, local_rank);
    const int error = start_error(s->start, local_rank);
    const char *program = s->job->argv[0];
    if (error != 0)
        output_note(s->out, "rank %d cannot run '%s': %s%s", rank, program, strerror(error),
                    start_remedy(program, error));
    else if (WIFSIGNALED(how))
        output_note(s->out, "rank %d was killed by signal %d (%s)", rank, WTERMSIG(how),
                    strsignal(WTERMSIG(how)));
    else
        output_note(s->out, "rank %d exited with status %d", rank, WEXITSTATUS(how));
}

static bool start_one(supervisor *s, int local_rank, int times_replaced)
{
    const pid_t pid = start_rank(s->start, s->out, local_rank, times_replaced);
    if (pid < 0) {
        output_note(s->out,
                    "cannot start rank %d: %s; start fewer ranks, or raise the limits "
                    "in 'ulimit -a'",
                    global_rank(s->job, local_rank), strerror(errno));
        s->status = EXIT_FAILURE;
        advance_to(s, TERMINATING);
        return false;
    }
    s->ranks[local_rank] = pid;
    s->running++;
    return true;
}

/* For a rank whose failure has been reported. False if that failure ends the job. */
static bool replace(supervisor *s, int local_rank)
{
    if (s->job->max_restarts == 0 || s->stage != RUNNING || start_error(s->start, local_rank) != 0)
        return false;
    const int rank = global_rank(s->job, local_rank);
    const char *objection = restarts_objection(&s->restarts, s->running);
    if (objection != NULL) {
        output_note(s->out, "rank %d is not replaced: %s", rank, objection);
        return false;
    }
    const int times_replaced = restarts_take(&s->restarts, local_rank);
    output_note(s->out, "replacing rank %d (restart %d of %d)", rank, s->restarts.used,
                s->job->max_restarts);
    return start_one(s, local_rank, times_replaced);
}

/* Replacements that still wait for an invitation cannot go on by themselves. */
static bool others_go_on(const supervisor *s, int failed_rank)
{
    return s->job->keep_going && s->stage == RUNNING && s->running > s->restarts.waiting &&
           start_error(s->start, failed_rank) == 0;
}

static void rank_ended(supervisor *s, int local_rank, int how)
{
    s->ranks[local_rank] = 0;
    s->running--;
    restarts_rank_ended(&s->restarts, local_rank, exit_status_of(how) == EXIT_SUCCESS);
    if (exit_status_of(how) == EXIT_SUCCESS)
        return;
    /* Once the job is ending, failures mostly follow from the first, but a crash is news. */
    const bool crashed = WIFSIGNALED(how) && s->stage <= ENDING && !s->told_to_end;
    if (s->status == EXIT_SUCCESS || s->stage == RUNNING || crashed)
        report_failure(s, local_rank, how);
    if (replace(s, local_rank)) {
        s->replaced_status = exit_status_of(how);
        return;
    }
    if (s->status == EXIT_SUCCESS)
        s->status = exit_status_of(how);
    if (!others_go_on(s, local_rank))
        advance_to(s, ENDING);
}

/* Collects `which` child, or any for -1. False if none had ended. */
static bool reap(supervisor *s, pid_t which)
{
    int how;
    const pid_t pid = waitpid(which, &how, WNOHANG);
    if (which == -1)
        s->has_children = pid >= 0;
    for (int i = 0; pid > 0 && i < s->job->local_ranks; i++)
        if (s->ranks[i] == pid)
            rank_ended(s, i, how);
    return pid > 0;
}

static void handle_ending_signal(supervisor *s, signal_event event)
{
    /* A signal to the process group also arrives through the launcher, so only a repeated key
     * press means impatience. */
    if (sigismember(&s->ending_signals, event.number)) {
        s->hurried |= event.from_keyboard;
        return;
    }
    sigaddset(&s->ending_signals, event.number);
    s->told_to_end = true;
    if (event.number == SIGTERM) {
        advance_to(s, TERMINATING);
    } else {
        signal_ranks(s, event.number, event.from_keyboard);
        advance_to(s, ENDING);
    }
}

static void handle_next_event(supervisor *s, double deadline_s)
{
    const signal_event event = signals_wait(deadline_s);
    if (event.kind == SIGNAL_ENDS_JOB)
        handle_ending_signal(s, event);
    else if (event.kind == SIGNAL_NOTIFIES)
        signal_ranks(s, event.number, false);

    /* waitpid goes by age, but SIGCHLD names the child that ended first: the likely cause. */
    if (event.number == SIGCHLD) {
        if (event.sender > 0)
            reap(s, event.sender);
        while (reap(s, -1))
            continue;
    }
    s->hurried |= getppid() != s->launcher;
    if (s->hurried)
        advance_to(s, KILLING);
}

static void await_ranks(supervisor *s)
{
    while (s->running > 0) {
        handle_next_event(s, s->next_stage_s);
        if (s->running > 0 && now_s() >= s->next_stage_s)
            escalate(s);
        if (s->stage == RUNNING && restarts_are_stranded(&s->restarts, s->running)) {
            output_note(s->out, "the group has finished without inviting its replacement%s",
                        s->running > 1 ? "s" : "");
            advance_to(s, ENDING);
        }
    }
}

static void await_children(supervisor *s, double wait_s)
{
    const double deadline_s = now_s() + wait_s;
    while (s->has_children && !s->hurried && now_s() < deadline_s)
        handle_next_event(s, deadline_s);
}

static void end_leftovers(supervisor *s)
{
    await_children(s, LEFTOVER_LINGER_S);
    if (s->has_children && !s->hurried && signal_descendants(SIGTERM) > 0)
        await_children(s, s->job->grace_s);
    while (s->has_children && signal_descendants(SIGKILL) > 0)
        handle_next_event(s, now_s() + KILL_REPEAT_S);
}

/* A slow reader gets all the time it needs, unless the job was told to end. */
static bool await_output(supervisor *s)
{
    output_close(s->out);
    double deadline_s = NEVER;
    while (!output_is_done(s->out)) {
        if (deadline_s == NEVER && (s->told_to_end || s->hurried))
            deadline_s = now_s() + LEFTOVER_LINGER_S + (s->hurried ? 0 : s->job->grace_s);
        if (now_s() >= deadline_s)
            return false;
        handle_next_event(s, deadline_s);
    }
    return true;
}

int supervise(const job_spec *job, pid_t launcher)
{
    /* Orphans of ranks become our children. SIGCONT tells of the launcher's death even if this
     * process is stopped. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    if (getppid() != launcher)
        return EXIT_FAILURE;

    supervisor s = {.job = job, .launcher = launcher, .next_stage_s = NEVER};
    sigemptyset(&s.ending_signals);
    s.start = starter_create(job);
    s.out = s.start != NULL ? output_create(job) : NULL;
    if (s.out == NULL) {
        starter_destroy(s.start);
        return EXIT_FAILURE;
    }

    restarts_open(&s.restarts, job);
    for (int i = 0; i < job->local_ranks && start_one(&s, i, 0); i++)
        continue;
    if (!output_start(s.out)) {
        s.status = EXIT_FAILURE;
        advance_to(&s, KILLING);
    }
    await_ranks(&s);
    restarts_close(&s.restarts);
    end_leftovers(&s);
    const bool output_is_whole = await_output(&s) && output_destroy(s.out);
    starter_destroy(s.start);
    return s.status == EXIT_SUCCESS && !output_is_whole ? EXIT_FAILURE : s.status;
}
