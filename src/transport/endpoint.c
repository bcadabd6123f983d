#include "transport/endpoint.h"

#include "base/log.h"
#include "base/options.h"
#include "base/shm.h"
#include "base/text.h"
#include "transport/peer_internal.h"

#include <string.h>
#include <unistd.h>

endpoint self;

static listener listeners[1 + MAX_ADDRESSES];

static void forget_in_child(void)
{
    self = (endpoint){0};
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
    own.transports = (option_includes(OPTION_TRANSPORTS, "shm") ? ALLOWS_SHM : 0) |
                     (option_includes(OPTION_TRANSPORTS, "tcp") ? ALLOWS_TCP : 0);
    return own;
}

/* An address that cannot be bound, such as an IPv6 one still being checked, is left out. */
static plait_status listen_on_network(card *own)
{
    ip_address candidates[MAX_ADDRESSES];
    int count = 0, listening = 0;
    plait_status status = address_list_own(candidates, &count);
    for (int i = 0; i < count; i++) {
        address where = {.ip = candidates[i]};
        status = listener_open(&listeners[1 + listening], &where);
        if (status != PLAIT_OK)
            continue;
        own->addresses[listening++] = where.ip;
        char text[ADDRESS_TEXT_BYTES];
        log_info("listening on %s", address_text(&where, text));
    }
    return listening > 0 ? PLAIT_OK : status;
}

plait_status endpoint_open(void)
{
    heartbeat_set_patience((instant)option_number(OPTION_SILENCE_MS) * MILLISECOND);
    if (self.bell != NULL)
        return PLAIT_OK;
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
    if (status == PLAIT_OK && (own.transports & ALLOWS_TCP))
        status = listen_on_network(&own);

    if (status == PLAIT_OK) {
        self = (endpoint){own, (bell *)page.base, bell_fd};
    } else {
        listener_close(&listeners[0]);
        shm_unmap(&page);
        fd_close(bell_fd);
    }
    return status;
}

void endpoint_suggest_paths(const ip_address *first, const ip_address *backup)
{
    (void)first, (void)backup;
}
