#include "nccl/flight.h"

#include <stdlib.h>
#include <time.h>

typedef struct lane {
    flight *flight;
    task *first, *last;
    pthread_t thread;
    bool has_thread;
    failure failure;
} lane;

struct flight {
    _Atomic int holders;
    task *tasks;
    size_t task_count;
    bool changes_members;
    plait_request *request; /* of the straight calls, unless they are done or on their streams */
    lane *lanes;
    size_t lane_count;
    _Atomic size_t workers; /* the lanes and the launcher */
    failure failure;
    atomic_bool lanes_are_done; /* stored after `failure` */
};

static void task_release(task *t)
{
    free(t->ranks);
    flight_release(t->earlier);
    comm_release(t->child);
    comm_release(t->comm);
}

/* Takes back the handle of a communicator that was not formed. */
static void task_withdraw_child(task *t)
{
    if (t->child == NULL || t->has_succeeded)
        return;
    *t->out = NULL;
    comm_disown(t->child);
}

void task_drop(task *t)
{
    task_withdraw_child(t);
    task_release(t);
}

void tasks_drop(task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        task_drop(&tasks[i]);
    free(tasks);
}

flight *flight_hold(flight *f)
{
    if (f != NULL)
        f->holders++;
    return f;
}

void flight_release(flight *f)
{
    if (f == NULL || --f->holders > 0)
        return;
    plait_request_free(f->request);
    free(f->lanes);
    free(f);
}

bool flight_has_landed(flight *f)
{
    bool done = f == NULL || f->lanes_are_done;
    if (done && f != NULL && f->request != NULL)
        plait_request_test(f->request, 0, &done);
    return done;
}

bool flight_changes_members(const flight *f)
{
    return f != NULL && f->changes_members;
}

void flight_await(flight *f)
{
    while (f != NULL && !f->lanes_are_done)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    if (f != NULL && f->request != NULL)
        plait_request_wait(f->request);
}

plait_status flight_status(flight *f)
{
    if (f == NULL)
        return PLAIT_OK;
    if (f->failure.status != PLAIT_OK || f->request == NULL)
        return failure_raise(&f->failure);
    return plait_request_wait(f->request);
}

/* The last to finish sums up. It lets go of the communicators first, so that whoever sees the
 * flight land and then destroys one is the last to hold it. */
static void finish_work(flight *f)
{
    if (--f->workers > 0)
        return;
    for (size_t i = 0; i < f->lane_count; i++)
        failure_keep(&f->failure, failure_raise(&f->lanes[i].failure));
    for (size_t i = 0; i < f->task_count; i++)
        task_release(&f->tasks[i]);
    free(f->tasks);
    f->lanes_are_done = true;
}

static void *run_lane(void *argument)
{
    lane *l = argument;
    for (task *t = l->first; t != NULL; t = t->next_in_lane) {
        const plait_status status = t->run(t);
        t->has_succeeded = status == PLAIT_OK;
        failure_keep(&l->failure, status);
    }
    return NULL;
}

static void *run_lane_unattended(void *argument)
{
    flight *f = ((lane *)argument)->flight;
    run_lane(argument);
    finish_work(f);
    flight_release(f);
    return NULL;
}

static plait_status sort_into_lanes(flight *f)
{
    for (task *t = f->tasks; t < f->tasks + f->task_count; t++) {
        if (t->run == NULL)
            continue;
        size_t i = 0;
        while (i < f->lane_count && f->lanes[i].first->lane != t->lane)
            i++;
        if (i < f->lane_count) {
            f->lanes[i].last = f->lanes[i].last->next_in_lane = t;
            continue;
        }
        lane *grown = realloc(f->lanes, (i + 1) * sizeof(lane));
        if (grown == NULL)
            return fail_nomem();
        f->lanes = grown;
        f->lanes[f->lane_count++] = (lane){.flight = f, .first = t, .last = t};
    }
    for (size_t i = 0; i < f->task_count; i++)
        f->tasks[i].is_alone = f->lane_count == 1;
    return PLAIT_OK;
}

static void issue_straight_calls(flight *f, bool may_wait)
{
    bool all_on_streams = true;
    plait_group_begin();
    for (const task *t = f->tasks; t < f->tasks + f->task_count; t++) {
        if (t->run != NULL)
            continue;
        all_on_streams &= t->stream != NULL;
        failure_keep(&f->failure, call_issue(&t->call, t->comm->core, t->stream));
    }
    failure_keep(&f->failure, plait_group_end(may_wait || all_on_streams ? NULL : &f->request));
}

static void fly_attended(flight *f)
{
    issue_straight_calls(f, f->lane_count == 0);
    /* A change of members sets its thread's interrupt check, and the caller may have its own. */
    const bool lends_thread = f->lane_count > 0 && !f->changes_members;
    for (size_t i = lends_thread; i < f->lane_count; i++) {
        lane *l = &f->lanes[i];
        const plait_status status = thread_start(run_lane, l, &l->thread);
        l->has_thread = status == PLAIT_OK;
        failure_keep(&f->failure, status);
    }
    if (lends_thread)
        run_lane(&f->lanes[0]);
    for (size_t i = 0; i < f->lane_count; i++)
        if (f->lanes[i].has_thread)
            pthread_join(f->lanes[i].thread, NULL);
    if (f->request != NULL)
        plait_request_wait(f->request);
    for (size_t i = 0; i < f->task_count; i++)
        task_withdraw_child(&f->tasks[i]);
}

static void fly_unattended(flight *f)
{
    issue_straight_calls(f, false);
    for (task *t = f->tasks; t < f->tasks + f->task_count; t++) {
        comm_set_flight(t->comm, flight_hold(f));
        if (t->child != NULL)
            comm_set_flight(t->child, flight_hold(f));
    }
    for (size_t i = 0; i < f->lane_count; i++) {
        f->workers++;
        f->holders++;
        const plait_status status = thread_start(run_lane_unattended, &f->lanes[i], NULL);
        if (status != PLAIT_OK) {
            f->workers--;
            f->holders--;
        }
        failure_keep(&f->failure, status);
    }
}

plait_status flight_launch(task *tasks, size_t count, bool is_blocking, bool *has_landed)
{
    *has_landed = true;
    flight *f = calloc(1, sizeof(*f));
    if (f != NULL) {
        f->holders = 1;
        f->workers = 1;
        f->tasks = tasks, f->task_count = count;
        f->changes_members = !tasks[0].is_call;
    }
    plait_status status = f != NULL ? sort_into_lanes(f) : fail_nomem();
    if (status != PLAIT_OK) {
        tasks_drop(tasks, count);
    } else {
        is_blocking ? fly_attended(f) : fly_unattended(f);
        finish_work(f);
        *has_landed = flight_has_landed(f);
        status = *has_landed ? flight_status(f) : PLAIT_OK;
    }
    flight_release(f);
    return status; /* NOLINT(clang-analyzer-unix.Malloc): its other holders free it */
}
