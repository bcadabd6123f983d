/* plait bench matmul: the command line and the table. */
#include "args.h"
#include "bench.h"
#include "launch/launch.h"
#include "matmul.h"
#include "rank.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALL = FIRST_LONG_ONLY_OPTION, PACKED, TRANSPOSED, SHARED, THREADS, ITERS, JSON };
enum { MOST_SHAPES = 64, LONGEST_SIDE = 1 << 24 };

static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},    {"shape", required_argument, NULL, 's'},
    {"datatype", required_argument, NULL, 'd'}, {"call", required_argument, NULL, CALL},
    {"packed", no_argument, NULL, PACKED},      {"transposed", no_argument, NULL, TRANSPOSED},
    {"shared", no_argument, NULL, SHARED},      {"threads", required_argument, NULL, THREADS},
    {"iters", required_argument, NULL, ITERS},  {"json", no_argument, NULL, JSON},
    {"help", no_argument, NULL, 'h'},           {0},
};

static const char help[] =
    "Usage: plait bench matmul -n N [OPTION]...\n"
    "Times a fused call beside its product alone and its collective alone, and checks a sample\n"
    "of its results. Exits with 1 if any is wrong. Without -n it runs as one rank.\n"
    "\n"
    "  -n, --ranks N          start N ranks on this host\n"
    "  -s, --shape MxKxN      one rank's product, after any gather; M is rounded up to a multiple\n"
    "                         of the ranks. May be repeated (default: 512x4096x4096)\n"
    "  -d, --datatype MODES   with commas between: f32 f16 bf16 i8 i4 fp8 hifloat8 block mx "
    "mxfp4,\n"
    "                         the weight-only w8 wfp8 w4, or all (default: bf16)\n"
    "  --call CALL            all_gather (the default), reduce_scatter or all_reduce\n"
    "  --packed               pack the weights first\n"
    "  --transposed           store the weights [N, K], as PyTorch does\n"
    "  --shared               take buffers from plait_mem_alloc instead of malloc\n"
    "  --threads N            threads of each rank (default: 1)\n"
    "  --iters N              timed calls, at most 1000 (default: 3 to 99, by their length)\n"
    "  --json                 print a JSON object for each row instead of a table\n"
    "  -h, --help             show this text\n"
    "\n"
    "Example: plait bench matmul -n 2 -s 2x4096x4096 -d bf16,i8,w4 --packed\n";

#define MODE(name, x1, x2, scaling)                                                                \
    {                                                                                              \
        name, PLAIT_MATMUL_##x1, PLAIT_MATMUL_##x2, PLAIT_SCALING_##scaling                        \
    }

static const matmul_mode modes[] = {
    MODE("f32", F32, F32, NONE),
    MODE("f16", F16, F16, NONE),
    MODE("bf16", BF16, BF16, NONE),
    MODE("i8", I8, I8, CHANNEL),
    MODE("i4", I4, I4, CHANNEL),
    MODE("fp8", E4M3, E4M3, TENSOR),
    MODE("hifloat8", HIFLOAT8, HIFLOAT8, TENSOR),
    MODE("block", E4M3, E4M3, BLOCK),
    MODE("mx", E4M3, E4M3, MX),
    MODE("mxfp4", E2M1, E2M1, MX),
    MODE("w8", BF16, I8, CHANNEL),
    MODE("wfp8", BF16, E4M3, BLOCK),
    MODE("w4", BF16, I4, BLOCK),
};
enum { MODES = sizeof(modes) / sizeof(*modes) };

static const char *const call_names[FUSED_CALLS] = {"all_gather", "reduce_scatter", "all_reduce"};

typedef struct request {
    matmul_case common;
    size_t shapes[MOST_SHAPES][3], shape_count;
    unsigned modes; /* a bit for each */
    bool json;
} request;

static unsigned parse_modes(const char *list)
{
    unsigned chosen = 0;
    for (const char *word = list;; word++) {
        const size_t length = strcspn(word, ",");
        unsigned found = length == 3 && strncmp(word, "all", 3) == 0 ? (1U << MODES) - 1 : 0;
        for (int i = 0; i < MODES; i++)
            found |= (strlen(modes[i].name) == length && strncmp(word, modes[i].name, length) == 0)
                     << i;
        if (found == 0)
            usage_error("'%.*s' is not a mode; plait bench matmul --help lists them", (int)length,
                        word);
        chosen |= found;
        if (*(word += length) == '\0')
            return chosen;
    }
}

static void parse_shape(request *r, const char *text)
{
    if (r->shape_count == MOST_SHAPES)
        usage_error("there are more than %d shapes; run the rest separately", MOST_SHAPES);
    const char *next = text;
    for (int i = 0; i < 3; i++) {
        char *end;
        const long side = strtol(next, &end, 10);
        if (side < 1 || side > LONGEST_SIDE || *end != (i < 2 ? 'x' : '\0'))
            usage_error("'%s' is not a shape; give MxKxN, each from 1 to %d", text, LONGEST_SIDE);
        r->shapes[r->shape_count][i] = side;
        next = end + 1;
    }
    r->shape_count++;
}

static fused_call parse_call(const char *text)
{
    for (fused_call which = 0; which < FUSED_CALLS; which++)
        if (strcmp(text, call_names[which]) == 0)
            return which;
    usage_error("'%s' is not a fused call; choose all_gather, reduce_scatter or all_reduce", text);
}

static void print_row(const request *r, const matmul_case *c, const matmul_result *got)
{
    const double weights = (double)c->k * (double)c->n;
    const double gflops = 2 * (double)c->m * weights / got->fused_s * 1e-9;
    const double weight_gbs =
        weights * (double)plait_matmul_type_bits(c->mode->x2_type) / 8 / got->fused_s * 1e-9;
    if (r->json) {
        print_json_opening("matmul");
        printf("\"call\": \"%s\", \"m\": %zu, \"k\": %zu, \"n\": %zu, \"mode\": \"%s\", "
               "\"fused_s\": %.6g, \"product_s\": %.6g, \"collective_s\": %.6g, \"wrong\": %" PRIu64
               "}\n",
               call_names[c->call], c->m, c->k, c->n, c->mode->name, got->fused_s, got->product_s,
               got->collective_s, got->wrong);
    } else {
        printf("%7zu %7zu %7zu %9s %10.3f %10.3f %11.3f %9.1f %9.1f %7" PRIu64 "\n", c->m, c->k,
               c->n, c->mode->name, got->fused_s * 1e3, got->product_s * 1e3,
               got->collective_s * 1e3, gflops, weight_gbs, got->wrong);
    }
    fflush(stdout);
}

static void print_heading(const request *r, int ranks)
{
    printf("# %s with a product, %d ranks; rates are for one rank\n", call_names[r->common.call],
           ranks);
    printf("#%6s %7s %7s %9s %10s %10s %11s %9s %9s %7s\n", "M", "K", "N", "mode", "fused",
           "product", "collective", "", "weights", "#wrong");
    printf("#%32s %10s %10s %11s %9s %9s\n", "", "(ms)", "(ms)", "(ms)", "(GFLOP/s)", "(GB/s)");
}

static void require_room(const matmul_case *c, const plait_comm *comm)
{
    const double m = (double)c->m, k = (double)c->k, n = (double)c->n;
    const memory_budget budget = budget_memory(comm, 8 * (m * k + k * n + m * n));
    if (budget.needed_gib > budget.host_gib)
        usage_error(
            "%zux%zux%zu may need %.1f GiB, but this host has %.1f GiB; give a smaller shape", c->m,
            c->k, c->n, budget.needed_gib, budget.host_gib);
}

static int run_as_rank(const request *r, plait_comm *comm)
{
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);
    if (rank == 0 && !r->json)
        print_heading(r, ranks);
    uint64_t wrong = 0;
    for (size_t i = 0; i < r->shape_count * MODES; i++) {
        if (!(r->modes >> i % MODES & 1))
            continue;
        const size_t *shape = r->shapes[i / MODES];
        matmul_case c = r->common;
        c.m = (shape[0] + ranks - 1) / ranks * ranks, c.k = shape[1], c.n = shape[2];
        c.mode = &modes[i % MODES];
        require_room(&c, comm);
        matmul_result got;
        const plait_status status = measure_matmul(comm, &c, &got);
        if (status != PLAIT_OK) {
            complain("%s", status == PLAIT_ERR_NOMEM ? "out of memory; give a smaller shape"
                                                     : plait_last_error());
            return EXIT_FAILURE;
        }
        wrong += got.wrong;
        if (rank == 0)
            print_row(r, &c, &got);
    }
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int matmul_command(int argc, char **argv)
{
    request r = {.common.threads = 1, .modes = parse_modes("bf16")};
    int ranks = 0;
    for (int first = optind, option;
         (option = next_option(argc, argv, "-:n:s:d:h", long_options)) != -1; first = optind) {
        switch (option) {
        case 1:
            if (optarg != argv[1])
                usage_error("'%s' is not an option; name a call with --call", optarg);
            break;
        case 'n':
            ranks = parse_int("-n", optarg, 1, MAX_LOCAL_RANKS);
            while (first < optind) /* the ranks get every word but these */
                argv[first++] = NULL;
            break;
        case 's':
            parse_shape(&r, optarg);
            break;
        case 'd':
            r.modes = parse_modes(optarg);
            break;
        case CALL:
            r.common.call = parse_call(optarg);
            break;
        case PACKED:
            r.common.packed = true;
            break;
        case TRANSPOSED:
            r.common.transposed = true;
            break;
        case SHARED:
            r.common.shared = true;
            break;
        case THREADS:
            r.common.threads = parse_int("--threads", optarg, 1, PLAIT_MATMUL_MAX_THREADS);
            break;
        case ITERS:
            r.common.iterations = parse_int("--iters", optarg, 1, MOST_ITERATIONS);
            break;
        case JSON:
            r.json = true;
            break;
        default:
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
    }
    if (optind < argc)
        usage_error("nothing may follow '--'; remove it");
    if (r.shape_count == 0)
        parse_shape(&r, "512x4096x4096");
    if (ranks > 0)
        return start_ranks(ranks, argc, argv);

    plait_comm *comm = join_job();
    if (comm == NULL)
        return EXIT_FAILURE;
    const int status = run_as_rank(&r, comm);
    plait_comm_destroy(comm);
    return status;
}
