/* Making, asking about and destroying communicators. */
#include "hccl/comm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

_Static_assert(offsetof(HcclCommConfig, hcclExecTimeOut) == 316 &&
                   offsetof(HcclCommConfig, hcclBufferName) == 2098,
               "HCCL's layout");

#define WORLD_NAME "hccl_world_group"
#define YEAR_S 31536000
#define DEFAULT_TIMEOUT_MS 1836000 /* HCCL's */

/* ---- Configuration ---- */

/* One above the buffer's name, the last setting that has a meaning here. */
uint32_t HcclGetCommConfigCapability(void)
{
    return 12;
}

/* The options point into it. */
typedef struct plan {
    plait_comm_options options; /* with the deadline for forming */
    uint64_t call_timeout_ms;
    char name[HCCL_NAME_BYTES], buffer_name[HCCL_NAME_BYTES];
} plan;

#define HAS_FIELD(config, field, since)                                                            \
    ((config) != NULL && (config)->version >= (since) &&                                           \
     (config)->size >= offsetof(HcclCommConfig, field) + sizeof((config)->field))

static plait_status choose_order(const HcclCommConfig *config, plait_order *out)
{
    static const plait_order orders[] = {PLAIT_ORDER_DEFAULT, PLAIT_ORDER_STABLE,
                                         PLAIT_ORDER_STRICT};
    static const char *const words[] = {"false", "true", "strict"};
    uint32_t level =
        HAS_FIELD(config, hcclDeterministic, 1) ? config->hcclDeterministic : HCCL_UNSET;
    const char *word = variable("HCCL_DETERMINISTIC");
    if (level == HCCL_UNSET) {
        for (level = 0; word != NULL && strcasecmp(word, words[level]) != 0;)
            if (++level == COUNT_OF(words))
                return fail(PLAIT_ERR_ARG,
                            "HCCL_DETERMINISTIC is '%s'; set it to false, true or strict", word);
    }
    if (level >= COUNT_OF(orders))
        return fail(PLAIT_ERR_ARG, "hcclDeterministic is %" PRIu32 "; give 0, 1 or 2", level);
    *out = orders[level];
    return PLAIT_OK;
}

/* To HCCL 0 means never. */
static uint64_t deadline_ms(double seconds)
{
    return max_size(1, (uint64_t)(1000 * (seconds > 0 && seconds < YEAR_S ? seconds : YEAR_S)));
}

/* Leaves `*ms` alone if the variable is not set. */
static plait_status read_deadline(const char *name, uint64_t *ms)
{
    const char *text = variable(name);
    if (text == NULL)
        return PLAIT_OK;
    char *end;
    const double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds >= 0))
        return fail(PLAIT_ERR_ARG, "%s is '%s'; set it to a number of seconds", name, text);
    *ms = deadline_ms(seconds);
    return PLAIT_OK;
}

static plait_status choose_deadlines(const HcclCommConfig *config, plan *p)
{
    p->call_timeout_ms = p->options.timeout_ms = setting("PLAIT_TIMEOUT_MS", DEFAULT_TIMEOUT_MS);
    plait_status status = read_deadline("HCCL_CONNECT_TIMEOUT", &p->options.timeout_ms);
    if (HAS_FIELD(config, hcclExecTimeOut, 8) && (int32_t)config->hcclExecTimeOut >= 0)
        p->call_timeout_ms = deadline_ms(config->hcclExecTimeOut);
    else if (status == PLAIT_OK)
        status = read_deadline("HCCL_EXEC_TIMEOUT", &p->call_timeout_ms);
    return status;
}

/* `p->name` holds the default. */
static plait_status make_plan(const HcclCommConfig *config, const site *where, plan *p)
{
    if (config != NULL && (config->size < offsetof(HcclCommConfig, reserved) ||
                           config->magic != HCCL_COMM_CONFIG_MAGIC))
        return fail(PLAIT_ERR_ARG, "the config is not set up; call HcclCommConfigInit on it first");
    if (HAS_FIELD(config, hcclCommName, 2) && config->hcclCommName[0] != '\0')
        snprintf(p->name, sizeof(p->name), "%.127s", config->hcclCommName);
    p->options = site_options(where, p->name);
    if (HAS_FIELD(config, hcclBufferName, 9) && config->hcclBufferName[0] != '\0') {
        snprintf(p->buffer_name, sizeof(p->buffer_name), "%.127s", config->hcclBufferName);
        p->options.buffer_name = p->buffer_name;
    }
    const plait_status status = choose_deadlines(config, p);
    return status == PLAIT_OK ? choose_order(config, &p->options.order) : status;
}

/* ---- Forming ---- */

/* A handle with no core yet. */
static plait_status begin(int device, const HcclCommConfig *config, plan *p, HcclComm *out)
{
    if (out == NULL)
        return fail_pointer("comm");
    hccl_comm *comm = *out = calloc(1, sizeof(*comm));
    if (comm == NULL)
        return fail_nomem();
    const plait_status status = site_find(&ascend_vendor, device, &comm->site);
    return status == PLAIT_OK ? make_plan(config, &comm->site, p) : status;
}

static plait_comm **core_of(HcclComm comm)
{
    return &((hccl_comm *)comm)->core;
}

static void discard(HcclComm *comm)
{
    if (comm == NULL || *comm == NULL)
        return;
    plait_comm_destroy(*core_of(*comm));
    free(*comm);
    *comm = NULL;
}

static HcclResult finish(const char *entry, plait_status status, const plan *p, HcclComm *out)
{
    if (status == PLAIT_OK)
        status = plait_comm_set_timeout(*core_of(*out), p->call_timeout_ms);
    const HcclResult result = hccl_result(entry, status);
    if (status != PLAIT_OK)
        discard(out);
    return result;
}

/* The id is followed by a name for the group, the same on all ranks and on no other group. */
typedef struct root_info {
    plait_unique_id id;
    char name[HCCL_NAME_BYTES];
} root_info;

HcclResult HcclGetRootInfo(HcclRootInfo *info)
{
    static _Atomic unsigned made;
    if (info == NULL)
        return hccl_result(__func__, fail_pointer("rootInfo"));
    root_info fresh = {0};
    char host[64] = "";
    gethostname(host, sizeof(host) - 1);
    snprintf(fresh.name, sizeof(fresh.name), "%s_%d_%u", host, getpid(), made++);
    const plait_status status = plait_unique_id_create(&fresh.id);
    memcpy(memset(info, 0, sizeof(*info)), &fresh, sizeof(fresh));
    return hccl_result(__func__, status);
}

static HcclResult init_from_info(const char *entry, uint32_t size, const HcclRootInfo *info,
                                 uint32_t rank, const HcclCommConfig *config, HcclComm *out)
{
    if (info == NULL)
        return hccl_result(entry, fail_pointer("rootInfo"));
    root_info root;
    memcpy(&root, info, sizeof(root));
    plan p;
    snprintf(p.name, sizeof(p.name), "%.127s", root.name);
    plait_status status = begin(CURRENT_DEVICE, config, &p, out);
    if (status == PLAIT_OK)
        status = plait_comm_init_rank(&root.id, (int)rank, (int)size, &p.options, core_of(*out));
    return finish(entry, status, &p, out);
}

HcclResult HcclCommInitRootInfo(uint32_t size, const HcclRootInfo *info, uint32_t rank,
                                HcclComm *out)
{
    return init_from_info(__func__, size, info, rank, NULL, out);
}

HcclResult HcclCommInitRootInfoConfig(uint32_t size, const HcclRootInfo *info, uint32_t rank,
                                      const HcclCommConfig *config, HcclComm *out)
{
    return init_from_info(__func__, size, info, rank, config, out);
}

static HcclResult init_from_table(const char *entry, const char *table, uint32_t rank,
                                  const HcclCommConfig *config, HcclComm *out)
{
    if (table == NULL)
        return hccl_result(entry, fail_pointer("clusterInfo"));
    plan p = {.name = WORLD_NAME};
    plait_status status = begin(CURRENT_DEVICE, config, &p, out);
    if (status == PLAIT_OK)
        status = plait_comm_init_rank_table(table, (int)rank, &p.options, core_of(*out));
    const HcclResult result = finish(entry, status, &p, out);
    return result == HCCL_E_SYSCALL && access(table, R_OK) != 0 ? HCCL_E_OPEN_FILE_FAILURE : result;
}

HcclResult HcclCommInitClusterInfo(const char *table, uint32_t rank, HcclComm *out)
{
    return init_from_table(__func__, table, rank, NULL, out);
}

HcclResult HcclCommInitClusterInfoConfig(const char *table, uint32_t rank, HcclCommConfig *config,
                                         HcclComm *out)
{
    return init_from_table(__func__, table, rank, config, out);
}

static plait_status check_devices(uint32_t size, const int32_t *devices, const HcclComm *out)
{
    if (devices == NULL || out == NULL)
        return fail_pointer(devices == NULL ? "devices" : "comms");
    if (size < 1 || size > PLAIT_MAX_DEVICES)
        return fail(PLAIT_ERR_ARG, "ndev is %" PRIu32 "; give 1 to %d", size, PLAIT_MAX_DEVICES);
    for (uint32_t r = 0; r < size; r++)
        if (devices[r] < 0)
            return fail(PLAIT_ERR_ARG, "a device is %d; they count from 0", devices[r]);
    return PLAIT_OK;
}

HcclResult HcclCommInitAll(uint32_t size, int32_t *devices, HcclComm *out)
{
    plait_unique_id id;
    plait_status status = check_devices(size, devices, out);
    if (status != PLAIT_OK || (status = plait_unique_id_create(&id)) != PLAIT_OK)
        return hccl_result(__func__, status);

    memset(out, 0, size * sizeof(*out));
    plan p = {.name = WORLD_NAME};
    plait_group_begin();
    for (uint32_t r = 0; r < size && status == PLAIT_OK; r++) {
        if ((status = begin(devices[r], NULL, &p, &out[r])) == PLAIT_OK)
            status = plait_comm_init_rank(&id, (int)r, (int)size, &p.options, core_of(out[r]));
    }
    failure first = {0};
    failure_keep(&first, status);
    for (uint32_t r = 0; r < size && status != PLAIT_OK && out[r] != NULL; r++)
        plait_comm_abort(*core_of(out[r])); /* or they would wait for those that are missing */
    failure_keep(&first, plait_group_end(NULL));
    for (uint32_t r = 0; r < size && first.status == PLAIT_OK; r++)
        failure_keep(&first, plait_comm_set_timeout(*core_of(out[r]), p.call_timeout_ms));
    for (uint32_t r = 0; r < size && first.status != PLAIT_OK; r++)
        discard(&out[r]);
    return hccl_result(__func__, failure_raise(&first));
}

static plait_status check_place(const hccl_comm *parent, uint32_t size, const uint32_t *ranks,
                                uint32_t index)
{
    if (ranks == NULL)
        return fail_pointer("rankIds");
    if (parent->is_sub)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "a sub-communicator has none of its own; divide its parent");
    if (index >= size || ranks[index] != (uint32_t)plait_comm_rank(parent->core))
        return fail(PLAIT_ERR_ARG, "rank %d is not at place %" PRIu32 " of the list; give its own",
                    plait_comm_rank(parent->core), index);
    return PLAIT_OK;
}

HcclResult HcclCreateSubCommConfig(HcclComm *parent, uint32_t size, uint32_t *ranks, uint64_t id,
                                   uint32_t index, HcclCommConfig *config, HcclComm *out)
{
    if (parent == NULL || *parent == NULL || out == NULL)
        return hccl_result(__func__, fail_pointer(out == NULL ? "subComm" : "comm"));
    const hccl_comm *whole = *parent;
    *out = NULL;
    if (ranks == NULL && id == HCCL_UNSET)
        return HCCL_SUCCESS; /* not a member */
    plan p;
    snprintf(p.name, sizeof(p.name), "%.100s_sub_%" PRIu64, plait_comm_name(whole->core), id);
    plait_status status = check_place(whole, size, ranks, index);
    if (status == PLAIT_OK)
        status = begin(whole->site.index, config, &p, out);
    if (status == PLAIT_OK) {
        ((hccl_comm *)*out)->is_sub = true;
        status = plait_comm_subset(whole->core, (const int *)ranks, (int)size, &p.options,
                                   core_of(*out));
    }
    return finish(__func__, status, &p, out);
}

HcclResult HcclCommDestroy(HcclComm comm)
{
    if (comm == NULL)
        return hccl_result(__func__, fail_pointer("comm"));
    discard(&comm);
    return HCCL_SUCCESS;
}

/* ---- Queries, and the NIC switch ---- */

static HcclResult check_query(const char *entry, const void *comm, const void *out)
{
    if (comm != NULL && out != NULL)
        return HCCL_SUCCESS;
    return hccl_result(entry, fail_pointer(comm == NULL ? "comm" : "the output"));
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t *size)
{
    const HcclResult result = check_query(__func__, comm, size);
    if (result == HCCL_SUCCESS)
        *size = plait_comm_size(*core_of(comm));
    return result;
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t *rank)
{
    const HcclResult result = check_query(__func__, comm, rank);
    if (result == HCCL_SUCCESS)
        *rank = plait_comm_rank(*core_of(comm));
    return result;
}

HcclResult HcclGetCommName(HcclComm comm, char *name)
{
    const HcclResult result = check_query(__func__, comm, name);
    if (result == HCCL_SUCCESS)
        snprintf(name, HCCL_NAME_BYTES, "%s", plait_comm_name(*core_of(comm)));
    return result;
}

/* Clients expect this one code for any failure. */
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *state)
{
    const HcclResult result = check_query(__func__, comm, state);
    if (result != HCCL_SUCCESS)
        return result;
    const plait_status status = plait_comm_async_error(*core_of(comm));
    if (status != PLAIT_OK && !atomic_exchange(&((hccl_comm *)comm)->has_reported, true))
        hccl_result(__func__, status);
    *state = status == PLAIT_OK ? HCCL_SUCCESS : HCCL_E_REMOTE;
    return HCCL_SUCCESS;
}

HcclResult HcclCommWorkingDevNicSet(HcclComm comm, uint32_t *ranks, bool *use_backup,
                                    uint32_t count)
{
    if (comm == NULL || ranks == NULL || use_backup == NULL)
        return hccl_result(__func__, fail_pointer(comm == NULL ? "comm" : "an array"));
    return hccl_result(__func__, plait_comm_use_backup(*core_of(comm), (const int *)ranks,
                                                       use_backup, (int)count));
}

__attribute__((constructor)) static void at_load(void)
{
    adopt_interface_choice("HCCL_SOCKET_IFNAME");
}
