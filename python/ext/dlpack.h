/* The layouts of DLPack 1, the standard by which array libraries lend each other memory. */
#ifndef PYTHON_DLPACK_H
#define PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR = 1, DL_MINOR = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_EXTENSION = 12, DL_CUDA_MANAGED = 13 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_COMPLEX, DL_BOOL, DL_E4M3 = 10, DL_E5M2 = 12 };
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_index;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* NULL strides mean row-major */
    uint64_t byte_offset;
} dl_tensor;

/* In a capsule named "dltensor_versioned". */
typedef struct dl_loan {
    uint32_t major, minor;
    void *context;
    void (*end)(struct dl_loan *);
    uint64_t flags;
    dl_tensor tensor;
} dl_loan;

/* From before version 1, in a capsule named "dltensor". */
typedef struct dl_old_loan {
    dl_tensor tensor;
    void *context;
    void (*end)(struct dl_old_loan *);
} dl_old_loan;

/* A class's __dlpack_c_exchange_api__. Its functions return 0, or -1 with an exception set. */
typedef struct dl_exchange {
    uint32_t major, minor;
    const struct dl_exchange *earlier;
    void *allocate;
    int (*lend)(void *object, dl_loan **out);
    void *adopt, *glance;
    int (*current_stream)(int32_t device_type, int32_t device_index, void **out);
} dl_exchange;

#endif
