/* Data between the host and the device, beside one pinned copy of as many bytes. */
#include "bench.h"

typedef struct staging {
    const rig *rig;
    unsigned char *memory, *pinned;
    size_t bytes;
} staging;

static void our_upload(void *work)
{
    const staging *s = work;
    if (s->rig->me->rank == 0)
        OK(plait_device_copy(s->rig->device, s->memory, s->bytes, s->pinned, s->bytes,
                             PLAIT_COPY_HOST_TO_DEVICE, s->rig->stream));
}

static void plain_upload(void *work)
{
    const staging *s = work;
    if (s->rig->me->rank == 0)
        plain_copy(s->rig, s->memory, s->pinned, s->bytes);
}

static void our_broadcast(void *work)
{
    const staging *s = work;
    OK(plait_broadcast(s->rig->comm, s->memory, s->memory, s->bytes, PLAIT_U8, 0, s->rig->stream));
}

/* What a broadcast must do at the least: one rank's download, and the other's upload. */
static void plain_both_ways(void *work)
{
    const staging *s = work;
    if (s->rig->me->rank == 0)
        plain_copy(s->rig, s->pinned, s->memory, s->bytes);
    else
        plain_copy(s->rig, s->memory, s->pinned, s->bytes);
}

/* What the host alone takes, which the copies to and from the device should hide behind. */
static void broadcast_on_host(void *work)
{
    const staging *s = work;
    OK(plait_broadcast(s->rig->comm, s->pinned, s->pinned, s->bytes, PLAIT_U8, 0, NULL));
}

void bench_staging(const rig *r)
{
    const size_t bytes = is_rehearsal ? 64 * KIB : 256 * MIB;
    staging s = {r, new_memory(r->device, bytes), new_pinned(r->device, bytes), bytes};
    fill_pattern(s.pinned, bytes, r->me->rank);
    compare(r, "copy to the device, 256 MiB", 0.85, our_upload, plain_upload, &s);
    compare(r, "staged broadcast, 256 MiB", 0.85, our_broadcast, plain_both_ways, &s);
    fill_pattern(s.pinned, bytes, 0);
    check_holds(r->device, s.memory, s.pinned, bytes);
    compare(r, "the same, beside plait on host memory", 0.85, our_broadcast, broadcast_on_host, &s);
    OK(plait_device_free(s.memory));
    OK(plait_pinned_free(s.pinned));
}
