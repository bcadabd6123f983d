/* Gives the ranks of a job devices of the doubles, as its variant says. */
#ifndef TESTS_ONDEVICE_RIG_H
#define TESTS_ONDEVICE_RIG_H

#include "doubles/use.h"
#include "support/job.h"
#include "support/trial.h"

typedef enum setup {
    NCCL,    /* a GPU each */
    HCCL,    /* an NPU each */
    ONE_GPU, /* for all */
    ONE_NPU,
    MOTLEY,     /* a GPU, the host, an NPU, and so on */
    UNDECLARED, /* a GPU each, but the communicator was not told */
} setup;

typedef struct rig {
    plait_device *device; /* NULL for a rank on the host */
    plait_comm_options options;
    plait_comm *comm;
    plait_stream *stream;
} rig;

/* Loads the doubles, and fills in the device and the options. */
rig rig_prepare(const player *me);

/* Also makes the communicator and the stream. */
rig rig_open(const player *me);

/* Checks that nothing of the vendors' is left. */
void rig_close(rig *r);

/* A sum of f32 on the rig's device. */
call rig_call(const rig *r, kind which, size_t count);

/* Device memory that holds `count` times `value`, and a check that it does. */
float *floats_on(plait_device *device, size_t count, float value);
void check_floats(plait_device *device, const float *floats, size_t count, float value);

#define RIGGED(function, count, where, which, ...)                                                 \
    JOB(function, count, where, .unjoined = true, .variant = (which), __VA_ARGS__)

#endif
