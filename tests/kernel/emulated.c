/* The checks without cmocka, for emulated.sh. The first argument is the set that this CPU should
 * get unasked; the rest are sets that it should be refused. */
#include "checks.h"
#include "kernel/kernel.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s BEST_SET [MISSING_SET...]\n", argv[0]);
        return 2;
    }
    if (strcmp(kernel_selected(), argv[1]) != 0) {
        fprintf(stderr, "%s was chosen instead of %s\n", kernel_selected(), argv[1]);
        return 1;
    }
    for (int i = 2; i < argc; i++) {
        if (kernel_select(argv[i])) {
            fprintf(stderr, "%s was accepted on a CPU that lacks it\n", argv[i]);
            return 1;
        }
    }

    int failed = 0;
    for (int i = 0; i < CHECK_COUNT; i++) {
        const bool passed = check_passes(&checks[i]);
        printf("%-4s %s: %s\n", passed ? "ok" : "FAIL", argv[1], checks[i].name);
        failed += !passed;
    }
    return failed != 0;
}
