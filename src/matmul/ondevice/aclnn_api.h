/* The part of Ascend's operator library that plait calls, under the vendor's names. */
#ifndef MATMUL_ONDEVICE_ACLNN_API_H
#define MATMUL_ONDEVICE_ACLNN_API_H

#include "device/vendor.h"

enum { ACLNN_SUCCESS = 0, ACLNN_ERR_PARAM_NULLPTR = 161001, ACLNN_ERR_PARAM_INVALID = 161002 };
enum { ACL_FORMAT_ND = 2 };

enum {
    ACL_FLOAT = 0,
    ACL_FLOAT16 = 1,
    ACL_INT8 = 2,
    ACL_BF16 = 27,
    ACL_INT4 = 29,
    ACL_HIFLOAT8 = 34,
    ACL_FLOAT8_E5M2 = 35,
    ACL_FLOAT8_E4M3FN = 36,
    ACL_FLOAT8_E8M0 = 37,
    ACL_FLOAT4_E2M1 = 40,
};

typedef struct aclTensor aclTensor;
typedef struct aclOpExecutor aclOpExecutor;

/* clang-format off */
#define ACLNN_CALLS(X)                                                                             \
    X(aclTensor *, aclCreateTensor,                                                                \
      (const int64_t *shape, uint64_t axes, int type, const int64_t *strides, int64_t offset,      \
       int format, const int64_t *stored_shape, uint64_t stored_axes, void *data))                 \
    X(int, aclDestroyTensor, (const aclTensor *))                                                  \
    X(int, aclSetAclOpExecutorRepeatable, (aclOpExecutor *))                                       \
    X(int, aclDestroyAclOpExecutor, (aclOpExecutor *))                                             \
    X(int, aclnnAllGatherMatmulV2GetWorkspaceSize,                                                 \
      (const aclTensor *x1, const aclTensor *x2, const aclTensor *bias, const aclTensor *x1_scale, \
       const aclTensor *x2_scale, const aclTensor *y_scale, int64_t block_size, const char *group, \
       int64_t gather_index, int64_t turns, int64_t stream_mode, int64_t group_size,               \
       const char *engine, aclTensor *y, aclTensor *gathered, aclTensor *amax, uint64_t *bytes,    \
       aclOpExecutor **executor))                                                                  \
    X(int, aclnnAllGatherMatmulV2,                                                                 \
      (void *workspace, uint64_t bytes, aclOpExecutor *executor, void *stream))
/* clang-format on */

#endif
