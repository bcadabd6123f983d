/* Forming the group that a rank table describes. */
#include "base/options.h"
#include "collective/members/forming.h"
#include "comm/rank_table/rank_table.h"
#include "transport/control.h"
#include "transport/endpoint.h"

/* False for a host that is absent, unknown, or ruled out by PLAIT_IP_VERSION. */
static bool resolve(const char *host, int port, ip_address *out)
{
    return rank_table_host_form(host) != NOT_A_HOST &&
           address_resolve_own(address_join(host, port).text, out) == PLAIT_OK;
}

static void suggest_paths(const plait_rank_entry *own)
{
    ip_address first, backup;
    const bool has_first = resolve(own->device_ip, own->device_port, &first);
    const bool has_backup = resolve(own->backup_ip, own->backup_port, &backup);
    control_lock();
    endpoint_suggest_paths(has_first ? &first : NULL, has_backup ? &backup : NULL);
    control_unlock();
}

/* NULL if the table does not say where rank 0 is. */
static const char *root_host(const plait_rank_table *table)
{
    const plait_rank_entry *root = plait_rank_table_entry(table, 0);
    if (*root->host_ip != '\0')
        return root->host_ip;
    if (resolve(root->server_id, 0, &(ip_address){0}))
        return root->server_id;
    if (*root->device_ip != '\0')
        return root->device_ip;
    return plait_rank_table_servers(table) == 1 ? "localhost" : NULL;
}

static plait_status make_id(const plait_rank_table *table, meeting_id *id)
{
    const char *job = option_text(OPTION_JOB_ID);
    if (plait_rank_table_ranks(table) == 1)
        return id_create(id);
    if (*option_text(OPTION_ROOT) != '\0')
        return id_for_address(option_text(OPTION_ROOT), job, id);

    const plait_rank_entry *root = plait_rank_table_entry(table, 0);
    const char *host = root_host(table);
    if (host == NULL)
        return fail(PLAIT_ERR_ARG,
                    "the table has no address for rank 0, on server \"%s\"; give that server a "
                    "host_ip, or set PLAIT_ROOT",
                    root->server_id);
    const int port = root->host_port != 0 ? root->host_port : PLAIT_RANK_TABLE_PORT;
    return id_for_address(address_join(host, port).text, job, id);
}

/* Opens the endpoint, on the rank's own addresses if it can, and says where the group meets. */
static plait_status prepare(const plait_rank_table *table, int rank, meeting_id *id)
{
    plait_status status = forming_check_place(rank, plait_rank_table_ranks(table));
    if (status != PLAIT_OK)
        return status;
    suggest_paths(plait_rank_table_entry(table, rank));
    status = comm_prepare_process();
    return status == PLAIT_OK ? make_id(table, id) : status;
}

plait_status plait_comm_init_rank_table(const char *path, int rank,
                                        const plait_comm_options *options, plait_comm **out)
{
    meeting_id id;
    plait_rank_table *table = NULL;
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = comm_apply_options();
    if (status == PLAIT_OK)
        status = rank_table_await(path, clock_now() + comm_timeout(options, NULL), &table);
    if (status == PLAIT_OK)
        status = prepare(table, rank, &id);
    const int size = plait_rank_table_ranks(table);
    plait_rank_table_free(table);
    return status == PLAIT_OK ? forming_join(__func__, &id, rank, size, options, out)
                              : api_result(__func__, status);
}
