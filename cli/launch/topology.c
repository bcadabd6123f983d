#include "topology.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Reads a list such as "0-3,8" from the named file. A missing file is an empty list. */
__attribute__((format(printf, 1, 2))) static cpu_mask read_list(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list values;
    va_start(values, path_format);
    vsnprintf(path, sizeof(path), path_format, values);
    va_end(values);

    cpu_mask list = {0};
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return list;
    char text[4096];
    const ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';

    for (char *next = text; isdigit((unsigned char)*next); next += *next == ',') {
        const long first = strtol(next, &next, 10);
        const long last = *next == '-' ? strtol(next + 1, &next, 10) : first;
        for (long member = first; member <= last && member < MAX_CPUS; member++)
            mask_add(&list, (int)member);
    }
    return list;
}

/* Takes out of `pool` the members of `wanted`, and returns them. */
static cpu_mask take(cpu_mask *pool, const cpu_mask *wanted)
{
    cpu_mask taken;
    CPU_AND_S(sizeof(taken), taken.bits, pool->bits, wanted->bits);
    CPU_XOR_S(sizeof(taken), pool->bits, pool->bits, taken.bits);
    return taken;
}

static int members(const cpu_mask *mask)
{
    return CPU_COUNT_S(sizeof(*mask), mask->bits);
}

static void add_core(topology *machine, const cpu_mask *threads)
{
    for (int cpu = 0, left = members(threads); left > 0; cpu++) {
        if (mask_has(threads, cpu)) {
            machine->threads[machine->cpus].cpu = (short)cpu;
            machine->threads[machine->cpus++].core = (short)machine->cores;
            left--;
        }
    }
    machine->cores++;
}

static void add_node(topology *machine, const char *system_dir, cpu_mask cpus)
{
    const int first_core = machine->cores;
    for (int cpu = 0, left = members(&cpus); left > 0; cpu++) {
        if (!mask_has(&cpus, cpu))
            continue;
        cpu_mask siblings =
            read_list("%s/cpu/cpu%d/topology/thread_siblings_list", system_dir, cpu);
        mask_add(&siblings, cpu);
        const cpu_mask threads = take(&cpus, &siblings);
        add_core(machine, &threads);
        left -= members(&threads);
    }
    if (machine->cores > first_core)
        machine->node_cores[machine->nodes++] = (short)(machine->cores - first_core);
}

void topology_read(const char *system_dir, const cpu_mask *allowed, topology *out)
{
    out->cpus = out->cores = out->nodes = 0;
    cpu_mask unplaced = *allowed;
    const cpu_mask nodes = read_list("%s/node/online", system_dir);
    /* The last node is whatever the others leave, which also covers kernels without NUMA. */
    for (int node = 0, left = members(&nodes); left > 1; node++) {
        if (mask_has(&nodes, node)) {
            const cpu_mask cpus = read_list("%s/node/node%d/cpulist", system_dir, node);
            add_node(out, system_dir, take(&unplaced, &cpus));
            left--;
        }
    }
    add_node(out, system_dir, unplaced);
}
