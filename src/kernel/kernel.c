#include "kernel/fp_mode.h"
#include "kernel/set.h"

#include <string.h>

void kernel_fold(const fold *job)
{
    const fp_mode callers = fp_mode_reset();
    kernel_plain.fold(job);
    fp_mode_restore(callers);
}

void kernel_copy_streaming(void *dst, const void *src, size_t bytes)
{
    kernel_plain.copy_streaming(dst, src, bytes);
}

bool kernel_select(const char *name)
{
    return strcmp(name, "auto") == 0 || strcmp(name, kernel_plain.name) == 0;
}

const char *kernel_selected(void)
{
    return kernel_plain.name;
}

const char *kernel_available(int index)
{
    return index == 0 ? kernel_plain.name : NULL;
}
