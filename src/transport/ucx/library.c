/* Whether to use UCX, and loading and configuring it. */
#include "transport/ucx/internal.h"

#include "base/log.h"
#include "base/options.h"
#include "base/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

struct ucx_calls ucp;

#define VENDOR_TABLE ucp
static const vendor_symbol symbols[] = {UCX_CALLS(VENDOR_REQUIRED){0}};

static vendor_library library = {
    "UCX",
    {"libucp.so.0"},
    .remedy = "install it (libucx0 on Debian), or name its folder in LD_LIBRARY_PATH",
    symbols};

/* /sys shows a container its host's devices too, but /dev only those that it may open. */
bool has_rdma_device(void)
{
    DIR *folder = opendir("/dev/infiniband");
    if (folder == NULL)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(folder)) != NULL && strncmp(entry->d_name, "uverbs", 6) != 0)
        continue;
    const bool has = entry != NULL;
    closedir(folder);
    return has;
}

uint32_t ucx_inclination(void)
{
    if (!option_includes(OPTION_TRANSPORTS, "ucx"))
        return 0;
    if (!option_includes(OPTION_TRANSPORTS, "tcp"))
        return NEEDS_UCX;
    return has_rdma_device() ? PREFERS_UCX : 0;
}

plait_status ucx_check(ucs_status_t status, const char *attempt)
{
    if (status == UCS_OK)
        return PLAIT_OK;
    return fail(PLAIT_ERR_UNSUPPORTED,
                "UCX cannot %s: %s (%d); compare UCX_TLS and UCX_NET_DEVICES with `ucx_info -d`",
                attempt, ucp.ucs_status_string(status), status);
}

static bool is_ucx_code(const void *code)
{
    Dl_info place, known;
    return dladdr(code, &place) != 0 && dladdr((const void *)ucp.ucs_status_string, &known) != 0 &&
           place.dli_fbase == known.dli_fbase;
}

/* Loading UCX installs handlers for crashes and SIGHUP, and a stack for them. We undo that. */
static plait_status load_keeping_signals(void)
{
    struct sigaction before[NSIG] = {0}, after;
    stack_t signal_stack;
    sigaltstack(NULL, &signal_stack);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    const plait_status status = vendor_load(&library);
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler &&
            (status != PLAIT_OK || is_ucx_code((const void *)after.sa_handler)))
            sigaction(number, &before[number], NULL);
    sigaltstack(&signal_stack, NULL);
    return status;
}

static unsigned minor_version(void)
{
    unsigned major, minor, release;
    ucp.ucp_get_version(&major, &minor, &release);
    return major == UCX_MAJOR ? minor : 0;
}

static plait_status load(void)
{
    const plait_status status = load_keeping_signals();
    if (status == PLAIT_OK && minor_version() < UCX_OLDEST_MINOR)
        return fail(PLAIT_ERR_UNSUPPORTED, "UCX is release %s; install %d.%d or a later %d.x",
                    ucp.ucp_get_version_string(), UCX_MAJOR, UCX_OLDEST_MINOR, UCX_MAJOR);
    return status;
}

static bool is_listened_on(const struct sockaddr *where)
{
    for (const ip_address *own = self.card.addresses;
         where != NULL && own < self.card.addresses + MAX_ADDRESSES && own->port != 0; own++) {
        if (where->sa_family == AF_INET && address_is_ipv4(own) &&
            memcmp(own->ip + 12, &((const struct sockaddr_in *)where)->sin_addr, 4) == 0)
            return true;
        if (where->sa_family == AF_INET6 &&
            memcmp(own->ip, &((const struct sockaddr_in6 *)where)->sin6_addr, 16) == 0)
            return true;
    }
    return false;
}

/* Left alone, UCX would listen on every interface. */
static plait_status name_own_interfaces(char *names, size_t capacity)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return fail_errno("cannot list the network interfaces");
    for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next)
        if (is_listened_on(each->ifa_addr) &&
            text_find_item(names, each->ifa_name, strlen(each->ifa_name)) < 0)
            text_append(names, capacity, "%s%s", *names != '\0' ? "," : "", each->ifa_name);
    freeifaddrs(all);
    if (*names == '\0') /* such as 127.0.1.1, which no interface lists */
        text_append(names, capacity, "lo");
    return PLAIT_OK;
}

/* The user's own variable wins. */
static void suggest(ucp_config_t *config, const char *variable, const char *value)
{
    if (getenv(variable) == NULL)
        ucp.ucp_config_modify(config, variable + strlen("UCX_"), value);
}

/* UCX then writes a whole crate's worth to its socket at once, from wherever the bytes are. */
static void widen_segments(ucp_config_t *config)
{
    if (getenv("UCX_TCP_TX_SEG_SIZE") != NULL || getenv("UCX_TCP_RX_SEG_SIZE") != NULL)
        return;
    char size[32];
    snprintf(size, sizeof(size), "%zu", CRATE_BYTES + KIB);
    const bool takes_prefix = minor_version() >= 17;
    ucp.ucp_config_modify(config, takes_prefix ? "TCP_TX_SEG_SIZE" : "TX_SEG_SIZE", size);
    ucp.ucp_config_modify(config, takes_prefix ? "TCP_RX_SEG_SIZE" : "RX_SEG_SIZE", size);
    suggest(config, "UCX_ZCOPY_THRESH", "inf");
}

/* Beside an RDMA device UCX's TCP is left out: ours is faster, and asks strangers for a secret. */
static plait_status configure(ucp_config_t *config)
{
    if (has_rdma_device()) {
        suggest(config, "UCX_TLS", "^tcp,sm,self,cuda,rocm");
        suggest(config, "UCX_RNDV_SCHEME", "get_zcopy"); /* so that no peer writes our memory */
        return PLAIT_OK;
    }
    char interfaces[256] = "";
    const plait_status status = name_own_interfaces(interfaces, sizeof(interfaces));
    suggest(config, "UCX_TLS", "tcp");
    suggest(config, "UCX_NET_DEVICES", interfaces);
    suggest(config, "UCX_RNDV_THRESH", "inf"); /* with no remote read, it only adds a round trip */
    widen_segments(config);
    return status;
}

plait_status ucx_create_context(ucp_context_h *out)
{
    ucp_config_t *config = NULL;
    plait_status status = load();
    if (status == PLAIT_OK)
        status = ucx_check(ucp.ucp_config_read(NULL, NULL, &config), "read its settings");
    if (status != PLAIT_OK)
        return status;

    const ucp_params_t wanted = {UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    status = configure(config);
    if (status == PLAIT_OK)
        status = ucx_check(ucp.ucp_init_version(UCX_MAJOR, UCX_OLDEST_MINOR, &wanted, config, out),
                           "start");
    ucp.ucp_config_release(config);
    if (status == PLAIT_OK)
        log_info("started UCX %s", ucp.ucp_get_version_string());
    return status;
}

void ucx_describe(char *text, size_t capacity)
{
    if (!option_includes(OPTION_TRANSPORTS, "ucx"))
        snprintf(text, capacity, "off");
    else if (ucx_inclination() == 0)
        snprintf(text, capacity, "unused: there is no RDMA device");
    else if (load() != PLAIT_OK)
        snprintf(text, capacity, "unavailable: %s", plait_last_error());
    else
        snprintf(text, capacity, "available: UCX %s, with %s RDMA device",
                 ucp.ucp_get_version_string(), has_rdma_device() ? "an" : "no");
}
