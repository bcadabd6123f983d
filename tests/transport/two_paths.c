#include "two_paths.h"

#include "support/check.h"
#include "support/network.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int host_spaces[2], bridge_space, own_space;

static void enter(int space)
{
    CHECK(setns(space, CLONE_NEWNET) == 0);
}

/* Not closed on exec, since `ip` is given it by number. */
static int new_space(void)
{
    CHECK(unshare(CLONE_NEWNET) == 0);
    const int space = open("/proc/thread-self/ns/net", O_RDONLY);
    CHECK(space >= 0);
    return space;
}

/* A fixed neighbour lets traffic resume as soon as a path is mended. */
static void plug_in(int host, int path)
{
    static const char *const networks[] = {"192.0.2", "198.51.100"};
    const char *name = path == FIRST ? "path0" : "path1";
    IP("link", "add", text("port%d%d", path, host), "up", "master", text("bridge%d", path), "type",
       "veth", "peer", "name", name, "address", text("02:00:00:00:0%d:0%d", path, host + 1),
       "netns", text("/proc/self/fd/%d", host_spaces[host]));
    enter(host_spaces[host]);
    IP("link", "set", name, "up");
    IP("link", "set", "lo", "up");
    IP("address", "add", text("%s.%d/24", networks[path], host + 1), "dev", name);
    IP("neighbour", "add", text("%s.%d", networks[path], 2 - host), "lladdr",
       text("02:00:00:00:0%d:0%d", path, 2 - host), "dev", name);
    enter(bridge_space);
}

void two_paths_create(void)
{
    leave_the_real_network();
    for (int host = 0; host < 2; host++)
        host_spaces[host] = new_space();
    own_space = bridge_space = new_space();
    for (int path = FIRST; path <= BACKUP; path++) {
        IP("link", "add", text("bridge%d", path), "up", "type", "bridge");
        for (int host = 0; host < 2; host++)
            plug_in(host, path);
    }
}

void two_paths_enter(int host)
{
    enter(own_space = host_spaces[host]);
    unsetenv("PLAIT_IFNAME");
    setenv("PLAIT_IP_VERSION", "4", true);
}

static void set_port(int path, const char *word, const char *more, const char *last)
{
    enter(bridge_space);
    IP("link", "set", text("port%d0", path), word, more, last);
    enter(own_space);
}

void cut_silently(int path)
{
    set_port(path, "nomaster", NULL, NULL);
}

void pull_cable(int path)
{
    set_port(path, "down", NULL, NULL);
}

void mend(int path)
{
    set_port(path, "up", "master", text("bridge%d", path));
}

unsigned long long bytes_sent_on(int path)
{
    enum { COLUMNS_BEFORE = 8 };
    FILE *table = fopen("/proc/thread-self/net/dev", "re");
    CHECK(table != NULL);
    char line[512], *at = NULL;
    while (at == NULL && fgets(line, sizeof(line), table) != NULL)
        at = strstr(line, text("path%d:", path));
    fclose(table);
    CHECK(at != NULL);
    at += strlen("path0:");
    for (int column = 0; column < COLUMNS_BEFORE; column++)
        (void)strtoull(at, &at, 10);
    return strtoull(at, NULL, 10);
}
