/* Ascend's notifies: under their internal names in libruntime.so, else under the public ones. */
#include "doubles/acl.h"

typedef struct notify {
    bool is_set; /* under the machine's lock */
} notify;

static void set(queue *q, void *argument)
{
    (void)q;
    machine_lock();
    (*(notify **)argument)->is_set = true;
    machine_unlock();
}

static void wait_and_clear(queue *q, void *argument)
{
    notify *n = *(notify **)argument;
    machine_lock();
    while (!queue_has_stopped(q) && !n->is_set)
        machine_wait(NEVER);
    if (!queue_has_stopped(q))
        n->is_set = false;
    machine_unlock();
}

#ifdef INTERNAL_NAMES
#define CREATE rtNotifyCreate(int32_t device, void **handle)
#define CREATE_IS_SOUND (device == here()->index)
#define DESTROY rtNotifyDestroy
#define RECORD rtNotifyRecord
#define WAIT rtNotifyWait(void *handle, void *stream)
#define WAIT_IS_SOUND true
#else
#define CREATE aclrtCreateNotify(void **handle, uint64_t flags)
#define CREATE_IS_SOUND (flags == 0)
#define DESTROY aclrtDestroyNotify
#define RECORD aclrtRecordNotify
#define WAIT aclrtWaitAndResetNotify(void *handle, void *stream, uint32_t seconds)
#define WAIT_IS_SOUND (seconds == 0) /* any other would make the stream fail, in time */
#endif

int CREATE
{
    ADMIT(true);
    REQUIRE(CREATE_IS_SOUND, BAD_VALUE);
    *handle = object_new(sizeof(notify));
    return 0;
}

int DESTROY(void *handle)
{
    ADMIT(true);
    object_free(handle);
    return 0;
}

int RECORD(void *handle, void *stream)
{
    ADMIT_ON(stream, q);
    queue_add(q, set, &handle, sizeof(handle));
    return 0;
}

int WAIT
{
    ADMIT_ON(stream, q);
    REQUIRE(WAIT_IS_SOUND, BAD_VALUE);
    queue_add(q, wait_and_clear, &handle, sizeof(handle));
    return 0;
}
