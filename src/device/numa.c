#include "device/numa.h"

#include "base/text.h"
#include "base/util.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define NODES "/sys/devices/system/node/"

/* Reads a list like "0-3,8". The same kind of set serves for cores and for nodes. */
static bool read_set(const char *path, cpu_set_t *set)
{
    char text[4096];
    if (!text_read_file(path, text, sizeof(text)))
        return false;
    CPU_ZERO(set);
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        const unsigned long first = strtoul(at, &at, 10);
        const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long i = first; i <= last && i < CPU_SETSIZE; i++)
            CPU_SET(i, set);
    }
    return true;
}

int numa_nodes(int *nodes, int capacity)
{
    cpu_set_t present, allowed;
    int count = 0;
    if (read_set(NODES "has_memory", &present)) {
        if (syscall(SYS_get_mempolicy, NULL, &allowed, CPU_SETSIZE, NULL, MPOL_F_MEMS_ALLOWED) == 0)
            CPU_AND(&present, &present, &allowed);
        for (int node = 0; node < CPU_SETSIZE && count < capacity; node++)
            if (CPU_ISSET(node, &present))
                nodes[count++] = node;
    }
    if (count == 0)
        nodes[count++] = 0;
    return count;
}

static size_t bytes_after(const char *text, const char *field)
{
    const char *at = strstr(text, field);
    return at != NULL ? strtoull(at + strlen(field), NULL, 10) * KIB : 0;
}

numa_memory numa_node_memory(int node)
{
    char path[64], text[512];
    snprintf(path, sizeof(path), NODES "node%d/meminfo", node);
    if (text_read_file(path, text, sizeof(text)))
        return (numa_memory){bytes_after(text, "MemTotal:"), bytes_after(text, "MemFree:")};
    struct sysinfo machine = {0};
    sysinfo(&machine);
    return (numa_memory){machine.totalram * machine.mem_unit, machine.freeram * machine.mem_unit};
}

bool numa_keep_cores(int node, cpu_set_t *cores)
{
    char path[64];
    cpu_set_t kept;
    snprintf(path, sizeof(path), NODES "node%d/cpulist", node);
    if (!read_set(path, &kept))
        return false;
    CPU_AND(&kept, &kept, cores);
    if (CPU_COUNT(&kept) > 0)
        *cores = kept;
    return CPU_COUNT(&kept) > 0;
}

/* A preference, since a hard binding ends in the OOM killer rather than in an error. A sandbox may
 * refuse it, and the memory then works all the same. */
void numa_place(void *memory, size_t bytes, int node)
{
    cpu_set_t nodes;
    CPU_ZERO(&nodes);
    CPU_SET(node, &nodes);
    syscall(SYS_mbind, memory, bytes, MPOL_PREFERRED, &nodes, CPU_SETSIZE, 0);
}
