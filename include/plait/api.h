/* What every public header needs. */
#ifndef PLAIT_API_H
#define PLAIT_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PLAIT_VERSION_MAJOR 0
#define PLAIT_VERSION_MINOR 1
#define PLAIT_VERSION_PATCH 0

/* A struct that may grow starts with its size. Its _INIT macro sets that, and zeroes the rest. */
/* clang-format off */
#ifdef __cplusplus
#define PLAIT_API extern "C" __attribute__((visibility("default")))
#define PLAIT_SIZED_(type) [] { type sized{}; sized.size = sizeof(type); return sized; }()
#else
#define PLAIT_API __attribute__((visibility("default")))
#define PLAIT_SIZED_(type) {.size = sizeof(type)}
#endif
/* clang-format on */

#endif
