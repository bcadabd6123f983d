/* The rest of Ascend's libruntime.so. */
#include "doubles/acl.h"

int rtGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value)
{
    ADMIT(false);
    REQUIRE(device < DOUBLE_DEVICES, BAD_DEVICE);
    if (module == 0 && info == 18)
        *value = 8 + device;
    else if ((module == 4 || module == 7) && info == 3)
        *value = module == 4 ? 24 : 48;
    else
        return BAD_VALUE;
    return 0;
}

static void run_graph(queue *q, void *argument)
{
    (void)q;
    ++**(_Atomic int **)argument;
}

/* Type 3 launches a task graph on a stream. Here a graph is a number, which it raises. */
int rtGeneralCtrl(uintptr_t *arguments, uint32_t count, uint32_t type)
{
    REQUIRE(type == 3 && count == 2, BAD_VALUE);
    ADMIT_ON((void *)arguments[1], q);
    queue_add(q, run_graph, arguments, sizeof(*arguments));
    return 0;
}
