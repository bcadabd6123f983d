#include "network.h"

#include "job.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

static int host_count, host_spaces[MOST_HOSTS], switch_space;

static void write_file(const char *path, const char *contents)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, contents, strlen(contents)) < 0)
        FAIL("cannot write %s: %s", path, strerror(errno));
    close(fd);
}

/* Without the privilege to make a network namespace, a user namespace gives it. */
void leave_the_real_network(void)
{
    setenv("PATH", text("%s:/usr/sbin:/sbin", getenv("PATH")), true);
    if (unshare(CLONE_NEWNET) == 0)
        return;
    const unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        FAIL("this test needs root, or unprivileged user namespaces: %s", strerror(errno));
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", text("0 %u 1", user));
    write_file("/proc/self/gid_map", text("0 %u 1", group));
}

/* Not closed on exec, since `ip` is given it by number. */
static int open_own_space(void)
{
    const int space = open("/proc/thread-self/ns/net", O_RDONLY);
    CHECK(space >= 0);
    return space;
}

static void enter(int space)
{
    CHECK(setns(space, CLONE_NEWNET) == 0);
}

/* A script is a file of commands, so that one `ip` runs them all. */
static int script_begin(void)
{
    const int script = memfd_create("script", 0);
    CHECK(script >= 0);
    return script;
}

static void script_run(int script, int space)
{
    const int own_space = open_own_space();
    enter(space);
    IP("-batch", text("/proc/self/fd/%d", script));
    enter(own_space);
    close(own_space);
    close(script);
}

const char *network_address(int host)
{
    return text("192.0.2.%d", host + 1);
}

static const char *hardware_address(int host)
{
    return text("02:00:00:00:00:%02x", host + 1);
}

static void set_up_switch(void)
{
    const int script = script_begin();
    for (int side = 0; side < 2; side++)
        dprintf(script, "link add name side%d up type bridge\n", side);
    for (int host = 0; host < host_count; host++) {
        dprintf(script,
                "link add name port%d up type veth peer name wire address %s "
                "netns /proc/self/fd/%d\n",
                host, hardware_address(host), host_spaces[host]);
    }
    script_run(script, switch_space);
}

/* Fixed neighbours and early resending let traffic resume soon after a partition heals. */
static void set_up_host(int host)
{
    const int script = script_begin();
    dprintf(script, "link set dev lo up\nlink set dev wire up\n");
    dprintf(script, "address add %s/32 dev wire\n", network_address(host));
    dprintf(script, "route add 192.0.2.0/24 dev wire rto_min 10ms\n");
    for (int other = 0; other < host_count; other++)
        dprintf(script, "neighbour add %s lladdr %s dev wire\n", network_address(other),
                hardware_address(other));
    script_run(script, host_spaces[host]);
}

void network_create(int hosts)
{
    CHECK(hosts <= MOST_HOSTS);
    host_count = hosts;
    leave_the_real_network();
    for (int host = 0; host < hosts; host++) {
        host_spaces[host] = open_own_space();
        CHECK(unshare(CLONE_NEWNET) == 0);
    }
    switch_space = open_own_space();
    set_up_switch();
    for (int host = 0; host < hosts; host++)
        set_up_host(host);
    network_partition(0);
}

/* UCX finds interfaces in /sys, which shows the network of whoever mounted it. */
static void mount_own_sys(void)
{
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount("sysfs", "/sys", "sysfs", MS_RDONLY, NULL) == 0);
}

void network_enter(int host)
{
    CHECK(host < host_count);
    enter(host_spaces[host]);
    setenv("PLAIT_IFNAME", "wire", true);
    if (strcmp(job_network(), "ucx") == 0) {
        mount_own_sys();
        setenv("PLAIT_TRANSPORTS", "shm,ucx", false);
    }
    setenv("PLAIT_IP_VERSION", "4", true);
}

void network_partition(unsigned far_side)
{
    const int script = script_begin();
    for (int host = 0; host < host_count; host++)
        dprintf(script, "link set dev port%d master side%u\n", host, far_side >> host & 1);
    script_run(script, switch_space);
}
