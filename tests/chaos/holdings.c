#include "holdings.h"

#include "support/player.h"
#include "support/probe.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Work in flight, and peers not yet known to be dead, add to a sample; so only the least of many
 * counts. The first window is for warming up, and the second sets the standard. */
enum { WINDOW = 25 };

const char *const holding_names[] = {"descriptors", "threads",   "mappings",
                                     "heap KiB",    "large KiB", "resident KiB"};

/* What links that open on first use, and the scratch that products keep, may add later. */
static const long slack[HOLDING_COUNT] = {16, 3, 60, 1024, 32768, 32768};

static long at_first[HOLDING_COUNT];

static long measure(holding which)
{
    switch (which) {
    case DESCRIPTORS:
        return count_descriptors();
    case THREADS_HELD:
        return count_threads();
    case MAPPINGS:
        return count_lines("/proc/self/maps", "\n");
    case HEAP_KIB:
        return (long)(mallinfo2().uordblks / KIB);
    case LARGE_KIB:
        return (long)(mallinfo2().hblkhd / KIB);
    default:
        return (long)read_field("/proc/self/status", "VmRSS:", 10);
    }
}

void holdings_disable_malloc_caches(char **argv)
{
    static const char setting[] = "glibc.malloc.tcache_count=0";
    const char *now = getenv("GLIBC_TUNABLES");
    if (now != NULL && strcmp(now, setting) == 0)
        return;
    setenv("GLIBC_TUNABLES", setting, true);
    CHECK(execv("/proc/self/exe", argv) == 0);
}

void holdings_begin(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 * MIB); /* keeps that scratch from hiding small leaks */
    plait_comm *alone;
    OK(plait_comm_init_all(1, NULL, &alone));
    OK(plait_comm_destroy(alone));
    for (holding h = 0; h < HOLDING_COUNT; h++)
        at_first[h] = measure(h);
}

void holdings_sample(trend *out)
{
    static trend so_far;
    static long least[HOLDING_COUNT];
    for (holding h = 0; h < HOLDING_COUNT; h++) {
        const long now = measure(h);
        least[h] = so_far.samples % WINDOW == 0 || now < least[h] ? now : least[h];
    }
    if (++so_far.samples % WINDOW != 0 || so_far.samples == WINDOW)
        return;
    if (so_far.samples == 2 * WINDOW)
        memcpy(so_far.early, least, sizeof(least));
    memcpy(so_far.late, least, sizeof(least));
    for (holding h = 0; h < HOLDING_COUNT; h++)
        if (least[h] > so_far.early[h] + slack[h])
            FAIL("%s grew from %ld to %ld in %d groups", holding_names[h], so_far.early[h],
                 least[h], so_far.samples);
    *out = so_far;
}

void holdings_check_released(int peers)
{
    enum { MOST_DESCRIPTORS_PER_PEER = 6, OWN_ARENAS = 1, MOST_HEAP_KIB_PER_PROCESS = 128 };
    note("looking for leaks with %d peers: %ld descriptors against %ld at first, and %ld KiB of "
         "heap against %ld",
         peers, measure(DESCRIPTORS), at_first[DESCRIPTORS], measure(HEAP_KIB), at_first[HEAP_KIB]);
    EVENTUALLY(measure(DESCRIPTORS) <=
               at_first[DESCRIPTORS] + OWN_ARENAS + peers * MOST_DESCRIPTORS_PER_PEER);
    EVENTUALLY(measure(THREADS_HELD) <= at_first[THREADS_HELD] + 2); /* progress, and products */
    EVENTUALLY(measure(HEAP_KIB) <= at_first[HEAP_KIB] + (1 + peers) * MOST_HEAP_KIB_PER_PROCESS);
    EVENTUALLY(measure(LARGE_KIB) <= at_first[LARGE_KIB] + slack[LARGE_KIB]);
    EVENTUALLY(count_lines("/proc/self/maps", "plait-board") == 0);
    EVENTUALLY(count_lines("/proc/self/maps", "plait-rings") <= peers);
    EVENTUALLY(count_lines("/proc/self/maps", "plait-mem") <= OWN_ARENAS + peers);
    CHECK_EQUAL(count_lines("/proc/self/maps", "/dev/shm"), 0);
}
