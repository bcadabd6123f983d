/* Recovery keeps the links between survivors, and gives back everything else. */
#include "members.h"
#include "support/probe.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The inodes of this process's sockets and shared rings. A link made again would have a new one. */
typedef struct links {
    int count;
    unsigned long long inodes[256];
} links;

static void add_link(links *all, unsigned long long inode)
{
    CHECK(all->count < (int)COUNT_OF(all->inodes));
    all->inodes[all->count++] = inode;
}

static void add_sockets(links *all)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder != NULL);
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        if (fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 && S_ISSOCK(file.st_mode))
            add_link(all, file.st_ino);
    closedir(folder);
}

static void add_rings(links *all)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    for (char line[1024], inode[32]; fgets(line, sizeof(line), maps) != NULL;)
        if (strstr(line, "plait-rings") && sscanf(line, "%*s %*s %*s %*s %31s", inode) == 1)
            add_link(all, strtoull(inode, NULL, 10));
    fclose(maps);
}

static links list_links(void)
{
    links all = {0};
    add_sockets(&all);
    add_rings(&all);
    return all;
}

static int count_links_newer_than(const links *old)
{
    const links now = list_links();
    int count = 0;
    for (int i = 0; i < now.count; i++) {
        bool known = false;
        for (int j = 0; j < old->count; j++)
            known |= now.inodes[i] == old->inodes[j];
        count += !known;
    }
    return count;
}

/* Links are made on first use. */
static void use_every_link(plait_comm *comm)
{
    call c = plain_call(SHIFT, 100000);
    for (c.root = 1; c.root < plait_comm_size(comm); c.root++)
        check_call(comm, c);
    OK(plait_barrier(comm, NULL));
}

/* Of the last two players, one is taken in and dies; the other replaces it and dies too. */
static void links_are_kept(player *me)
{
    const int members = me->size - 2;
    form_first(me, members);
    if (me->comm != NULL)
        use_every_link(me->comm);
    const links first = list_links();

    for (int guest = members; guest < me->size; guest++) {
        const plait_unique_id invitation = share_new_id(me);
        plait_comm *next = NULL;
        if (me->rank == guest)
            OK(plait_comm_join(&invitation, members, members + 1, NULL, &next));
        else if (me->comm != NULL && guest == members)
            OK(plait_comm_grow(me->comm, members + 1, &invitation, NULL, &next));
        else if (me->comm != NULL)
            OK(plait_comm_replace(me->comm, &invitation, NULL, &next));
        move_to(me, next);
        if (me->comm != NULL)
            use_every_link(me->comm);
        lose(me, ONLY(guest));
        if (me->comm != NULL) {
            shrink(me);
            use_every_link(me->comm);
        }
    }
    EVENTUALLY(count_links_newer_than(&first) == 0);
    meet(me);
}

/* By turns a rank leaves, and comes back as a newcomer. */
static void recover_often(player *me, int times)
{
    for (int i = 0; i < times; i++) {
        const unsigned leaver = ONLY(i % me->size);
        meet(me);
        if (is_among(me, leaver))
            move_to(me, NULL);
        else
            shrink(me);
        rejoin(me, leaver);
        check_usable(me->comm);
    }
    use_every_link(me->comm);
    meet(me);
}

/* Two ranks that dial each other at once keep both connections, hence the allowance. */
static void many_recoveries_leak_nothing(player *me)
{
    recover_often(me, 20);
    const int descriptors = count_descriptors() + 2 * me->size, threads = count_threads();
    const int shared_mappings = count_lines("/proc/self/maps", "/memfd:");
    const size_t heap = heap_in_use();

    recover_often(me, 120);
    note("comparing with %d descriptors, %d mappings and %zu bytes; now %d, %d and %zu",
         descriptors, shared_mappings, heap, count_descriptors(),
         count_lines("/proc/self/maps", "/memfd:"), heap_in_use());
    EVENTUALLY(count_descriptors() <= descriptors);
    EVENTUALLY(count_threads() <= threads);
    EVENTUALLY(count_lines("/proc/self/maps", "/memfd:") <= shared_mappings);
    EVENTUALLY(heap_in_use() < heap + 64 * KIB);
    CHECK_EQUAL(count_entries("."), 0);
    meet(me);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(links_are_kept, 6, .unjoined = true),
        ON_ALL_LINKS(many_recoveries_leak_nothing, 4),
    };
    return RUN_JOBS(tests, argv);
}
