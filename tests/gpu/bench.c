#include "bench.h"

#include "doubles/use.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 15 };

struct vendor_calls vendor;
bool is_rehearsal;

static void load_vendor(void)
{
    if (is_rehearsal) {
        use_double("libcuda.so.1");
        use_double("libcublas.so.13");
        use_double("libnccl.so.2");
    }
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY),
         *cublas = dlopen("libcublas.so.13", RTLD_LAZY);
    if (cublas == NULL)
        cublas = dlopen("libcublas.so.12", RTLD_LAZY);
    if (driver == NULL || cublas == NULL)
        FAIL("the benchmark needs libcuda.so.1, and cuBLAS 12 or 13 on LD_LIBRARY_PATH");
#define FROM_DRIVER(result, name, parameters) *(void **)&vendor.name = dlsym(driver, #name);
#define FROM_CUBLAS(result, name, parameters) *(void **)&vendor.name = dlsym(cublas, #name);
    CUDA_CALLS(FROM_DRIVER, FROM_DRIVER)
    CUBLAS_CALLS(FROM_CUBLAS)
}

void plain_copy(const rig *r, void *to, const void *from, size_t bytes)
{
    CHECK_EQUAL(
        vendor.cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, plait_stream_native(r->stream)),
        0);
}

/* Until the slower rank is done. */
static double seconds_for(const rig *r, void (*side)(void *), void *work)
{
    OK(plait_barrier(r->me->comm, NULL));
    const double start = seconds_now();
    side(work);
    OK(plait_stream_synchronize(r->stream));
    double seconds = seconds_now() - start;
    OK(plait_all_reduce(r->me->comm, &seconds, &seconds, 1, PLAIT_F64, PLAIT_MAX, NULL));
    return seconds;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count)
{
    qsort(values, count, sizeof(*values), by_value);
    return values[count / 2];
}

void compare(const rig *r, const char *name, double goal, void (*ours)(void *),
             void (*theirs)(void *), void *work)
{
    const int rounds = is_rehearsal ? 1 : ROUNDS;
    double own[ROUNDS], plain[ROUNDS], shares[ROUNDS];
    note("%s", name);
    for (int round = -1; round < rounds; round++) { /* the first warms up, and is overwritten */
        const int i = round < 0 ? 0 : round;
        plain[i] = seconds_for(r, theirs, work);
        own[i] = seconds_for(r, ours, work);
        shares[i] = plain[i] / own[i];
    }
    const double share = median(shares, rounds);
    if (r->me->rank == 0 && is_rehearsal)
        dprintf(STDOUT_FILENO, "%s: rehearsed in miniature\n", name);
    else if (r->me->rank == 0)
        dprintf(STDOUT_FILENO, "%-46s %9.3f %9.3f %5.0f%% %5.0f%% %s\n", name,
                1e3 * median(own, rounds), 1e3 * median(plain, rounds), 100 * share, 100 * goal,
                share >= goal ? "met" : "missed");
}

static void (*const parts[])(const rig *) = {bench_staging, bench_kv, bench_matmul};

static void run_part(player *me)
{
    load_vendor();
    rig r = {.me = me};
    OK(plait_device_get(PLAIT_DEVICE_CUDA, 0, &r.device));
    OK(plait_device_select(r.device));
    r.stream = new_stream(r.device);
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.device = r.device;
    r.comm = join_new(me, &options);
    if (me->rank == 0 && me->variant == 0 && !is_rehearsal)
        dprintf(STDOUT_FILENO, "%-46s %9s %9s %6s %6s\n", plait_device_model(r.device), "plait ms",
                "vendor ms", "speed", "goal");
    parts[me->variant](&r);
    OK(plait_comm_destroy(r.comm));
    OK(plait_stream_destroy(r.stream));
}

int main(int argc, char **argv)
{
    is_rehearsal = argc > 1 && strcmp(argv[1], "--doubles") == 0;
    bool passed = true;
    for (size_t part = 0; part < COUNT_OF(parts); part++)
        passed &= job_run(&(job){.body = run_part, .ranks = 2, .variant = (int)part});
    return !passed;
}
