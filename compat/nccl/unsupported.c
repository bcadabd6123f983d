/* The rest of NCCL's symbols, up to 2.32, so that programs which bind them at load still start. */
#include "nccl/result.h"

static ncclResult_t refuse(const char *entry, const char *feature)
{
    return nccl_result(entry, fail(PLAIT_ERR_UNSUPPORTED,
                                   "plait's drop-in lacks %s; avoid this call, or run the program "
                                   "on NVIDIA's library",
                                   feature));
}

#define REFUSED(name, feature)                                                                     \
    EXPORT_IGNORING_ARGUMENTS(ncclResult_t, name, return refuse(#name, feature))

#define DEVICE_API "NCCL's interface for kernels"
#define ONE_SIDED "one-sided writes and signals"
#define PER_CALL "settings for a single call"
#define PARAMETERS "NCCL's registry of parameters"

REFUSED(ncclDevCommCreate, DEVICE_API)
REFUSED(ncclDevCommDestroy, DEVICE_API)
REFUSED(ncclCommQueryProperties, DEVICE_API)
REFUSED(ncclGetLsaDevicePointer, DEVICE_API)
REFUSED(ncclGetLsaMultimemDevicePointer, DEVICE_API)
REFUSED(ncclGetMultimemDevicePointer, DEVICE_API)
REFUSED(ncclGetPeerDevicePointer, DEVICE_API)
REFUSED(ncclGetCftDeviceLeInfo, DEVICE_API)
REFUSED(ncclGetMultimemDeviceLeInfo, DEVICE_API)
REFUSED(ncclGetPeerDeviceLeInfo, DEVICE_API)
REFUSED(ncclGinBarrierCreateRequirement, DEVICE_API)
REFUSED(ncclGinInboxA2ACreateRequirement, DEVICE_API)
REFUSED(ncclGinOutboxCreateRequirement, DEVICE_API)
REFUSED(ncclLLA2ACreateRequirement, DEVICE_API)
REFUSED(ncclLsaBarrierCreateRequirement, DEVICE_API)

REFUSED(ncclPutSignal, ONE_SIDED)
REFUSED(ncclSignal, ONE_SIDED)
REFUSED(ncclWaitSignal, ONE_SIDED)

REFUSED(ncclAllGatherConfig, PER_CALL)
REFUSED(ncclAllReduceConfig, PER_CALL)
REFUSED(ncclAlltoAllConfig, PER_CALL)
REFUSED(ncclBroadcastConfig, PER_CALL)
REFUSED(ncclGatherConfig, PER_CALL)
REFUSED(ncclReduceConfig, PER_CALL)
REFUSED(ncclReduceScatterConfig, PER_CALL)
REFUSED(ncclScatterConfig, PER_CALL)

REFUSED(ncclParamBind, PARAMETERS)
REFUSED(ncclParamGet, PARAMETERS)
REFUSED(ncclParamGetAllParameterKeys, PARAMETERS)
REFUSED(ncclParamGetParameter, PARAMETERS)
REFUSED(ncclParamGetStr, PARAMETERS)
REFUSED(ncclParamGetI8, PARAMETERS)
REFUSED(ncclParamGetI16, PARAMETERS)
REFUSED(ncclParamGetI32, PARAMETERS)
REFUSED(ncclParamGetI64, PARAMETERS)
REFUSED(ncclParamGetU8, PARAMETERS)
REFUSED(ncclParamGetU16, PARAMETERS)
REFUSED(ncclParamGetU32, PARAMETERS)
REFUSED(ncclParamGetU64, PARAMETERS)

REFUSED(ncclCommMemStats, "statistics of device memory")
REFUSED(ncclSetEncryption, "encryption")

/* These have no result to fail with. Teams come out empty, and numbers as -1. */

typedef struct team {
    int ranks, rank, stride;
} team;

#define NO_TEAM(name)                                                                              \
    EXPORT_IGNORING_ARGUMENTS(team, name, refuse(#name, DEVICE_API); return (team){0, -1, 1})
#define NO_NUMBER(name) EXPORT_IGNORING_ARGUMENTS(int, name, refuse(#name, DEVICE_API); return -1)
#define NOTHING_TO_DO(name) EXPORT_IGNORING_ARGUMENTS(void, name, )

NO_TEAM(ncclTeamWorld)
NO_TEAM(ncclTeamLsa)
NO_TEAM(ncclTeamRail)
NO_TEAM(ncclTeamCft)
NO_TEAM(ncclTeamCftMultimem)
NO_NUMBER(ncclTeamRankToWorld)
NO_NUMBER(ncclTeamRankToLsa)
NO_NUMBER(ncclLLA2ACalcSlots)
NOTHING_TO_DO(ncclParamDumpAll)
NOTHING_TO_DO(ncclResetDebugInit) /* NCCL_DEBUG is read at each failure */
NOTHING_TO_DO(ncclResetDebugInitInternal)
