/* NVIDIA's headers under nvcc, and otherwise the drop-ins' own declarations. */
#ifndef TESTS_COMPAT_VENDOR_H
#define TESTS_COMPAT_VENDOR_H

#ifdef __NVCC__
#include <nccl.h>

#if NCCL_VERSION_CODE < 22900
ncclResult_t ncclCommGetUniqueId(ncclComm_t, ncclUniqueId *);
ncclResult_t ncclCommGrow(ncclComm_t, int, const ncclUniqueId *, int, ncclComm_t *, ncclConfig_t *);
#endif
#if NCCL_VERSION_CODE < 22907
ncclResult_t ncclCommSuspend(ncclComm_t, int);
ncclResult_t ncclCommResume(ncclComm_t);
#endif
ncclResult_t ncclCommInitNewRank(ncclComm_t *, int);
ncclResult_t ncclCommAddNewRank(ncclComm_t);
ncclResult_t ncclCommSetupNewRank(ncclComm_t);
#else
#include "cudart/abi.h"
#include "nccl/abi.h"
#endif

#endif
