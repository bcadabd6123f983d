#include "collective/members/errand.h"

#include "collective/members/forming.h"

#include <stdio.h>

kept_options options_keep(const plait_comm_options *checked)
{
    kept_options kept = {.options = comm_options_complete(checked)};
    snprintf(kept.name, sizeof(kept.name), "%s", kept.options.name);
    snprintf(kept.buffer_name, sizeof(kept.buffer_name), "%s", kept.options.buffer_name);
    return kept;
}

const plait_comm_options *options_of(kept_options *kept)
{
    kept->options.name = kept->name;
    kept->options.buffer_name = kept->buffer_name;
    return &kept->options;
}

typedef struct errand_operation {
    operation operation;
    errand errand;
    pthread_t thread;
    bool has_thread;
    failure outcome;
    atomic_bool done; /* stored after `outcome` */
} errand_operation;

static void release(errand *e)
{
    free(e->ranks);
    if (e->comm != NULL)
        comm_release_quietly(e->comm, 1);
}

static void *run_thread(void *argument)
{
    errand_operation *o = argument;
    failure_keep(&o->outcome, o->errand.run(&o->errand));
    o->done = true;
    bell_ring(self.bell);
    return NULL;
}

static plait_status start(operation *op)
{
    errand_operation *o = (errand_operation *)op;
    const plait_status status = thread_start("plait-members", run_thread, o, &o->thread);
    o->has_thread = status == PLAIT_OK;
    return status;
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    (void)w;
    errand_operation *o = (errand_operation *)op;
    *made = o->done ? DONE : IDLE;
    return *made == DONE ? failure_raise(&o->outcome) : PLAIT_OK;
}

static void end(operation *op, plait_status outcome)
{
    (void)outcome;
    errand_operation *o = (errand_operation *)op;
    if (o->has_thread)
        pthread_join(o->thread, NULL);
    release(&o->errand);
}

/* An operation needs a communicator for its error to stick to. This one has no members. */
static plait_status create_stand_in(plait_comm **out)
{
    credential unknown;
    random_fill(&unknown, sizeof(unknown));
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    const plait_status status = device_resolve(&options.device);
    return status == PLAIT_OK ? forming_create(0, 1, &unknown, &options, NULL, out) : status;
}

plait_status errand_submit(errand *e)
{
    static const operation_type type = {
        .bytes = sizeof(errand_operation), .start = start, .step = advance, .end = end};
    if (e->comm != NULL)
        comm_hold(e->comm);
    plait_comm *stand_in = NULL;
    plait_status status = in_group() ? create_stand_in(&stand_in) : e->run(e);
    if (stand_in == NULL) {
        release(e);
        return api_result(e->entry, status);
    }

    errand_operation o = {.operation = {.type = &type,
                                        .entry = e->entry,
                                        .comm = stand_in,
                                        .keeps_own_deadline = true},
                          .errand = *e};
    status = operation_submit(&o.operation);
    comm_release_quietly(stand_in, HANDLE_USE);
    return status;
}
