/* One product on cuBLASLt, which is loaded on first need. */
#ifndef MATMUL_ONDEVICE_CUBLASLT_H
#define MATMUL_ONDEVICE_CUBLASLT_H

#include "matmul/ondevice/ondevice.h"

/* What NVIDIA recommends from Hopper on. */
#define CUBLASLT_WORKSPACE_BYTES ((size_t)32 << 20)

/* Some rows of a problem. */
typedef struct device_rows {
    size_t count;
    const char *x1, *x1_scale, *residual;
    char *y;
} device_rows;

/* Refuses the modes that it is known to lack, and gives the outfit its handle. */
plait_status cublaslt_prepare(const device_call *c);

/* PLAIT_ERR_UNSUPPORTED if this GPU or this release has no kernel for them. */
plait_status cublaslt_multiply(const device_call *c, const device_rows *rows, void *workspace);

#endif
