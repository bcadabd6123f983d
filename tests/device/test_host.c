/* What only the host back end does, as the kernel sees it. */
#include "conformance.h"
#include "support/probe.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static size_t huge_bytes(void)
{
    return KIB * (read_field("/proc/self/smaps_rollup", "AnonHugePages:", 10) +
                  read_field("/proc/self/smaps_rollup", "Private_Hugetlb:", 10));
}

static size_t huge_bytes_given(size_t bytes, plait_pages pages)
{
    void *memory;
    OK(plait_device_alloc(NULL, bytes, pages, &memory));
    memset(memory, 1, bytes);
    const size_t with = huge_bytes();
    OK(plait_device_free(memory));
    return with - huge_bytes();
}

static void page_policies_are_kept(player *me)
{
    (void)me;
    CHECK_EQUAL(huge_bytes_given(8 * MIB, PLAIT_PAGES_NORMAL_ONLY), 0);
    CHECK_EQUAL(huge_bytes_given(MIB, PLAIT_PAGES_HUGE_FIRST), 0);

    void *probe;
    const plait_status status = plait_device_alloc(NULL, 4 * MIB, PLAIT_PAGES_HUGE_ONLY, &probe);
    if (status != PLAIT_OK) { /* the machine has none to give */
        FAILS(status, PLAIT_ERR_NOMEM, "huge pages");
        return;
    }
    OK(plait_device_free(probe));
    CHECK_EQUAL(huge_bytes_given(1, PLAIT_PAGES_HUGE_ONLY), 2 * MIB);
    CHECK_EQUAL(huge_bytes_given(3 * MIB, PLAIT_PAGES_HUGE_ONLY), 4 * MIB);
}

static void only_huge_first_falls_back(player *me)
{
    (void)me;
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    const size_t bytes = (read_field("/proc/meminfo", "HugePages_Free:", 10) + 1) * 2 * MIB;
    void *memory;
    FAILS(plait_device_alloc(NULL, bytes, PLAIT_PAGES_HUGE_ONLY, &memory), PLAIT_ERR_NOMEM,
          "vm.nr_hugepages");
    OK(plait_device_alloc(NULL, bytes, PLAIT_PAGES_HUGE_FIRST, &memory));
    OK(plait_device_free(memory));
}

static void memory_prefers_its_devices_node(player *me)
{
    (void)me;
    int count;
    OK(plait_device_count(PLAIT_DEVICE_HOST, &count));
    CHECK(me->variant == 0 || count == me->variant);
    for (int i = 0; i < count; i++) {
        plait_device *device;
        int64_t node;
        OK(plait_device_get(PLAIT_DEVICE_HOST, i, &device));
        OK(plait_device_property(device, PLAIT_PROPERTY_CHIP, &node));
        CHECK(strcmp(plait_device_model(device), text("NUMA node %d", (int)node)) == 0);

        void *memory = new_memory(device, KIB);
        int policy;
        cpu_set_t nodes;
        /* A sandbox that refuses this has refused the placing too. */
        if (syscall(SYS_get_mempolicy, &policy, &nodes, CPU_SETSIZE, memory, MPOL_F_ADDR) == 0)
            CHECK(policy == MPOL_PREFERRED && CPU_COUNT(&nodes) == 1 && CPU_ISSET(node, &nodes));
        OK(plait_device_free(memory));
    }
}

static void a_bad_number_of_devices_is_refused(player *me)
{
    (void)me;
    plait_stream *stream;
    FAILS(plait_stream_create(NULL, &stream), PLAIT_ERR_ARG, "PLAIT_HOST_DEVICES", "1 to 64");
}

static void unmapped_memory_is_not_pinned(player *me)
{
    (void)me;
    const size_t page = sysconf(_SC_PAGESIZE);
    char *memory = allocate_shared(2 * page);
    OK(plait_device_check(NULL));
    munmap(memory + page, page);
    FAILS(plait_pin(NULL, memory + 1, page, NULL), PLAIT_ERR_ARG, "not all mapped");
    OK(plait_pin(NULL, memory + 1, page - 1, NULL));
    OK(plait_unpin(memory + 1));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(page_policies_are_kept),
        ALONE(only_huge_first_falls_back),
        ALONE(memory_prefers_its_devices_node),
        ALONE(memory_prefers_its_devices_node, .variant = 5, .env = {"PLAIT_HOST_DEVICES=5"}),
        ALONE(a_bad_number_of_devices_is_refused, .env = {"PLAIT_HOST_DEVICES=65"}),
        ALONE(a_bad_number_of_devices_is_refused, .env = {"PLAIT_HOST_DEVICES=0"}),
        ALONE(unmapped_memory_is_not_pinned),
    };
    return RUN_JOBS(tests, argv);
}
