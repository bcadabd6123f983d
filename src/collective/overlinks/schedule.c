#include "collective/overlinks/schedule.h"

#include "base/array.h"

static void add(schedule *s, step next)
{
    if (s->count == s->capacity && ARRAY_RESERVE(s->steps, s->capacity, s->count + 1) != PLAIT_OK)
        s->status = PLAIT_ERR_NOMEM;
    else
        s->steps[s->count++] = next;
}

void schedule_send(schedule *s, int partner, int label, region from)
{
    if (from.bytes > 0)
        add(s, (step){STEP_SEND, .partner = partner, .label = label, .from = from, .to = from});
}

void schedule_recv(schedule *s, int partner, int label, region to)
{
    if (to.bytes > 0)
        add(s, (step){STEP_RECV, .partner = partner, .label = label, .from = to, .to = to});
}

void schedule_copy(schedule *s, region to, region from)
{
    if (to.bytes > 0 && (to.data != from.data || (to.data == NULL && to.scratch != from.scratch)))
        add(s, (step){STEP_COPY, .from = from, .to = to});
}

void schedule_fold(schedule *s, region to, region own, fold_inputs inputs)
{
    if (to.bytes > 0)
        add(s, (step){STEP_FOLD, .from = own, .to = to, .inputs = inputs});
}

void schedule_end_stage(schedule *s)
{
    if (s->count > 0)
        s->steps[s->count - 1].ends_stage = true;
}
