#include "transport/address.h"

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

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

ip_address address_from_sockaddr(const struct sockaddr *from)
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

socklen_t address_to_sockaddr(const address *where, any_sockaddr *to)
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

int address_allowed_family(void)
{
    static const int families[] = {AF_UNSPEC, AF_INET, AF_INET6};
    return families[option_choice(OPTION_IP_VERSION)];
}

host_and_port address_join(const char *host, int port)
{
    const bool needs_brackets = strchr(host, ':') != NULL && *host != '[';
    host_and_port out;
    snprintf(out.text, sizeof(out.text), needs_brackets ? "[%s]:%d" : "%s:%d", host, port);
    return out;
}

static bool is_host_name(const char *host)
{
    struct in6_addr numeric;
    return inet_pton(AF_INET, host, &numeric) != 1 && inet_pton(AF_INET6, host, &numeric) != 1 &&
           strcmp(host, "localhost") != 0;
}

static plait_status resolve(const char *text, unsigned lowest_port, ip_address out[MAX_ADDRESSES],
                            bool *named)
{
    const char *colon = strrchr(text, ':');
    const bool bracketed = colon != NULL && text[0] == '[' && colon[-1] == ']';
    const size_t length = colon == NULL ? 0 : (size_t)(colon - text) - (bracketed ? 2 : 0);
    char host[256];
    uint64_t port;
    if (length == 0 || length >= sizeof(host) || (!bracketed && strchr(text, ':') != colon) ||
        !text_to_number(colon + 1, UINT16_MAX, &port) || port < lowest_port)
        return fail(PLAIT_ERR_ARG,
                    "\"%.200s\" is not an address; write host:port, 192.0.2.1:port or "
                    "[2001:db8::1]:port, with a port from %u to 65535",
                    text, lowest_port);
    snprintf(host, sizeof(host), "%.*s", (int)length, text + bracketed);

    if (named != NULL)
        *named = is_host_name(host);

    const struct addrinfo hints = {.ai_family = address_allowed_family(),
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    const int code = getaddrinfo(host, colon + 1, &hints, &found);
    if (code == EAI_MEMORY)
        errno = ENOMEM;
    if (code == EAI_MEMORY || code == EAI_SYSTEM)
        return fail_errno("cannot resolve \"%s\"", host);
    if (code != 0)
        return fail(
            PLAIT_ERR_ARG,
            "cannot resolve \"%s\" with PLAIT_IP_VERSION=%s: %s; check both, or give an IP address",
            host, option_text(OPTION_IP_VERSION), gai_strerror(code));
    memset(out, 0, MAX_ADDRESSES * sizeof(*out));
    int count = 0;
    for (const struct addrinfo *a = found; a != NULL && count < MAX_ADDRESSES; a = a->ai_next)
        out[count++] = address_from_sockaddr(a->ai_addr);
    freeaddrinfo(found);
    return PLAIT_OK;
}

plait_status address_resolve(const char *text, ip_address out[MAX_ADDRESSES], bool *named)
{
    return resolve(text, 1, out, named);
}

plait_status address_resolve_own(const char *text, ip_address *out)
{
    ip_address found[MAX_ADDRESSES];
    const plait_status status = resolve(text, 0, found, NULL);
    if (status == PLAIT_OK)
        *out = found[0];
    return status;
}
