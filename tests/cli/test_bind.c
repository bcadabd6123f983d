/* Binding on machines larger than the one at hand, described by a made-up sysfs. */
#include "launch/bind.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static char system_dir[64];
static topology machine;

static int make_system_dir(void **state)
{
    (void)state;
    snprintf(system_dir, sizeof(system_dir), "/tmp/plait-bind-XXXXXX");
    return mkdtemp(system_dir) == NULL;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static int remove_system_dir(void **state)
{
    (void)state;
    return nftw(system_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static FILE *create(const char *name)
{
    char path[256];
    snprintf(path, sizeof(path), "%s/%s", system_dir, name);
    for (char *slash = path + strlen(system_dir); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    return file;
}

static void describe_nodes(const char *online, int count, const char *const cpus[])
{
    FILE *file = create("node/online");
    fprintf(file, "%s\n", online);
    fclose(file);
    for (int node = 0; node < count; node++) {
        char name[64];
        snprintf(name, sizeof(name), "node/node%d/cpulist", node);
        file = create(name);
        fprintf(file, "%s\n", cpus[node]);
        fclose(file);
    }
}

/* Core c is CPUs c and c + cores, as on most x86 machines. */
static void describe_hyperthreads(int cores)
{
    for (int cpu = 0; cpu < 2 * cores; cpu++) {
        char name[64];
        snprintf(name, sizeof(name), "cpu/cpu%d/topology/thread_siblings_list", cpu);
        FILE *file = create(name);
        fprintf(file, "%d,%d\n", cpu % cores, cpu % cores + cores);
        fclose(file);
    }
}

static void read_machine(int first_cpu, int last_cpu)
{
    cpu_mask allowed = {0};
    for (int cpu = first_cpu; cpu <= last_cpu; cpu++)
        mask_add(&allowed, cpu);
    topology_read(system_dir, &allowed, &machine);
}

/* Each rank's CPUs, as "0 1 | 2 3". */
static const char *shares(int ranks)
{
    static char text[512];
    FILE *out = fmemopen(text, sizeof(text), "w");
    assert_non_null(out);
    for (int rank = 0; rank < ranks; rank++) {
        const cpu_mask share = bind_share(&machine, rank, ranks);
        fputs(rank > 0 ? " |" : "", out);
        for (int cpu = 0; cpu < MAX_CPUS; cpu++)
            if (mask_has(&share, cpu))
                fprintf(out, " %d", cpu);
    }
    fclose(out);
    return text + 1;
}

static void without_sysfs_each_cpu_is_a_core(void **state)
{
    (void)state;
    read_machine(2000, 2003);
    assert_string_equal(shares(2), "2000 2001 | 2002 2003");
}

static void hyperthreads_stay_together(void **state)
{
    (void)state;
    describe_hyperthreads(4);
    read_machine(0, 7);
    assert_string_equal(shares(2), "0 1 4 5 | 2 3 6 7");
    assert_string_equal(shares(3), "0 4 | 1 5 | 2 6");
}

static void extra_ranks_spread_evenly(void **state)
{
    (void)state;
    describe_hyperthreads(2);
    read_machine(0, 3);
    assert_string_equal(shares(5), "0 2 | 0 2 | 0 2 | 1 3 | 1 3");
}

static void only_allowed_cpus_are_used(void **state)
{
    (void)state;
    describe_hyperthreads(4);
    read_machine(1, 5);
    assert_string_equal(shares(4), "1 5 | 2 | 3 | 4");
}

static void no_share_straddles_nodes(void **state)
{
    (void)state;
    describe_nodes("0-1", 2, (const char *[]){"0,2,4,6,8,10", "1,3,5,7,9,11"});
    read_machine(0, 11);
    assert_string_equal(shares(2), "0 2 4 6 8 10 | 1 3 5 7 9 11");
    assert_string_equal(shares(3), "0 2 4 | 6 8 10 | 1 3 5");
}

static void few_ranks_take_several_nodes(void **state)
{
    (void)state;
    describe_nodes("0-4", 5, (const char *[]){"0-1", "", "2-3", "4-5", "6-7"});
    read_machine(0, 7);
    assert_int_equal(machine.nodes, 4);
    assert_string_equal(shares(2), "0 1 2 3 | 4 5 6 7");
}

static void shares_are_equal_and_apart_for_any_count(void **state)
{
    (void)state;
    enum { CORES = 64 };
    describe_hyperthreads(CORES);
    describe_nodes("0-2", 3, (const char *[]){"0-4,64-68", "5-39,69-103", "40-63,104-127"});
    read_machine(0, 2 * CORES - 1);
    for (int ranks = 1; ranks <= 3 * CORES; ranks++) {
        int users[2 * CORES] = {0}, first_size = 0;
        for (int rank = 0; rank < ranks; rank++) {
            const cpu_mask share = bind_share(&machine, rank, ranks);
            const int size = CPU_COUNT_S(sizeof(share), share.bits);
            first_size = rank == 0 ? size : first_size;
            assert_true(size >= 2 && size == first_size);
            for (int cpu = 0; cpu < 2 * CORES; cpu++)
                users[cpu] += mask_has(&share, cpu);
        }
        for (int cpu = 0; cpu < 2 * CORES; cpu++)
            assert_in_range(users[cpu], ranks / CORES, (ranks + CORES - 1) / CORES);
    }
}

#define BIND_TEST(name) cmocka_unit_test_setup_teardown(name, make_system_dir, remove_system_dir)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BIND_TEST(without_sysfs_each_cpu_is_a_core),
        BIND_TEST(hyperthreads_stay_together),
        BIND_TEST(extra_ranks_spread_evenly),
        BIND_TEST(only_allowed_cpus_are_used),
        BIND_TEST(no_share_straddles_nodes),
        BIND_TEST(few_ranks_take_several_nodes),
        BIND_TEST(shares_are_equal_and_apart_for_any_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
