#include "device/device.h"

#include "kernel/kernel.h"

void host_copy_streaming(const plait_copy *copies, size_t count)
{
    for (const plait_copy *c = copies; c < copies + count; c++)
        kernel_copy_streaming(c->to, c->from, c->bytes);
}
