/* What the files of the CUDA double share. */
#ifndef DOUBLES_CUDA_H
#define DOUBLES_CUDA_H

#include "device/cuda_api.h"
#include "doubles/parts.h"

CUDA_CALLS(DECLARE, DECLARE)
CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode);
CUresult cuStreamEndCapture(CUstream stream, void **graph);

enum {
    BAD_VALUE = 1,
    NO_MEMORY = 2,
    NOT_STARTED = 3,
    BAD_DEVICE = 101,
    NO_CONTEXT = 201,
    BAD_PTX = 218,
    BAD_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    FAULT = 700,
    ALREADY_PINNED = 712,
    NOT_PINNED = 713,
};

/* 0, or why the call fails before it starts. */
CUresult cuda_admit(const char *call, bool needs_context);

#define ADMIT(needs_context)                                                                       \
    const CUresult refusal = cuda_admit(__func__, needs_context);                                  \
    REQUIRE(refusal == 0, refusal)

#define ADMIT_ON(stream, q)                                                                        \
    ADMIT(true);                                                                                   \
    queue *q = queue_find(DOUBLE_CUDA, stream); /* NOLINT(bugprone-macro-parentheses) */           \
    REQUIRE((q) != NULL && (q)->chip == here(), BAD_HANDLE)

static inline chip *here(void)
{
    return chip_current(DOUBLE_CUDA);
}

static inline void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static inline CUresult code_of(outcome result)
{
    return result == PASSED ? 0 : result == PENDING ? NOT_READY : FAULT;
}

#endif
