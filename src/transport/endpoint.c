#include "transport/endpoint.h"

#include "base/log.h"
#include "base/options.h"
#include "base/shm.h"
#include "base/text.h"
#include "transport/interfaces.h"
#include "transport/nameplate.h"
#include "transport/path.h"
#include "transport/peer_internal.h"
#include "transport/ucx/ucx.h"

#include <string.h>
#include <unistd.h>

endpoint self;

static listener listeners[1 + MAX_ADDRESSES], backup_listener;

static struct suggestion {
    ip_address first, backup; /* all zeroes for none */
} suggested;

static void forget_in_child(void)
{
    self = (endpoint){0};
    suggested = (struct suggestion){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static card describe_process(void)
{
    card own = {.id = random_id(), .cpus = process_cpu_share(), .pid = getpid()};
    gethostname(own.host, sizeof(own.host) - 1);
    char boot[64];
    const bool has_boot_id = text_read_file("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
    const char *machine = has_boot_id ? boot : own.host;
    own.machine = derive_id(0, machine, strlen(machine));
    own.birth = birth_of_self(has_boot_id ? own.machine : 0);
    const uint32_t ucx = ucx_inclination();
    own.transports = (option_includes(OPTION_TRANSPORTS, "shm") ? ALLOWS_SHM : 0) |
                     (option_includes(OPTION_TRANSPORTS, "tcp") || ucx != 0 ? ALLOWS_TCP : 0) | ucx;
    return own;
}

static bool is_same_host(const ip_address *a, const ip_address *b)
{
    return memcmp(a->ip, b->ip, sizeof(a->ip)) == 0;
}

static plait_status listen_at(listener *l, ip_address ip, ip_address *out)
{
    address where = {.ip = ip};
    const plait_status status = listener_open(l, &where);
    if (status == PLAIT_OK) {
        *out = where.ip;
        char text[ADDRESS_TEXT_BYTES];
        log_info("listening on %s%s", address_text(&where, text),
                 l == &backup_listener ? " as the backup" : "");
    }
    return status;
}

/* Peers learn the port from our card, so any will do if the suggested one is taken. */
static bool follow_suggestion(listener *l, option overrule, ip_address ip, ip_address *out)
{
    if (*option_text(overrule) != '\0' || address_is_unspecified(&ip))
        return false;
    if (listen_at(l, ip, out) == PLAIT_OK)
        return true;
    ip.port = 0;
    return listen_at(l, ip, out) == PLAIT_OK;
}

static plait_status listen_on_backup(card *own)
{
    if (*option_text(OPTION_BACKUP_IFNAME) == '\0') {
        if (!is_same_host(&suggested.backup, &suggested.first))
            follow_suggestion(&backup_listener, OPTION_BACKUP_IFNAME, suggested.backup,
                              &own->backup);
        return PLAIT_OK;
    }
    ip_address ip;
    const plait_status status = interfaces_backup_address(&ip);
    return status == PLAIT_OK ? listen_at(&backup_listener, ip, &own->backup) : status;
}

/* An address that cannot be bound, such as an IPv6 one still being checked, is left out. */
static plait_status listen_on_network(card *own)
{
    plait_status status = listen_on_backup(own);
    if (status != PLAIT_OK)
        return status;
    int count = 0, listening = 0;
    if (!is_same_host(&suggested.first, &own->backup) &&
        follow_suggestion(&listeners[1], OPTION_IFNAME, suggested.first, &own->addresses[0]))
        listening++;

    ip_address candidates[MAX_ADDRESSES];
    status = interfaces_list_addresses(candidates, &count);
    for (int i = 0; i < count && listening < MAX_ADDRESSES; i++) {
        if (is_same_host(&candidates[i], &own->addresses[0]) ||
            is_same_host(&candidates[i], &own->backup))
            continue;
        status = listen_at(&listeners[1 + listening], candidates[i], &own->addresses[listening]);
        listening += status == PLAIT_OK;
    }
    if (listening > 0)
        return PLAIT_OK;
    if (status == PLAIT_OK) { /* the suggested backup is the only address, so it is no backup */
        own->addresses[0] = own->backup;
        own->backup = (ip_address){0};
    } else if (own->backup.port != 0) {
        listener_close(&backup_listener);
    }
    return status;
}

plait_status endpoint_open(void)
{
    const instant silence = (instant)option_number(OPTION_SILENCE_MS) * MILLISECOND;
    heartbeat_set_patience(silence);
    path_set_pace(silence);
    if (self.bell != NULL)
        return ucx_start_if_needed();
    plait_status status = crypto_start();
    if (status == PLAIT_OK)
        status = control_start();
    if (status != PLAIT_OK)
        return status;

    card own = describe_process();
    conn_set_identity(own.id);
    mapping page = {0};
    int bell_fd;
    status = shm_create("plait-bell", sizeof(bell), SHM_WRITE, &bell_fd, &page);
    if (status != PLAIT_OK)
        return status;
    status = listener_open(&listeners[0], &(address){.unix_name = own.id});
    if (status == PLAIT_OK)
        status = nameplate_open(own.id);
    if (status == PLAIT_OK && (own.transports & ALLOWS_TCP))
        status = listen_on_network(&own);

    if (status == PLAIT_OK) {
        self = (endpoint){own, (bell *)page.base, bell_fd};
        status = ucx_start_if_needed();
    } else {
        listener_close(&listeners[0]);
        nameplate_close();
        shm_unmap(&page);
        fd_close(bell_fd);
    }
    return status;
}

void endpoint_suggest_paths(const ip_address *first, const ip_address *backup)
{
    static const ip_address none;
    suggested.first = first != NULL ? *first : none;
    suggested.backup = backup != NULL ? *backup : none;
}
