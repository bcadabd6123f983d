/* The CUDA double's streams and events. */
#include "doubles/cuda.h"

#include <unistd.h>

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ADMIT(true);
    REQUIRE(flags <= 1, BAD_VALUE);
    *stream = (CUstream)queue_create(here());
    return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(q != here()->default_queue, BAD_HANDLE);
    queue_destroy(q, false);
    return 0;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ADMIT(true);
    const queue *q = queue_find(DOUBLE_CUDA, stream);
    REQUIRE(q != NULL, BAD_HANDLE);
    *context = (CUcontext)q->chip;
    return 0;
}

/* A capture records nothing: it is here to be noticed. */
CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode)
{
    (void)mode;
    ADMIT_ON(stream, q);
    q->is_capturing = true;
    return 0;
}

CUresult cuStreamEndCapture(CUstream stream, void **graph)
{
    ADMIT_ON(stream, q);
    q->is_capturing = false;
    *graph = NULL;
    return 0;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ADMIT_ON(stream, q);
    *status = q->is_capturing;
    return 0;
}

CUresult cuStreamQuery(CUstream stream)
{
    ADMIT_ON(stream, q);
    return code_of(mark_wait(queue_mark(q), 0));
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ADMIT_ON(stream, q);
    return code_of(mark_wait(queue_mark(q), NEVER));
}

typedef struct word_work {
    CUdeviceptr address;
    uint32_t value;
} word_work;

static _Atomic uint32_t *word_of(const word_work *w)
{
    return double_view(pointer(w->address), sizeof(uint32_t));
}

static void write_word(queue *q, void *argument)
{
    (void)q;
    *word_of(argument) = ((word_work *)argument)->value;
}

static void wait_for_word(queue *q, void *argument)
{
    const word_work *w = argument;
    for (unsigned polls = 0; (int32_t)(*word_of(w) - w->value) < 0 && !q->chip->has_fault; polls++)
        usleep(polls < 100 ? 20 : 500);
}

static CUresult queue_word(queue *q, void (*run)(queue *, void *), word_work w, unsigned flags)
{
    REQUIRE(flags == 0 && w.address % 4 == 0 && block_on_device(pointer(w.address)) != NULL,
            BAD_VALUE);
    queue_add(q, run, &w, sizeof(w));
    return 0;
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value,
                                 unsigned flags)
{
    ADMIT_ON(stream, q);
    return queue_word(q, write_word, (word_work){address, value}, flags);
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value,
                                unsigned flags)
{
    ADMIT_ON(stream, q);
    return queue_word(q, wait_for_word, (word_work){address, value}, flags);
}

/* ---- Events ---- */

struct CUevent_st {
    chip *chip;
    mark point;
};

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ADMIT(true);
    REQUIRE(flags < 8, BAD_VALUE);
    *event = object_new(sizeof(**event));
    (*event)->chip = here();
    return 0;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ADMIT(true);
    object_free(event);
    return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(event->chip == q->chip, BAD_HANDLE);
    mark_write(&event->point, q);
    return 0;
}

CUresult cuEventQuery(CUevent event)
{
    ADMIT(true);
    return code_of(mark_wait(mark_read(&event->point), 0));
}

CUresult cuEventSynchronize(CUevent event)
{
    ADMIT(true);
    return code_of(mark_wait(mark_read(&event->point), NEVER));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ADMIT_ON(stream, q);
    REQUIRE(flags == 0, BAD_VALUE);
    queue_add_wait(q, mark_read(&event->point));
    return 0;
}
