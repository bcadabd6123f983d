/* Tells which device a pointer belongs to. The application may have loaded a vendor's library
 * without a word to plait, and may do so at any time; plait never loads one just to ask. */
#include "device/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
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

/* The kernel reports a bad address where a load would fault. */
static bool cpu_can_read(const void *memory)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return true;
    const bool readable = write(ends[1], memory, 1) == 1 || errno != EFAULT;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

/* For an old library, or one whose device has failed. Host memory must keep working then, and a
 * device's must lead to that device's error rather than to a fault. */
static plait_device *find_unaided(plait_device_kind kind, const void *memory)
{
    plait_device *device = memory_owner(memory);
    if (device != NULL || cpu_can_read(memory))
        return device_is_accelerator(device) ? device : NULL;
    if (plait_device_selected(kind, &device) != PLAIT_OK)
        plait_device_get(kind, 0, &device);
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

plait_status plait_device_of(const void *memory, plait_device **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    *out = memory_owner(memory);
    if (*out == NULL)
        *out = accelerator_of(memory);
    return PLAIT_OK;
}
