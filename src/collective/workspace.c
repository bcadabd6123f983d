#include "collective/workspace.h"

#include "base/log.h"

static void workspace_free(plait_comm *comm, bool may_wait)
{
    workspace *ws = comm->workspace;
    crew_free(&ws->crew, comm, may_wait);
    free(ws->host_area);
    onboard_free(&ws->onboard);
    overlinks_free(&ws->overlinks);
    free(ws->premuls);
    free(ws->subsets);
    free(ws);
}

plait_status workspace_create(plait_comm *comm)
{
    workspace *ws = allocate(sizeof(*ws) + comm->size * (sizeof(uint64_t) + sizeof(int)));
    if (ws == NULL)
        return PLAIT_ERR_NOMEM;
    ws->gathered = (uint64_t *)(ws + 1);
    ws->chosen = (int *)(ws->gathered + comm->size);
    comm->workspace = ws;
    comm->free_workspace = workspace_free;
    crew_prepare(&ws->crew, comm);
    return onboard_create(&ws->onboard, comm);
}

plait_status exchange_start(plait_comm *comm, const exchange *x)
{
    workspace *ws = comm->workspace;
    if (comm->board.head != NULL && (comm->algorithm == 0 || comm->stage == COMM_FORMING)) {
        ws->running = ON_BOARD;
        onboard_start(&ws->onboard, x, ++ws->exchanges);
        log_debug("rank %d runs %s on the board, in shared memory", x->rank,
                  signature_text(&x->signature).text);
        return PLAIT_OK;
    }
    ws->running = OVER_LINKS;
    return overlinks_start(&ws->overlinks, comm, x, ++ws->exchanges);
}

plait_status exchange_start_gathering(plait_comm *comm, signature call, const void *own,
                                      size_t bytes)
{
    workspace *ws = comm->workspace;
    ws->gathering = (exchange){
        .signature = call,
        .kind = CALL_ALL_GATHER,
        .rank = comm->rank,
        .size = comm->size,
        .send = own,
        .recv = (char *)ws->gathered,
        .unit = bytes,
    };
    exchange_lay_out(&ws->gathering);
    return exchange_start(comm, &ws->gathering);
}

plait_status exchange_step(plait_comm *comm, waiter *w, progress *made)
{
    workspace *ws = comm->workspace;
    const plait_status status = ws->running == ON_BOARD ? onboard_step(&ws->onboard, w, made)
                                                        : overlinks_step(&ws->overlinks, w, made);
    if (status == PLAIT_OK && *made == DONE)
        ws->running = NOT_RUNNING;
    return status;
}

size_t exchange_landed(const plait_comm *comm)
{
    const workspace *ws = comm->workspace;
    if (ws->running == OVER_LINKS)
        return executor_landed(&ws->overlinks.executor);
    return ws->onboard.in_rounds ? ws->onboard.rounds.taken * ws->onboard.rounds.piece : 0;
}

void exchange_cancel(plait_comm *comm)
{
    workspace *ws = comm->workspace;
    if (ws->running == ON_BOARD)
        onboard_cancel(&ws->onboard);
    else if (ws->running == OVER_LINKS)
        overlinks_cancel(&ws->overlinks);
    ws->running = NOT_RUNNING;
}
