#include "comm/launcher.h"

#include "base/options.h"
#include "base/text.h"
#include "base/util.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Names of variables. */
typedef struct launcher {
    const char *rank, *size;
    const char *local_size; /* the job is on one host if this equals the size */
    const char *nodes;      /* or if this is 1 */
    const char *identity[3];
} launcher;

/* Innermost first: torchrun may run under srun, never the reverse. */
static const launcher launchers[] = {
    {"PLAIT_RANK", "PLAIT_SIZE", "PLAIT_LOCAL_SIZE", NULL, {"PLAIT_JOB_ID"}},
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     NULL,
     {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     NULL,
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", NULL, {NULL}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     NULL,
     "SLURM_STEP_NUM_NODES",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

static const launcher *const hydra = &launchers[3], *const srun = &launchers[4];

static const char *variable(const char *name)
{
    const char *value = name != NULL ? getenv(name) : NULL;
    return value != NULL ? value : "";
}

static bool is_set(const char *name)
{
    return *variable(name) != '\0';
}

static const launcher *detect(void)
{
    for (const launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++) {
        /* srun can speak PMI too, and knows more about the job than PMI's variables say. */
        const bool srun_in_disguise = l == hydra && !is_set(l->local_size) && is_set(srun->size);
        /* Half a pair is a slip, but a batch script has a SLURM_PROCID, and RANK is a common word.
         */
        if (!srun_in_disguise && (is_set(l->size) || (l == launchers && is_set(l->rank))))
            return l;
    }
    return NULL;
}

static plait_status read_number(const char *name, uint64_t min, uint64_t max, int *out)
{
    uint64_t value;
    if (!text_to_number(variable(name), max, &value) || value < min)
        return fail(PLAIT_ERR_ARG,
                    "%s is \"%.80s\"; set it to a whole number from %" PRIu64 " to %" PRIu64, name,
                    variable(name), min, max);
    *out = (int)value;
    return PLAIT_OK;
}

/* MPICH names its jobs in no variable, but one process of each serves all of a host's ranks. */
static pid_t serving_process(void)
{
    uint64_t fd;
    struct ucred server;
    socklen_t length = sizeof(server);
    const bool known = text_to_number(variable("PMI_FD"), INT_MAX, &fd) &&
                       getsockopt((int)fd, SOL_SOCKET, SO_PEERCRED, &server, &length) == 0;
    return known ? server.pid : getppid();
}

static void identify_job(const launcher *l, char *identity, size_t capacity)
{
    bool named = false;
    snprintf(identity, capacity, "%s", l->rank);
    for (size_t i = 0; i < COUNT_OF(l->identity); i++) {
        named |= is_set(l->identity[i]);
        text_append(identity, capacity, "\n%s", variable(l->identity[i]));
    }
    if (!named)
        text_append(identity, capacity, "\n%d", (int)serving_process());
}

/* The first host of a list like "rack[2-3]-node[07-09,12],login". */
static void first_slurm_host(const char *hosts, char *out, size_t capacity)
{
    *out = '\0';
    while (*hosts != '\0' && *hosts != ',') {
        const bool range = *hosts == '[';
        hosts += range;
        const size_t length = strcspn(hosts, range ? "-,]" : "[,");
        text_append(out, capacity, "%.*s", (int)length, hosts);
        hosts = range ? strchrnul(hosts, ']') : hosts + length;
        hosts += range && *hosts == ']';
    }
}

static plait_status find_root(const launcher *l, const char *identity, char *root, size_t capacity)
{
    if (is_set("MASTER_ADDR")) {
        /* torchrun's own store has the port itself. */
        int port = 0;
        const plait_status status = read_number("MASTER_PORT", 1, UINT16_MAX - 1, &port);
        snprintf(root, capacity, "%s", address_join(variable("MASTER_ADDR"), port + 1).text);
        return status;
    }
    if (l == srun && is_set("SLURM_STEP_NODELIST")) {
        /* Below the ports that the kernel gives out, and different for each step. */
        first_slurm_host(variable("SLURM_STEP_NODELIST"), root, capacity);
        text_append(root, capacity, ":%d",
                    (int)(20000 + derive_id(0, identity, strlen(identity)) / 2 % 9000));
        return PLAIT_OK;
    }
    return fail(PLAIT_ERR_ARG, "the job may span hosts, and its launcher does not say where rank 0 "
                               "is; set PLAIT_ROOT to that host and a free port, as host:port");
}

plait_status launcher_read_place(int *rank, int *size)
{
    const launcher *l = detect();
    *rank = 0;
    *size = 1;
    const plait_status status =
        l != NULL ? read_number(l->size, 1, PLAIT_MAX_RANKS, size) : PLAIT_OK;
    return status == PLAIT_OK && l != NULL ? read_number(l->rank, 0, *size - 1, rank) : status;
}

plait_status launcher_read_id(int size, meeting_id *id)
{
    const launcher *l = detect();
    if (l == NULL || size == 1)
        return id_create(id);

    /* torchrun's count of restarts, the third name, may differ from host to host. */
    char job[1024], identity[1024], root[300];
    snprintf(job, sizeof(job), "%s%s%s", option_text(OPTION_JOB_ID),
             l != launchers ? variable(l->identity[0]) : "", variable(l->identity[1]));
    if (*option_text(OPTION_ROOT) != '\0')
        return id_for_address(option_text(OPTION_ROOT), job, id);

    identify_job(l, identity, sizeof(identity));
    if (strcmp(variable(l->local_size), variable(l->size)) == 0 ||
        strcmp(variable(l->nodes), "1") == 0)
        return id_for_local_job(identity, id);
    const plait_status status = find_root(l, identity, root, sizeof(root));
    return status == PLAIT_OK ? id_for_address(root, job, id) : status;
}
