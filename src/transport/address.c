#include "transport/address.h"

#include "base/options.h"
#include "base/process.h"
#include "base/text.h"
#include "base/util.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

typedef union any_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
} any_sockaddr;

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool address_is_ipv4(const ip_address *ip)
{
    return memcmp(ip->ip, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

bool address_is_unspecified(const ip_address *ip)
{
    const size_t prefix = address_is_ipv4(ip) ? sizeof(ipv4_prefix) : 0;
    return memcmp(ip->ip + prefix, &in6addr_any, sizeof(ip->ip) - prefix) == 0;
}

bool address_is_loopback(const ip_address *ip)
{
    return address_is_ipv4(ip) ? ip->ip[12] == 127 : memcmp(ip->ip, &in6addr_loopback, 16) == 0;
}

route route_make(uint64_t unix_name, const ip_address ips[MAX_ADDRESSES])
{
    route way = {0};
    if (unix_name != 0)
        way.stops[way.count++].unix_name = unix_name;
    for (int i = 0; ips != NULL && i < MAX_ADDRESSES && ips[i].port != 0; i++)
        way.stops[way.count++].ip = ips[i];
    return way;
}

const char *address_text(const address *where, char text[ADDRESS_TEXT_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    if (where->unix_name != 0)
        snprintf(text, ADDRESS_TEXT_BYTES, "@plait-%016" PRIx64, where->unix_name);
    else if (address_is_ipv4(&where->ip))
        snprintf(text, ADDRESS_TEXT_BYTES, "%s:%u",
                 inet_ntop(AF_INET, where->ip.ip + 12, ip, sizeof(ip)), where->ip.port);
    else
        snprintf(text, ADDRESS_TEXT_BYTES, "[%s]:%u",
                 inet_ntop(AF_INET6, where->ip.ip, ip, sizeof(ip)), where->ip.port);
    return text;
}

route_text route_describe(const route *way)
{
    route_text out = {""};
    char text[ADDRESS_TEXT_BYTES];
    for (int i = 0; i < way->count; i++)
        text_append(out.text, sizeof(out.text), "%s%s", i > 0 ? ", " : "",
                    address_text(&way->stops[i], text));
    return out;
}

static ip_address from_sockaddr(const struct sockaddr *from)
{
    ip_address ip;
    if (from->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)from;
        memcpy(ip.ip, ipv4_prefix, sizeof(ipv4_prefix));
        memcpy(ip.ip + 12, &v4->sin_addr, 4);
        ip.port = ntohs(v4->sin_port);
    } else {
        const struct sockaddr_in6 *v6 = (const void *)from;
        memcpy(ip.ip, &v6->sin6_addr, 16);
        ip.port = ntohs(v6->sin6_port);
    }
    return ip;
}

socklen_t address_of_unix_name(uint64_t name, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    const size_t length = strlen(address_text(&(address){.unix_name = name}, out->sun_path));
    out->sun_path[0] = '\0'; /* in place of the @ */
    return offsetof(struct sockaddr_un, sun_path) + length;
}

static socklen_t to_sockaddr(const address *where, any_sockaddr *to)
{
    memset(to, 0, sizeof(*to));
    if (where->unix_name != 0)
        return address_of_unix_name(where->unix_name, &to->local);
    if (address_is_ipv4(&where->ip)) {
        to->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(where->ip.port)};
        memcpy(&to->v4.sin_addr, where->ip.ip + 12, 4);
        return sizeof(to->v4);
    }
    to->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(where->ip.port)};
    memcpy(&to->v6.sin6_addr, where->ip.ip, 16);
    return sizeof(to->v6);
}

static int allowed_family(void)
{
    static const int families[] = {AF_UNSPEC, AF_INET, AF_INET6};
    return families[option_choice(OPTION_IP_VERSION)];
}

plait_status address_resolve(const char *text, ip_address out[MAX_ADDRESSES], bool *named)
{
    const char *colon = strrchr(text, ':');
    const bool bracketed = colon != NULL && text[0] == '[' && colon[-1] == ']';
    const size_t length = colon == NULL ? 0 : (size_t)(colon - text) - (bracketed ? 2 : 0);
    char host[256];
    uint64_t port;
    if (length == 0 || length >= sizeof(host) || (!bracketed && strchr(text, ':') != colon) ||
        !text_to_number(colon + 1, UINT16_MAX, &port) || port == 0)
        return fail(PLAIT_ERR_ARG,
                    "\"%.200s\" is not an address; write host:port, 192.0.2.1:port or "
                    "[2001:db8::1]:port, with a port from 1 to 65535",
                    text);
    snprintf(host, sizeof(host), "%.*s", (int)length, text + bracketed);

    struct in6_addr numeric;
    *named = inet_pton(AF_INET, host, &numeric) != 1 && inet_pton(AF_INET6, host, &numeric) != 1 &&
             strcmp(host, "localhost") != 0;

    const struct addrinfo hints = {.ai_family = allowed_family(), .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    const int code = getaddrinfo(host, colon + 1, &hints, &found);
    if (code != 0)
        return fail(
            PLAIT_ERR_ARG,
            "cannot resolve \"%s\" with PLAIT_IP_VERSION=%s: %s; check both, or give an IP address",
            host, option_text(OPTION_IP_VERSION), gai_strerror(code));
    memset(out, 0, MAX_ADDRESSES * sizeof(*out));
    int count = 0;
    for (const struct addrinfo *a = found; a != NULL && count < MAX_ADDRESSES; a = a->ai_next)
        out[count++] = from_sockaddr(a->ai_addr);
    freeaddrinfo(found);
    return PLAIT_OK;
}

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
        (allowed_family() != AF_UNSPEC && allowed_family() != family))
        return false;
    const ip_address ip = from_sockaddr(i->ifa_addr);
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
            out[count++] = from_sockaddr(i->ifa_addr);
    return count;
}

plait_status address_own_backup(ip_address *out)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return fail_errno("cannot list the network interfaces");
    const struct ifaddrs *backup = find_backup(all);
    const bool found = backup != NULL;
    if (found)
        *out = from_sockaddr(backup->ifa_addr);
    freeifaddrs(all);
    if (found)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "no interface that is up has an address for PLAIT_BACKUP_IFNAME=\"%.80s\" and "
                "PLAIT_IP_VERSION=%s; `ip addr` lists them",
                option_text(OPTION_BACKUP_IFNAME), option_text(OPTION_IP_VERSION));
}

plait_status address_list_own(ip_address out[MAX_ADDRESSES], int *count)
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

static void set_flag(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* Accepted sockets inherit these settings from their listener. */
static int socket_open(const address *where, int family)
{
    const int fd = fd_adopt(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || family == AF_UNIX)
        return fd;
    set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Loopback has no congestion, and BBR's pacing only slows it. */
    if (address_is_loopback(&where->ip))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

int socket_listen(address *where)
{
    any_sockaddr name;
    socklen_t length = to_sockaddr(where, &name);
    const int fd = socket_open(where, name.any.sa_family);
    if (fd < 0)
        return -1;
    if (where->ip.port != 0)
        set_flag(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (name.any.sa_family == AF_INET6)
        set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &name.any, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &name.any, &length) != 0) {
        fd_close(fd);
        return -1;
    }
    if (where->unix_name == 0)
        where->ip.port = from_sockaddr(&name.any).port;
    return fd;
}

/* With no listener on a local port, the kernel may pick that very port for our end. */
static bool dialed_itself(int fd, const any_sockaddr *target, socklen_t length)
{
    any_sockaddr own;
    return getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) == 0 &&
           memcmp(&own, target, length) == 0;
}

/* Routing rules may choose the interface by the source. If this fails, the kernel picks one. */
static void bind_source(int fd, const ip_address *from)
{
    address source = {.ip = *from};
    source.ip.port = 0;
    any_sockaddr name;
    const socklen_t length = to_sockaddr(&source, &name);
    set_flag(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    (void)bind(fd, &name.any, length);
}

int socket_dial(const address *where, const ip_address *from)
{
    any_sockaddr name;
    const socklen_t length = to_sockaddr(where, &name);
    const int fd = socket_open(where, name.any.sa_family);
    if (fd < 0)
        return -1;
    if (from != NULL)
        bind_source(fd, from);
    if (connect(fd, &name.any, length) == 0 || errno == EINPROGRESS) {
        if (where->unix_name != 0 || !dialed_itself(fd, &name, length))
            return fd;
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        errno = ECONNREFUSED;
    }
    fd_close(fd);
    return -1;
}

int socket_accept(int listener)
{
    return fd_adopt(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

void socket_keep_alive(int fd, instant patience)
{
    enum { MOST_PROBES = 4, MAX_SECONDS = 32767 };
    if (patience == 0)
        return;
    /* One period of quiet, and one after each probe. The kernel counts in whole seconds. */
    const size_t whole = max_size(divide_up(patience, SECOND), 2);
    const int probes = (int)min_size(whole - 1, MOST_PROBES);
    const int seconds = (int)min_size(whole / (probes + 1), MAX_SECONDS);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPCNT, probes);
    set_flag(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void socket_limit_resending(int fd, instant patience)
{
    set_flag(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)min_size(patience / MILLISECOND, INT32_MAX));
}
