#include "collective/ondevice/staging.h"

#include "base/process.h"
#include "collective/workspace.h"
#include "device/stream.h"

/* Guards the lists, and in each its holders and kits. It is never held across a vendor's call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static list named;
static list lost; /* those that a device may yet use */

static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    named = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static staging *hold_locked(plait_device *device, const char *name)
{
    list_each (staging, s, &named) {
        if (s->device == device && strcmp(s->name, name) == 0) {
            s->holders++;
            return s;
        }
    }
    staging *s = allocate(sizeof(*s));
    if (s == NULL)
        return NULL;
    *s = (staging){.device = device, .holders = 1, .queueing = PTHREAD_MUTEX_INITIALIZER};
    memcpy(s->name, name, sizeof(s->name));
    if (*name != '\0')
        list_append(&named, &s->node);
    return s;
}

plait_status staging_of(plait_comm *comm, plait_device *device, staging **out)
{
    staging **own = &comm->workspace->crew.staging;
    const plait_device *settled = *own != NULL                          ? (*own)->device
                                  : device_is_accelerator(comm->device) ? comm->device
                                                                        : device;
    if (settled != device)
        return fail(PLAIT_ERR_ARG,
                    "this communicator works on %s, not %s; create one for each device",
                    settled->name, device->name);
    if (*own == NULL) {
        pthread_mutex_lock(&lock);
        *own = hold_locked(device, comm->buffer_name);
        pthread_mutex_unlock(&lock);
    }
    *out = *own;
    return *own != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
}

/* The first to come wins. With a NULL offer it makes one. */
static plait_status settle_stream(staging *s, plait_stream *offered)
{
    pthread_mutex_lock(&s->queueing);
    plait_status status = PLAIT_OK;
    if (s->stream == NULL && offered == NULL)
        status = plait_stream_create(s->device, &s->stream);
    else if (s->stream == NULL) /* wrapping adds a reference */
        status = plait_stream_wrap(
            s->device, device_is_accelerator(s->device) ? plait_stream_native(offered) : offered,
            &s->stream);
    pthread_mutex_unlock(&s->queueing);
    return status;
}

plait_status staging_make_stream(staging *s)
{
    return settle_stream(s, NULL);
}

plait_status staging_make_area(staging *s)
{
    pthread_mutex_lock(&s->queueing);
    const plait_status status =
        s->area != NULL ? PLAIT_OK
                        : plait_pinned_alloc(s->device, STAGING_AREA_BYTES, (void **)&s->area);
    pthread_mutex_unlock(&s->queueing);
    return status;
}

/* ---- Kits ---- */

static void kit_free(kit *k)
{
    plait_stream_destroy(k->stream);
    plait_event_destroy(k->event);
    plait_pinned_free(k->mirror);
    counter_release(k->reached);
    counter_release(k->gate);
    free(k);
}

/* Mirrors come in powers of two, so messages of all sizes need at most twice the largest. */
static size_t mirror_class(size_t bytes)
{
    return bytes == 0 ? 0 : round_up_to_power_of_two(max_size(bytes, 64 * KIB));
}

static plait_status kit_create(plait_device *device, size_t mirror_bytes, kit **out)
{
    kit *k = allocate(sizeof(*k));
    if (k == NULL)
        return PLAIT_ERR_NOMEM;
    k->mirror_bytes = mirror_bytes;
    failure first = {0};
    failure_keep(&first, counter_create(device, &k->reached));
    if (first.status == PLAIT_OK)
        failure_keep(&first, counter_create(device, &k->gate));
    if (first.status == PLAIT_OK)
        failure_keep(&first, plait_event_create(device, &k->event));
    if (first.status == PLAIT_OK)
        failure_keep(&first, plait_pinned_alloc(device, mirror_bytes, (void **)&k->mirror));
    if (first.status == PLAIT_OK)
        *out = k;
    else
        kit_free(k);
    return failure_raise(&first);
}

plait_status kit_take(staging *s, size_t mirror_bytes, kit **out)
{
    const size_t wanted = mirror_class(mirror_bytes);
    *out = NULL;
    pthread_mutex_lock(&lock);
    list_each (kit, k, &s->idle_kits) {
        if (k->mirror_bytes == wanted) {
            list_remove(&k->node);
            *out = k;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return *out != NULL ? PLAIT_OK : kit_create(s->device, wanted, out);
}

void kit_return(staging *s, kit *k, bool has_passed)
{
    if (has_passed) {
        counter_set(k->reached, 0);
        counter_set(k->gate, 0);
    }
    pthread_mutex_lock(&lock);
    list_append(has_passed ? &s->idle_kits : &s->lost_kits, &k->node);
    pthread_mutex_unlock(&lock);
}

/* ---- Letting go ---- */

static void *free_staging(void *argument)
{
    staging *s = argument;
    list_each (kit, k, &s->idle_kits)
        kit_free(k);
    plait_stream_destroy(s->stream);
    plait_pinned_free(s->area);
    free(s);
    return NULL;
}

void staging_release(staging *s, bool may_wait)
{
    if (s == NULL)
        return;
    pthread_mutex_lock(&lock);
    const bool was_last = --s->holders == 0;
    const bool is_lost = !list_empty(&s->lost_kits);
    if (was_last)
        list_remove(&s->node);
    if (was_last && is_lost)
        list_append(&lost, &s->node);
    pthread_mutex_unlock(&lock);
    if (!was_last || is_lost)
        return;
    pthread_t thread;
    if (thread_start("plait-staging", free_staging, s, &thread) == PLAIT_OK)
        thread_see_off(thread, may_wait);
    else if (may_wait)
        free_staging(s);
}

/* ---- The public calls ---- */

static plait_status settle_comm_stream(plait_comm *comm, plait_stream *offered, plait_stream **out)
{
    plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return status;
    staging *s = comm->workspace->crew.staging;
    plait_device *device = offered != NULL ? plait_stream_device(offered)
                           : s != NULL     ? s->device
                                           : comm->device;
    if ((status = device_resolve(&device)) == PLAIT_OK)
        status = staging_of(comm, device, &s);
    if (status == PLAIT_OK && (status = settle_stream(s, offered)) == PLAIT_OK)
        *out = s->stream;
    return status;
}

plait_status plait_comm_set_stream(plait_comm *comm, plait_stream *stream)
{
    const plait_status status = stream_check(stream);
    return api_result(__func__,
                      status == PLAIT_OK ? settle_comm_stream(comm, stream, &stream) : status);
}

plait_status plait_comm_stream(plait_comm *comm, plait_stream **out)
{
    return api_result(__func__,
                      out == NULL ? fail_null("out") : settle_comm_stream(comm, NULL, out));
}
