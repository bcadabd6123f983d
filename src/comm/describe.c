/* What `plait info` prints. */
#include "base/options.h"
#include "base/text.h"
#include "comm/comm.h"
#include "device/device.h"
#include "kernel/kernel.h"
#include "transport/interfaces.h"
#include "transport/ucx/ucx.h"

#include <stdio.h>
#include <string.h>

#define TEXT_OF(token) #token
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *plait_version(void)
{
    return VERSION_TEXT(PLAIT_VERSION_MAJOR, PLAIT_VERSION_MINOR, PLAIT_VERSION_PATCH);
}

static void describe_cpu(plait_fact_visitor *visit, void *context)
{
    char text[128] = "";
    for (int i = 0; kernel_available(i) != NULL; i++)
        text_append(text, sizeof(text), "%s%s", i > 0 ? ", " : "", kernel_available(i));
    visit(&(plait_fact){"cpu", "features", text, "Instruction sets that plait can use here"},
          context);
    visit(&(plait_fact){"cpu", "kernels", kernel_selected(), "The one in use"}, context);

    const cpu_share share = process_cpu_share();
    snprintf(text, sizeof(text), "%zu", cpu_share_cores(&share));
    visit(&(plait_fact){"cpu", "cores", text, "That this process may use, within its quota"},
          context);
}

static void describe_links(plait_fact_visitor *visit, void *context)
{
    char text[ERROR_TEXT_BYTES] = "off";
    mapping probe = {0};
    int fd = -1;
    if (option_includes(OPTION_TRANSPORTS, "shm")) {
        const bool works = shm_create("plait-probe", 1, SHM_WRITE, &fd, &probe) == PLAIT_OK;
        snprintf(text, sizeof(text), works ? "available" : "unavailable: %s", plait_last_error());
    }
    shm_unmap(&probe);
    fd_close(fd);
    visit(&(plait_fact){"links", "shm", text, "Shared memory, between processes on one host"},
          context);

    ip_address own[MAX_ADDRESSES];
    int count = 0;
    if (!option_includes(OPTION_TRANSPORTS, "tcp"))
        snprintf(text, sizeof(text), "off");
    else
        snprintf(text, sizeof(text),
                 interfaces_list_addresses(own, &count) == PLAIT_OK ? "available on"
                                                                    : "unavailable: %s",
                 plait_last_error());
    for (int i = 0; i < count; i++) {
        char where[ADDRESS_TEXT_BYTES];
        address_text(&(address){.ip = own[i]}, where);
        text_append(text, sizeof(text), " %.*s", (int)(strrchr(where, ':') - where), where);
    }
    visit(&(plait_fact){"links", "tcp", text, "IPv4 and IPv6; authenticated, not encrypted"},
          context);

    ucx_describe(text, sizeof(text));
    visit(&(plait_fact){"links", "ucx", text, "InfiniBand and RoCE, through UCX"}, context);
}

plait_status plait_describe(plait_fact_visitor *visit, void *context)
{
    if (visit == NULL)
        return api_result(__func__, fail_null("visit"));
    failure mistyped = {0};
    failure_keep(&mistyped, comm_apply_options());
    if (mistyped.status == PLAIT_OK) {
        describe_cpu(visit, context);
        describe_links(visit, context);
        devices_describe(visit, context);
    }
    options_describe(visit, context);
    return api_result(__func__, failure_raise(&mistyped));
}
