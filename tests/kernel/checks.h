/* What every instruction set must pass. It needs no test library, so it also runs cross-compiled.
 */
#ifndef TESTS_KERNEL_CHECKS_H
#define TESTS_KERNEL_CHECKS_H

#include <stdbool.h>

typedef struct check {
    const char *name;
    void (*run)(void);
} check;

enum { CHECK_COUNT = 12 };
extern const check checks[CHECK_COUNT];

/* Runs it on the selected set; failures are described on stderr. */
bool check_passes(const check *c);

#endif
