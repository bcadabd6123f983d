/* plait run: turns the command line into a job for the launcher. */
#include "args.h"
#include "commands.h"
#include "launch/dropins.h"
#include "launch/launch.h"

#include <limits.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NNODES = FIRST_LONG_ONLY_OPTION,
    NODE_RANK,
    ROOT,
    BIND,
    GRACE,
    NO_LABEL,
    KEEP_GOING,
    MAX_RESTARTS,
    NCCL,
    HCCL,
    HOST_DEVICES,
    PROXY
};

static const struct option options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"bind", required_argument, NULL, BIND},
    {"no-label", no_argument, NULL, NO_LABEL},
    {"grace", required_argument, NULL, GRACE},
    {"keep-going", no_argument, NULL, KEEP_GOING},
    {"max-restarts", required_argument, NULL, MAX_RESTARTS},
    {"nnodes", required_argument, NULL, NNODES},
    {"node-rank", required_argument, NULL, NODE_RANK},
    {"root", required_argument, NULL, ROOT},
    {"nccl", no_argument, NULL, NCCL},
    {"hccl", no_argument, NULL, HCCL},
    {"host-devices", required_argument, NULL, HOST_DEVICES},
    {"proxy", no_argument, NULL, PROXY},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static void print_help(void)
{
    printf(
        "Usage: plait run -n N [OPTION]... [--] PROGRAM [ARGUMENT]...\n"
        "Starts N copies of PROGRAM as the ranks of a job. Rank 0 gets stdin. If a rank fails,\n"
        "the others are stopped and its exit status is returned (128 + the signal, if killed).\n"
        "\n"
        "  -n, --ranks N       ranks on this node, 1 to %d\n"
        "  --bind core|none    give each rank an equal share of the cores (default: core)\n"
        "  --no-label          let ranks write straight to stdout and stderr, with no [RANK]\n"
        "  --grace SECONDS     time from a failure to SIGTERM, and on to SIGKILL (default: %d)\n"
        "  --keep-going        stop nobody when a rank fails, for a program that shrinks\n"
        "  --max-restarts K    replace ranks that fail, K times in all, for a program that takes\n"
        "                      them in with plait_comm_shrink and plait_comm_replace (default: 0)\n"
        "  -h, --help          show this text\n"
        "\n"
        "To run a program that was written for NCCL or HCCL, with -n 1 as the default:\n"
        "  --nccl, --hccl      load plait's drop-in in place of that library\n"
        "  --host-devices N    make N devices of the host's memory, 1 to %d; with a drop-in they\n"
        "                      stand in for the CUDA runtime or ACL, and run no kernels\n"
        "  --proxy             with --nccl: move data in a server for each rank, which may die\n"
        "\n"
        "To span hosts, run it on each with the same N, and the same PLAIT_TOKEN unless they\n"
        "share a home directory:\n"
        "  --nnodes M          how many nodes there are (default: 1)\n"
        "  --node-rank K       which one this is, from 0; it runs ranks K*N to K*N + N-1\n"
        "  --root HOST:PORT    an address of node 0, where ranks meet (default: PLAIT_ROOT)\n"
        "\n"
        "Example: plait run -n 4 ./train README.md\n",
        MAX_LOCAL_RANKS, DEFAULT_GRACE_S, PLAIT_MAX_DEVICES);
}

static bool parse_bind(const char *text)
{
    if (strcmp(text, "core") != 0 && strcmp(text, "none") != 0)
        usage_error("--bind takes core or none, not '%s'", text);
    return strcmp(text, "core") == 0;
}

/* Only the form is checked, so that a slip gives one message and not one from each rank. */
static void check_address(const char *origin, const char *address)
{
    const char *port = strrchr(address, ':');
    const bool has_host = port != NULL && port != address &&
                          (address[0] == '[' ? port[-1] == ']' : strchr(address, ':') == port);
    if (!has_host)
        usage_error("%s takes HOST:PORT, such as node0:29400 or [::1]:29400, not '%s'", origin,
                    address);
    char name[32];
    snprintf(name, sizeof(name), "the port of %s", origin);
    parse_int(name, port + 1, 1, UINT16_MAX);
}

static void settle_nodes(job_spec *job, const char *node_rank)
{
    if (job->nodes * job->local_ranks > PLAIT_MAX_RANKS)
        usage_error("%d nodes of %d ranks exceed the limit of %d ranks; lower --nnodes or -n",
                    job->nodes, job->local_ranks, PLAIT_MAX_RANKS);
    if (node_rank != NULL)
        job->node = parse_int("--node-rank", node_rank, 0, PLAIT_MAX_RANKS - 1);
    else if (job->nodes > 1)
        usage_error("say which of the %d nodes this is, with --node-rank 0 to %d", job->nodes,
                    job->nodes - 1);
    if (job->node >= job->nodes)
        usage_error("--node-rank %d must be below --nnodes, which is %d; nodes count from 0",
                    job->node, job->nodes);

    if (job->root != NULL) {
        check_address("--root", job->root);
    } else if (job->nodes > 1) {
        job->root = getenv("PLAIT_ROOT");
        if (job->root == NULL || job->root[0] == '\0')
            usage_error("several nodes need a place to meet; give each --root HOST:PORT, with an "
                        "address of node 0 and a free port");
        check_address("PLAIT_ROOT", job->root);
    }
}

int run_command(int argc, char **argv)
{
    job_spec job = JOB_SPEC_DEFAULTS;
    dropin_choice dropins = {0};
    const char *node_rank = NULL;
    for (int option; (option = next_option(argc, argv, "+:n:h", options)) != -1;) {
        switch (option) {
        case 'n':
            job.local_ranks = parse_int("-n", optarg, 1, MAX_LOCAL_RANKS);
            break;
        case BIND:
            job.bind = parse_bind(optarg);
            break;
        case NO_LABEL:
            job.label = false;
            break;
        case GRACE:
            job.grace_s = parse_seconds("--grace", optarg);
            break;
        case KEEP_GOING:
            job.keep_going = true;
            break;
        case MAX_RESTARTS:
            job.max_restarts = parse_int("--max-restarts", optarg, 0, INT_MAX);
            break;
        case NNODES:
            job.nodes = parse_int("--nnodes", optarg, 1, PLAIT_MAX_RANKS);
            break;
        case NODE_RANK:
            node_rank = optarg;
            break;
        case ROOT:
            job.root = optarg;
            break;
        case NCCL:
            dropins.nccl = true;
            break;
        case HCCL:
            dropins.hccl = true;
            break;
        case HOST_DEVICES:
            dropins.host_devices = parse_int("--host-devices", optarg, 1, PLAIT_MAX_DEVICES);
            break;
        case PROXY:
            dropins.proxy = true;
            break;
        default:
            print_help();
            return EXIT_SUCCESS;
        }
    }
    if (dropins.proxy && !dropins.nccl)
        usage_error("--proxy serves NCCL programs only; add --nccl");
    if (job.local_ranks == 0 && (dropins.nccl || dropins.hccl))
        job.local_ranks = 1; /* many such programs drive all devices from one process */
    if (job.local_ranks == 0)
        usage_error("say how many ranks to start, before the program: plait run -n 2 PROGRAM");
    if (optind == argc)
        usage_error("name the program to run: plait run -n %d PROGRAM", job.local_ranks);
    settle_nodes(&job, node_rank);
    job.argv = argv + optind;
    return dropins_prepare(&dropins) ? launch(&job) : EXIT_FAILURE;
}
