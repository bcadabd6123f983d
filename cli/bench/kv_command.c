/* plait bench kv: reads the command line, links two engines, and prints what was measured. */
#include "args.h"
#include "bench.h"
#include "kv.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    POOL = FIRST_LONG_ONLY_OPTION,
    TENSORS,
    REGISTERED,
    TCP,
    CHECKSUM,
    COSTS,
    HOST,
    ITERS,
    JSON
};
enum { MOST_SIZES = 16, MOST_ITERATIONS = 100000 };

static const struct option long_options[] = {
    {"block", required_argument, NULL, 'b'},
    {"pool", required_argument, NULL, POOL},
    {"tensors", required_argument, NULL, TENSORS},
    {"registered", no_argument, NULL, REGISTERED},
    {"tcp", no_argument, NULL, TCP},
    {"checksum", no_argument, NULL, CHECKSUM},
    {"costs", no_argument, NULL, COSTS},
    {"host", required_argument, NULL, HOST},
    {"iters", required_argument, NULL, ITERS},
    {"json", no_argument, NULL, JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char help[] =
    "Usage: plait bench kv [OPTION]...\n"
    "Times pulls of randomly scattered blocks from one process's paged KV cache into another's,\n"
    "beside a memcpy of the same blocks or, over TCP, a bare socket stream of as many bytes. "
    "Exits\n"
    "with 1 if any block arrives wrong.\n"
    "\n"
    "  -b, --block SIZE   bytes in a block of one tensor; may be repeated (default: 4K, 32K, "
    "256K)\n"
    "  --pool SIZE        bytes in each cache; a pull takes a quarter (default: 1G)\n"
    "  --tensors N        tensors in each cache (default: 64)\n"
    "  --registered       use ordinary memory instead of memory that plait allocates\n"
    "  --tcp              use TCP even on one host\n"
    "  --checksum         have each pull compare checksums\n"
    "  --costs            time the bookkeeping of 10^4 to 10^6 blocks and keys instead\n"
    "  --host HOST        run as one of two ranks under a launcher; rank 0 listens at HOST\n"
    "  --iters N          timed pulls (default: 9)\n"
    "  --json             print a JSON object for each line of the table\n"
    "  -h, --help         show this text\n"
    "\n"
    "Example: plait bench kv --registered -b 16K\n";

typedef struct request {
    kv_bench bench;
    size_t sizes[MOST_SIZES];
    int size_count;
    bool tcp, costs, json;
} request;

static void link_engines(request *r)
{
    kv_bench *bench = &r->bench;
    char listen[300];
    snprintf(listen, sizeof(listen), strchr(bench->host, ':') ? "[%.255s]:0" : "%.255s:0",
             bench->host);
    const plait_kv_options options = {.size = sizeof(options),
                                      .id = bench->rank,
                                      .link = r->tcp ? PLAIT_LINK_NETWORK : PLAIT_LINK_AUTO,
                                      .listen = bench->rank == 0 ? listen : NULL};
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    kv_require(plait_kv_create(&options, &bench->engine));
    kv_require(plait_kv_describe(bench->engine, &info));
    kv_require(plait_broadcast(bench->comm, info.address, info.address, sizeof(info.address),
                               PLAIT_U8, 0, NULL));
    if (bench->rank == 1)
        kv_require(plait_kv_link(bench->engine, 0, info.address, 0));
}

static void report_costs(const request *r)
{
    if (r->bench.rank == 1 && !r->json)
        printf("%10s %12s %14s %16s\n", "count", "submit (us)", "a block (ns)", "a key (ns)");
    for (size_t count = 10000; count <= 1000000; count *= 10) {
        const kv_costs c = kv_measure_costs(&r->bench, count);
        if (r->bench.rank == 1 && r->json) {
            print_json_opening("kv-costs");
            printf("\"count\": %zu, \"submit_s\": %g, \"block_s\": %g, \"key_s\": %g}\n", count,
                   c.submit_seconds, c.block_seconds, c.key_seconds);
        } else if (r->bench.rank == 1) {
            printf("%10zu %12.1f %14.1f %16.1f\n", count, c.submit_seconds * 1e6,
                   c.block_seconds * 1e9, c.key_seconds * 1e9);
        }
    }
}

static size_t report_speeds(const request *r)
{
    size_t wrong = 0;
    if (r->bench.rank == 1 && !r->json)
        printf("%10s %10s %8s %9s %8s %8s %7s %7s\n", "block", "pull", "path", "GB/s", "beside",
               "GB/s", "ratio", "wrong");
    for (const size_t *size = r->sizes; size < r->sizes + r->size_count; size++) {
        const kv_speed s = kv_measure_speed(&r->bench, *size);
        wrong += s.wrong;
        if (r->bench.rank == 1 && r->json) {
            print_json_opening("kv");
            printf("\"block\": %zu, \"bytes\": %zu, \"path\": \"%s\", \"seconds\": %g, "
                   "\"baseline\": \"%s\", \"baseline_s\": %g, \"ratio\": %g, \"wrong\": %zu}\n",
                   *size, s.bytes, s.path, s.seconds, s.baseline, s.baseline_seconds, s.ratio,
                   s.wrong);
        } else if (r->bench.rank == 1) {
            printf("%10zu %10zu %8s %9.2f %8s %8.2f %7.2f %7zu\n", *size, s.bytes, s.path,
                   (double)s.bytes / s.seconds * 1e-9, s.baseline,
                   (double)s.bytes / s.baseline_seconds * 1e-9, s.ratio, s.wrong);
        }
        fflush(stdout);
    }
    return wrong;
}

static int run_as_rank(request *r)
{
    kv_require(plait_comm_init_env(NULL, &r->bench.comm));
    if (plait_comm_size(r->bench.comm) != 2)
        usage_error("--host needs two ranks, not %d; start two, or leave it out",
                    plait_comm_size(r->bench.comm));
    r->bench.rank = plait_comm_rank(r->bench.comm);
    link_engines(r);
    size_t wrong = 0;
    if (r->costs)
        report_costs(r);
    else
        wrong = report_speeds(r);
    kv_require(plait_barrier(r->bench.comm, NULL));
    plait_kv_destroy(r->bench.engine);
    plait_comm_destroy(r->bench.comm);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int start_pair(int argc, char **argv)
{
    char **words = calloc((size_t)argc + 1, sizeof(*words));
    if (words == NULL)
        return EXIT_FAILURE;
    memcpy(words, argv, argc * sizeof(*words));
    words[argc] = "--host=127.0.0.1";
    const int status = start_ranks(2, argc + 1, words);
    free(words);
    return status;
}

static void settle_sizes(request *r)
{
    if (r->size_count == 0)
        for (size_t size = 4 << 10; size <= 256 << 10; size *= 8)
            r->sizes[r->size_count++] = size;
    for (const size_t *size = r->sizes; !r->costs && size < r->sizes + r->size_count; size++)
        if (*size == 0 || *size % 8 != 0 || *size > r->bench.pool_bytes / r->bench.tensors)
            usage_error("a block of %zu bytes must be a multiple of 8 and fit a tensor of %zu; "
                        "change -b, --pool or --tensors",
                        *size, r->bench.pool_bytes / r->bench.tensors);
}

int kv_command(int argc, char **argv)
{
    request r = {.bench = {.pool_bytes = 1 << 30, .tensors = 64, .iterations = 9}};
    for (int option; (option = next_option(argc, argv, "-:b:h", long_options)) != -1;) {
        switch (option) {
        case 1:
            if (optarg != argv[1])
                usage_error("'%s' is not an option; see plait bench kv --help", optarg);
            break;
        case 'b':
            if (r.size_count == MOST_SIZES)
                usage_error("-b may be given at most %d times", MOST_SIZES);
            r.sizes[r.size_count++] = parse_bytes("-b", optarg);
            break;
        case POOL:
            r.bench.pool_bytes = parse_bytes("--pool", optarg);
            break;
        case TENSORS:
            r.bench.tensors = parse_int("--tensors", optarg, 1, PLAIT_KV_MAX_TENSORS);
            break;
        case REGISTERED:
            r.bench.registers = true;
            break;
        case TCP:
            r.tcp = true;
            break;
        case CHECKSUM:
            r.bench.checksum = true;
            break;
        case COSTS:
            r.costs = true;
            break;
        case HOST:
            r.bench.host = optarg;
            break;
        case ITERS:
            r.bench.iterations = parse_int("--iters", optarg, 1, MOST_ITERATIONS);
            break;
        case JSON:
            r.json = true;
            break;
        default:
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
    }
    if (optind < argc || strcmp(argv[argc - 1], "--") == 0)
        usage_error("nothing may follow '--'; remove it");
    settle_sizes(&r);
    return r.bench.host == NULL ? start_pair(argc, argv) : run_as_rank(&r);
}
