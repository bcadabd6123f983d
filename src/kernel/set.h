/* What an instruction set supplies. */
#ifndef KERNEL_SET_H
#define KERNEL_SET_H

#include "kernel/kernel.h"

typedef struct kernel_set {
    const char *name;
    /* Runs in the default floating-point mode. */
    void (*fold)(const fold *job);
    void (*copy_streaming)(void *dst, const void *src, size_t bytes);
} kernel_set;

extern const kernel_set kernel_plain;

#endif
