/* Reads the loans of direct paths, a slice at a time, oldest flow first. */
#include "transfer/channel.h"

#include "base/log.h"
#include "kernel/kernel.h"
#include "transfer/loan.h"

void read_schedule(flow *f)
{
    if (f->node.owner == NULL)
        list_append(&f->channel->reading, &f->node);
    f->channel->has_reading = true;
}

/* With `touch`. */
static plait_status read_slice(channel *ch, flow *f)
{
    loan *l = f->loan;
    plait_status status = l->is_open ? PLAIT_OK : loan_open(l, ch, &f->view);
    if (!l->is_open)
        return status;
    const size_t bytes = min_size(f->lent_bytes - f->moved, l->path->slice_bytes);
    status =
        l->path->read(&ch->reader_lane, &f->cursor, &l->cursor, bytes, f->bytes >= STREAMING_BYTES);
    const plait_status landed = lane_wait(&ch->reader_lane);
    f->moved += bytes;
    return status != PLAIT_OK ? status : landed;
}

static void decline(channel *ch, flow *f)
{
    log_info("the memory of %s cannot be read in place, so it will be staged: %s", ch->face.label,
             plait_last_error());
    list_remove(&f->node);
    loan_free(f->loan);
    f->loan = NULL;
    f->state = FLOW_RECEIVING;
    out_say(ch, SAY_DECLINE, flow_id(f), 0);
}

/* With the hub's lock. */
static progress conclude(channel *ch, flow *f, plait_status status)
{
    if (!f->loan->is_open) {
        if (status == PLAIT_OK)
            return IDLE;
        decline(ch, f);
    } else if (status != PLAIT_OK) {
        flow_abort(f, status);
    } else if (f->moved == f->lent_bytes) {
        list_remove(&f->node);
        if (f->moved == f->bytes) {
            f->state = FLOW_CHECKING;
            f->path = f->loan->path->id;
            out_say(ch, SAY_READ, flow_id(f), 0);
        }
    }
    return MOVED;
}

progress read_poll(channel *ch)
{
    if (!ch->has_reading)
        return IDLE;
    hub_lock(ch);
    ch->reader = (flow *)ch->reading.first;
    ch->has_reading = ch->reader != NULL;
    hub_unlock(ch);

    pthread_mutex_lock(&ch->touch);
    const plait_status status = ch->reader != NULL ? read_slice(ch, ch->reader) : PLAIT_OK;
    pthread_mutex_unlock(&ch->touch);

    hub_lock(ch);
    flow *f = ch->reader;
    ch->reader = NULL;
    const progress made = f != NULL ? conclude(ch, f, status) : MOVED;
    hub_unlock(ch);
    return made;
}
