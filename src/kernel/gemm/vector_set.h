/* All of the vector kernels, as a gemm_set. */
#ifndef KERNEL_GEMM_VECTOR_SET_H
#define KERNEL_GEMM_VECTOR_SET_H

#include "kernel/gemm/vector_decode.h"
#include "kernel/gemm/vector_finish.h"
#include "kernel/gemm/vector_multiply.h"

#define VECTOR_SET(name)                                                                           \
    {                                                                                              \
        name, PANEL, WORD_INTEGERS, STRIP_ROWS, STREAMED_ROWS, vector_decode_row,                  \
            vector_decode_rows, vector_decode_columns, vector_decode_packed, vector_multiply,      \
            vector_multiply_packed, vector_finish                                                  \
    }

#endif
