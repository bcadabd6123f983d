#include "rig.h"

#include <stdlib.h>

rig rig_prepare(const player *me)
{
    const char *const files[] = {"libcuda.so.1", "libacl_rt.so", "libnccl.so.2", "libhccl.so"};
    const plait_device_kind motley[] = {PLAIT_DEVICE_CUDA, PLAIT_DEVICE_HOST, PLAIT_DEVICE_ASCEND};
    const setup which = me->variant;
    const plait_device_kind device_kind = which == MOTLEY                     ? motley[me->rank % 3]
                                          : which == HCCL || which == ONE_NPU ? PLAIT_DEVICE_ASCEND
                                                                              : PLAIT_DEVICE_CUDA;
    rig r = {.options = PLAIT_COMM_OPTIONS_INIT};
    if (device_kind == PLAIT_DEVICE_HOST)
        return r;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        use_double(files[i]);
    OK(plait_device_get(device_kind, which == ONE_GPU || which == ONE_NPU ? 0 : me->rank,
                        &r.device));
    r.options.device = which == UNDECLARED ? NULL : r.device;
    return r;
}

rig rig_open(const player *me)
{
    rig r = rig_prepare(me);
    r.comm = join_new(me, &r.options);
    OK(plait_stream_create(r.device, &r.stream));
    return r;
}

void rig_close(rig *r)
{
    OK(plait_stream_destroy(r->stream));
    OK(plait_comm_destroy(r->comm));
    if (r->device == NULL)
        return;
    /* A request that has just failed may hold the communicator a little longer. */
    EVENTUALLY(plait_device_reset(r->device) == PLAIT_OK);
    EVENTUALLY(double_live_objects() == 0);
}

call rig_call(const rig *r, kind which, size_t count)
{
    call c = plain_call(which, count);
    c.device = r->device;
    return c;
}

float *floats_on(plait_device *device, size_t count, float value)
{
    float *values = allocate(count, sizeof(float)), *floats;
    const size_t bytes = count * sizeof(float);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    OK(plait_device_alloc(device, bytes, PLAIT_PAGES_NORMAL_ONLY, (void **)&floats));
    OK(plait_device_copy(device, floats, bytes, values, bytes, PLAIT_COPY_AUTO, NULL));
    free(values);
    return floats;
}

void check_floats(plait_device *device, const float *floats, size_t count, float value)
{
    float *values = allocate(count, sizeof(float));
    const size_t bytes = count * sizeof(float);
    OK(plait_device_copy(device, values, bytes, floats, bytes, PLAIT_COPY_AUTO, NULL));
    for (size_t i = 0; i < count; i++)
        if (values[i] != value)
            FAIL("element %zu is %g, not %g", i, values[i], value);
    free(values);
}
