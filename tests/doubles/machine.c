/* Devices, the threads bound to them, and planned failures. */
#include "doubles/parts.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static chip chips[DOUBLE_VENDORS][DOUBLE_DEVICES];
static _Thread_local chip *bound[DOUBLE_VENDORS];
static _Atomic long live_objects;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

typedef struct plan {
    char call[64];
    long calls, fail_at; /* the latter is a value of `calls`, or 0 */
    int code;
} plan;

static pthread_mutex_t planning = PTHREAD_MUTEX_INITIALIZER;
static plan plans[256], any_call;

void double_abort(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("test double: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

/* ---- Failures ---- */

static plan *plan_for(const char *call)
{
    for (plan *p = plans; p < plans + COUNT_OF(plans); p++) {
        if (*p->call == '\0')
            snprintf(p->call, sizeof(p->call), "%s", call);
        if (strcmp(p->call, call) == 0)
            return p;
    }
    double_abort("there are too many names of calls");
}

void double_fail(const char *call, long skip, int code)
{
    pthread_mutex_lock(&planning);
    plan *p = plan_for(call);
    p->fail_at = p->calls + skip + 1;
    p->code = code;
    pthread_mutex_unlock(&planning);
}

bool double_fail_any(long skip, int code)
{
    pthread_mutex_lock(&planning);
    const bool came_to_pass = any_call.fail_at > 0 && any_call.calls >= any_call.fail_at;
    any_call = (plan){.fail_at = skip + 1, .code = code};
    pthread_mutex_unlock(&planning);
    return came_to_pass;
}

long double_calls(const char *call)
{
    pthread_mutex_lock(&planning);
    const long calls = plan_for(call)->calls;
    pthread_mutex_unlock(&planning);
    return calls;
}

static int count_call(plan *p)
{
    return ++p->calls == p->fail_at ? p->code : 0;
}

int double_injected(const char *call)
{
    pthread_mutex_lock(&planning);
    const int by_name = count_call(plan_for(call)), by_number = count_call(&any_call);
    pthread_mutex_unlock(&planning);
    return by_name != 0 ? by_name : by_number;
}

void double_fault(double_vendor vendor, int device)
{
    machine_lock();
    chip_at(vendor, device)->has_fault = true;
    machine_announce();
    machine_unlock();
}

bool double_has_fault(double_vendor vendor, int device)
{
    return chip_at(vendor, device)->has_fault;
}

/* ---- Devices ---- */

chip *chip_at(double_vendor vendor, int index)
{
    return index >= 0 && index < DOUBLE_DEVICES ? &chips[vendor][index] : NULL;
}

chip *chip_current(double_vendor vendor)
{
    return bound[vendor] != NULL && bound[vendor]->references > 0 ? bound[vendor] : NULL;
}

int double_current_device(double_vendor vendor)
{
    const chip *c = chip_current(vendor);
    return c != NULL ? c->index : -1;
}

void chip_bind(double_vendor vendor, chip *c)
{
    bound[vendor] = c;
}

void chip_retain(chip *c)
{
    c->references++;
    live_objects++;
}

bool chip_release(chip *c)
{
    if (c->references == 0)
        return false;
    live_objects--;
    if (--c->references > 0)
        return true;
    /* A fault stops a real device at once, but here the work in hand must be let end. */
    const instant until = clock_now() + 5 * SECOND;
    machine_lock();
    while (c->has_fault && c->running > 0 && machine_wait(until))
        continue;
    machine_unlock();
    blocks_release_all(c);
    return true;
}

/* ---- Objects, and the lock ---- */

void objects_add(long count)
{
    live_objects += count;
}

/* They are listed, so that those stranded on a faulted device do not look like plait's leaks. */
typedef struct object {
    list_node node;
    max_align_t body[];
} object;

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
static list objects;

void *object_new(size_t bytes)
{
    object *fresh = calloc(1, sizeof(*fresh) + bytes);
    if (fresh == NULL)
        double_abort("out of memory");
    pthread_mutex_lock(&listing);
    list_append(&objects, &fresh->node);
    pthread_mutex_unlock(&listing);
    live_objects++;
    return fresh->body;
}

void object_free(void *body)
{
    object *old = CONTAINER_OF(body, object, body);
    pthread_mutex_lock(&listing);
    list_remove(&old->node);
    pthread_mutex_unlock(&listing);
    free(old);
    live_objects--;
}

long double_live_objects(void)
{
    return live_objects;
}

void machine_lock(void)
{
    pthread_mutex_lock(&lock);
}

void machine_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void machine_announce(void)
{
    pthread_cond_broadcast(&changed);
}

void machine_sleep_on(pthread_cond_t *other)
{
    pthread_cond_wait(other, &lock); /* NOLINT(bugprone-spuriously-wake-up-functions,cert-con*) */
}

bool machine_wait(instant until)
{
    const struct timespec when = clock_timespec(until);
    return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &when) == 0;
}

__attribute__((constructor)) static void at_load(void)
{
    for (int vendor = 0; vendor < DOUBLE_VENDORS; vendor++)
        for (int index = 0; index < DOUBLE_DEVICES; index++)
            chips[vendor][index] = (chip){.vendor = vendor, .index = index};
}
