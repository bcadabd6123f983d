#include "hccl/comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static HcclResult translate(plait_status status)
{
    switch (status) {
    case PLAIT_ERR_ARG:
    case PLAIT_ERR_USAGE:
    case PLAIT_ERR_MISMATCH:
        return HCCL_E_PARA;
    case NULL_POINTER:
        return HCCL_E_PTR;
    case PLAIT_ERR_NOMEM:
        return HCCL_E_MEMORY;
    case PLAIT_ERR_UNSUPPORTED:
        return HCCL_E_NOT_SUPPORT;
    case PLAIT_ERR_SYSTEM:
        return HCCL_E_SYSCALL;
    case PLAIT_ERR_TIMEOUT:
        return HCCL_E_TIMEOUT;
    case PLAIT_ERR_AUTH:
        return HCCL_E_TCP_CONNECT;
    case PLAIT_ERR_DEVICE:
        return HCCL_E_RUNTIME;
    case PLAIT_ERR_PEER:
        return HCCL_E_REMOTE;
    default:
        return HCCL_E_INTERNAL;
    }
}

HcclResult hccl_result(const char *entry, plait_status status)
{
    if (status == PLAIT_OK)
        return HCCL_SUCCESS;
    const char *text = error_take(), *level = getenv("PLAIT_LOG");
    if (level == NULL || strcmp(level, "off") != 0)
        fprintf(stderr, "plait: %s: %s\n", entry, text);
    return translate(status);
}

const char *HcclGetErrorString(HcclResult result)
{
    static const char *const texts[] = {
        "no error",
        "invalid parameter",
        "null pointer",
        "out of host memory",
        "internal error",
        "not supported",
        "not found",
        "resource unavailable",
        "a system call failed",
        "timed out",
        "cannot open a file",
        "cannot connect over TCP",
        "cannot connect over RoCE",
        "a transfer over TCP failed",
        "a transfer over RoCE failed",
        "the device's runtime failed",
        "the driver failed",
        "profiling failed",
        "CCE failed",
        "the network failed",
        "try again",
        "another rank failed or left",
        "suspending",
        "a retry failed",
        "out of device memory",
    };
    return (unsigned)result < COUNT_OF(texts) ? texts[result] : "unknown result code";
}
