#ifndef COMPAT_NCCL_RESULT_H
#define COMPAT_NCCL_RESULT_H

#include "common/dropin.h"
#include "nccl/abi.h"

__attribute__((cold)) ncclResult_t report_failure(const char *entry, plait_status status);

/* What an exported call returns. It takes the error, for ncclGetLastError. */
static inline ncclResult_t nccl_result(const char *entry, plait_status status)
{
    return status == PLAIT_OK ? ncclSuccess : report_failure(entry, status);
}

#endif
