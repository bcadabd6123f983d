/* Tells which device a pointer belongs to. The application may have loaded a vendor's library
 * without a word to plait, and may do so at any time; plait never loads one just to ask. */
#include "device/backend.h"

#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_bool accelerators_possible = true;

static int read_load_count(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

/* Loads those that have appeared in the process since the last look. */
static void follow_application(unsigned wanted_kinds)
{
    static _Atomic unsigned long long loads_seen;
    unsigned long long loads = 0;
    dl_iterate_phdr(read_load_count, &loads);
    if (loads == loads_seen)
        return;
    for (plait_device_kind kind = PLAIT_DEVICE_CUDA; kind < DEVICE_KINDS; kind++)
        if ((wanted_kinds >> kind & 1) && vendor_is_resident(backends[kind]->library))
            vendor_load(backends[kind]->library);
    loads_seen = loads;
}

static unsigned kinds_with_driver;

static bool any_is_live(void)
{
    return backend_is_live(PLAIT_DEVICE_CUDA) || backend_is_live(PLAIT_DEVICE_ASCEND);
}

static void survey_machine(void)
{
    for (plait_device_kind kind = PLAIT_DEVICE_CUDA; kind < DEVICE_KINDS; kind++)
        for (const char *const *file = backends[kind]->driver_files; *file != NULL; file++)
            kinds_with_driver |= (unsigned)(access(*file, F_OK) == 0) << kind;
    follow_application(~0U);
    if (kinds_with_driver != 0 || any_is_live())
        return;
    accelerators_possible = false;
    if (any_is_live()) /* another thread started one meanwhile */
        accelerators_possible = true;
}

/* The kernel reports a bad address where a load would fault. This call reads one word, and with no
 * waiters to wake or move it does nothing else. */
static bool cpu_can_read(const void *memory)
{
    const uintptr_t word = (uintptr_t)memory / 4 * 4;
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) >= 0 ||
           errno != EFAULT;
}

/* This thread's, else one that is open, else the first. */
static plait_device *likeliest_device(plait_device_kind kind)
{
    plait_device *device;
    if (plait_device_selected(kind, &device) == PLAIT_OK)
        return device;
    for (int i = 0; plait_device_get(kind, i, &device) == PLAIT_OK; i++)
        if (device->is_open)
            return device;
    plait_device_get(kind, 0, &device);
    return device;
}

/* The library is old, wants a current device, or has seen one fail. Host memory must keep working
 * then, and a device's must lead to that device's error rather than to a fault. */
static plait_device *find_unaided(plait_device_kind kind, const void *memory)
{
    plait_device *device = memory_owner(memory);
    if (device != NULL || cpu_can_read(memory))
        return device_is_accelerator(device) ? device : NULL;
    device = likeliest_device(kind);
    device_scope scope;
    if (device == NULL || device_enter(device, &scope) != PLAIT_OK)
        return device;
    const int index = backends[kind]->locate(memory);
    device_leave(&scope);
    if (index == LOCATED_ON_HOST)
        return NULL;
    if (index >= 0)
        plait_device_get(kind, index, &device);
    return device;
}

plait_device *accelerator_find(const void *memory)
{
    static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
    pthread_once(&surveyed, survey_machine);
    if (memory == NULL)
        return NULL;

    plait_device *device = NULL;
    for (plait_device_kind kind = PLAIT_DEVICE_CUDA; kind < DEVICE_KINDS && device == NULL;
         kind++) {
        if (!backend_is_live(kind) && (kinds_with_driver >> kind & 1))
            follow_application(kinds_with_driver);
        const int index = backend_is_live(kind) ? backends[kind]->locate(memory) : LOCATED_ON_HOST;
        if (index >= 0)
            plait_device_get(kind, index, &device);
        else if (index == LOCATED_NOWHERE)
            device = find_unaided(kind, memory);
    }
    return device;
}

plait_device *accelerator_selected(void)
{
    accelerator_of(NULL); /* surveys the machine */
    if (accelerators_possible)
        follow_application(kinds_with_driver);
    for (plait_device_kind kind = PLAIT_DEVICE_CUDA; kind < DEVICE_KINDS; kind++) {
        plait_device *device = NULL;
        int index = -1;
        if (backend_is_live(kind) && backends[kind]->selected(&index) == PLAIT_OK && index >= 0 &&
            plait_device_get(kind, index, &device) == PLAIT_OK)
            return device;
    }
    return NULL;
}

plait_status plait_device_of(const void *memory, plait_device **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    *out = memory_owner(memory);
    if (*out == NULL)
        *out = accelerator_of(memory);
    return PLAIT_OK;
}
