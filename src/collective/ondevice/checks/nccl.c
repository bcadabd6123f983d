/* Compiles only if our declarations agree with the installed nccl.h. It is linked into nothing. */
#include <nccl.h>

#include "collective/ondevice/nccl_api.h"

NCCL_CONSTANTS(VENDOR_CHECK_CONSTANT)
NCCL_CALLS(VENDOR_CHECK_CALL)

#define SAME_PLACE(field) (offsetof(nccl_config_start, field) == offsetof(ncclConfig_t, field))
_Static_assert(SAME_PLACE(size) && SAME_PLACE(magic) && SAME_PLACE(version) &&
                   SAME_PLACE(blocking) && SAME_PLACE(cgaClusterSize),
               "ncclConfig_t starts otherwise in the vendor's header");
