/* Vectors of VECTOR_BYTES bytes, which the including file defines. */
#ifndef KERNEL_VECTOR_TYPES_H
#define KERNEL_VECTOR_TYPES_H

#include <stdint.h>

/* UNROLLED goes before a loop over an array of vectors, to keep the array in registers. With
 * sanitizers' checks in them, all the specialised copies would take minutes to compile. */
#if defined(KERNEL_SANITIZED)
#define INLINE static inline
#define UNROLLED
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define NOINLINE static __attribute__((noinline))

typedef int8_t vi8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));

/* Lanes of any type. A cast between vectors keeps the bits. */
typedef vu32 vec;
typedef uint32_t half_vec __attribute__((vector_size(VECTOR_BYTES / 2)));

#endif
