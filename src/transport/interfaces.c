#include "transport/interfaces.h"

#include "base/options.h"
#include "base/process.h"
#include "base/text.h"
#include "base/util.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

/* NCCL's syntax: prefixes, after an optional ^ (all but these) and = (whole names). */
static bool name_matches(const char *name, const char *pattern)
{
    const bool excluding = *pattern == '^';
    pattern += excluding;
    const bool exact = *pattern == '=';
    pattern += exact;

    const char *item;
    size_t length;
    while (text_next_item(&pattern, &item, &length))
        if (strncmp(name, item, length) == 0 && (!exact || name[length] == '\0'))
            return !excluding;
    return excluding;
}

static bool is_usable(const struct ifaddrs *i, int family)
{
    if (i->ifa_addr == NULL || i->ifa_addr->sa_family != family || !(i->ifa_flags & IFF_UP) ||
        (address_allowed_family() != AF_UNSPEC && address_allowed_family() != family))
        return false;
    const ip_address ip = address_from_sockaddr(i->ifa_addr);
    const bool link_local = ip.ip[0] == 0xfe && (ip.ip[1] & 0xc0) == 0x80;
    return !link_local;
}

/* IPv4 comes first. NULL if there is none. */
static const struct ifaddrs *find_backup(const struct ifaddrs *all)
{
    static const int families[] = {AF_INET, AF_INET6};
    const char *wanted = option_text(OPTION_BACKUP_IFNAME);
    for (size_t f = 0; f < COUNT_OF(families) && *wanted != '\0'; f++)
        for (const struct ifaddrs *i = all; i != NULL; i = i->ifa_next)
            if (is_usable(i, families[f]) && name_matches(i->ifa_name, wanted))
                return i;
    return NULL;
}

/* By how likely an interface is to lead to other hosts. */
typedef enum tier { TIER_WIRE, TIER_VIRTUAL, TIER_CONTAINERS, TIER_LOOPBACK } tier;

/* Not from /sys, which may show the interfaces of another network namespace. */
static bool is_virtual(const char *name)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (void *)&info};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    const int fd = fd_adopt(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const bool is_known = ioctl(fd, SIOCETHTOOL, &request) == 0;
    fd_close(fd);
    return is_known && name_matches(info.driver, "=bridge,tun,wireguard,vxlan,dummy");
}

static tier tier_of(const struct ifaddrs *i)
{
    if (i->ifa_flags & IFF_LOOPBACK)
        return TIER_LOOPBACK;
    if (name_matches(i->ifa_name, "docker,virbr,br-,cni,podman,lxcbr,lxdbr"))
        return TIER_CONTAINERS;
    return is_virtual(i->ifa_name) ? TIER_VIRTUAL : TIER_WIRE;
}

/* Adds the usable addresses of one family and tier, on the interfaces that match `wanted`. */
static int collect(const struct ifaddrs *all, int family, const char *wanted, tier t,
                   ip_address out[MAX_ADDRESSES], int count)
{
    const struct ifaddrs *backup = find_backup(all);
    for (const struct ifaddrs *i = all; i != NULL && count < MAX_ADDRESSES; i = i->ifa_next)
        if (is_usable(i, family) && name_matches(i->ifa_name, wanted) && tier_of(i) == t &&
            (backup == NULL || strcmp(i->ifa_name, backup->ifa_name) != 0))
            out[count++] = address_from_sockaddr(i->ifa_addr);
    return count;
}

plait_status interfaces_backup_address(ip_address *out)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return fail_errno("cannot list the network interfaces");
    const struct ifaddrs *backup = find_backup(all);
    const bool found = backup != NULL;
    if (found)
        *out = address_from_sockaddr(backup->ifa_addr);
    freeifaddrs(all);
    if (found)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "no interface that is up has an address for PLAIT_BACKUP_IFNAME=\"%.80s\" and "
                "PLAIT_IP_VERSION=%s; `ip addr` lists them",
                option_text(OPTION_BACKUP_IFNAME), option_text(OPTION_IP_VERSION));
}

plait_status interfaces_list_addresses(ip_address out[MAX_ADDRESSES], int *count)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return fail_errno("cannot list the network interfaces");

    const char *setting = option_text(OPTION_IFNAME), *wanted = *setting != '\0' ? setting : "^";
    *count = 0;
    for (tier t = TIER_WIRE; t < TIER_LOOPBACK || (t == TIER_LOOPBACK && *count == 0); t++) {
        *count = collect(all, AF_INET, wanted, t, out, *count);
        *count = collect(all, AF_INET6, wanted, t, out, *count);
    }
    freeifaddrs(all);
    if (*count > 0)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "no interface that is up%s has an address for PLAIT_IFNAME=\"%.80s\" and "
                "PLAIT_IP_VERSION=%s; `ip addr` lists them, and PLAIT_TRANSPORTS=shm needs none",
                *option_text(OPTION_BACKUP_IFNAME) != '\0' ? ", other than the backup," : "",
                setting, option_text(OPTION_IP_VERSION));
}
