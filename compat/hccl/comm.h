#ifndef COMPAT_HCCL_COMM_H
#define COMPAT_HCCL_COMM_H

#include "common/site.h"
#include "hccl/abi.h"

#include <stdatomic.h>

/* What an HcclComm points to. */
typedef struct hccl_comm {
    plait_comm *core;
    site site;
    bool is_sub;
    atomic_bool has_reported; /* its sticky error, which is printed once */
} hccl_comm;

/* HCCL has a result of its own for a NULL pointer, which travels as this status. */
#define NULL_POINTER PLAIT_ERR_NOT_FOUND
#define fail_pointer(name) fail(NULL_POINTER, "`%s` is NULL; pass a valid pointer", name)

/* What an exported call returns. HCCL has no call that gives an error's text, so it is printed. */
HcclResult hccl_result(const char *entry, plait_status status);

#endif
