/* plait bench: reads the command line, then either starts ranks or is one. */
#include "args.h"
#include "bench.h"
#include "commands.h"
#include "launch/launch.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ITERS = FIRST_LONG_ONLY_OPTION, SHARED, JSON };
enum { DEFAULT_MIN_BYTES = 8, DEFAULT_MAX_BYTES = 32 << 20, MAX_FACTOR = 1024 };

/* The long names are those of nccl-tests. */
static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"iters", required_argument, NULL, ITERS},
    {"shared", no_argument, NULL, SHARED},
    {"json", no_argument, NULL, JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char help[] =
    "Usage: plait bench [COLLECTIVE] -n N [OPTION]...\n"
    "Times a collective over a range of sizes, and checks its results. Exits with 1 if any is\n"
    "wrong. Without -n it runs as one rank, under plait run, torchrun, mpirun or srun.\n"
    "\n"
    "COLLECTIVE is all_reduce (the default), reduce, broadcast, all_gather, reduce_scatter,\n"
    "all_to_all, all_gather_v, reduce_scatter_v, all_to_all_v, gather, scatter, sendrecv,\n"
    "barrier or all. See also plait bench kv --help, and plait bench matmul --help.\n"
    "\n"
    "  -n, --ranks N          start N ranks on this host\n"
    "  -b, --minbytes SIZE    first size, with K, M or G for powers of 1024 (default: 8)\n"
    "  -e, --maxbytes SIZE    last size (default: 32M)\n"
    "  -f, --stepfactor F     multiply the size by F each time (default: 2)\n"
    "  -d, --datatype TYPE    i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 e4m3 e5m2, a name\n"
    "                         from nccl-tests such as half, or all (default: f32)\n"
    "  -o, --op OP            sum prod min max avg band bor bxor premul_sum or all (default: sum)\n"
    "  -r, --root RANK        the root, where there is one (default: 0)\n"
    "  -w, --warmup_iters N   calls before the timing starts (default: 1)\n"
    "  --iters N              timed calls (default: what keeps the sweep to a few seconds)\n"
    "  --shared               take buffers from plait_mem_alloc instead of malloc\n"
    "  --json                 print one JSON object instead of a table\n"
    "  -h, --help             show this text\n"
    "\n"
    "Example: plait bench all_gather -n 4 -b 1K -e 64M -f 4 -d bf16\n";

/* Other names for ours, from nccl-tests and PyTorch. */
static const char *const aliases[][2] = {
    {"int8", "i8"},       {"uint8", "u8"},          {"int16", "i16"},   {"uint16", "u16"},
    {"int32", "i32"},     {"uint32", "u32"},        {"int64", "i64"},   {"uint64", "u64"},
    {"half", "f16"},      {"float16", "f16"},       {"float", "f32"},   {"float32", "f32"},
    {"double", "f64"},    {"float64", "f64"},       {"f8e4m3", "e4m3"}, {"f8e5m2", "e5m2"},
    {"bfloat16", "bf16"}, {"mulsum", "premul_sum"},
};

static const char *collective_name_at(int index)
{
    return collectives[index].name;
}

static const char *type_name_at(int index)
{
    return plait_dtype_name((plait_dtype)index);
}

static const char *op_name_at(int index)
{
    return plait_op_name(op_at(index));
}

/* So that all_reduce, all-reduce and AllReduce are one name. */
static bool same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (*a == '\0' || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return *a == *b;
    }
}

static selection parse_selection(const char *what, const char *text, const char *(*name_at)(int),
                                 int count)
{
    if (same_name(text, "all"))
        return (selection){0, count};
    const char *wanted = text;
    for (size_t i = 0; i < sizeof(aliases) / sizeof(aliases[0]); i++)
        if (same_name(text, aliases[i][0]))
            wanted = aliases[i][1];

    char names[256] = "";
    for (int i = 0; i < count; i++) {
        if (same_name(wanted, name_at(i)))
            return (selection){i, i + 1};
        const size_t used = strlen(names);
        snprintf(names + used, sizeof(names) - used, "%s, ", name_at(i));
    }
    usage_error("'%s' is not %s; choose from %sall", text, what, names);
}

/* A bound that was left out gives way to the other. */
static void settle_sizes(bench_options *options, const char *min_text, const char *max_text)
{
    options->min_bytes = min_text != NULL ? parse_bytes("-b", min_text) : DEFAULT_MIN_BYTES;
    options->max_bytes = max_text != NULL ? parse_bytes("-e", max_text) : DEFAULT_MAX_BYTES;
    if (options->min_bytes <= options->max_bytes)
        return;
    if (min_text == NULL)
        options->min_bytes = options->max_bytes;
    else if (max_text == NULL)
        options->max_bytes = options->min_bytes;
    else
        usage_error("the first size, -b %s, is above the last, -e %s; swap them", min_text,
                    max_text);
}

static void require_matching_op(const bench_options *options)
{
    const selection types = options->types, ops = options->ops;
    /* "all" starts with a type or operator that goes with every other. */
    if (!op_takes_type(op_at(ops.first), (plait_dtype)types.first))
        usage_error("%s takes integers, not %s; add a type such as -d i32", op_name_at(ops.first),
                    type_name_at(types.first));
}

int start_ranks(int ranks, int argc, char **argv)
{
    char program[PATH_MAX] = "";
    char **rank_argv = calloc((size_t)argc + 3, sizeof(*rank_argv));
    if (rank_argv == NULL || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0) {
        complain("cannot start ranks: %s; use 'plait run -n %d plait bench'", strerror(errno),
                 ranks);
        free(rank_argv);
        return EXIT_FAILURE;
    }
    rank_argv[0] = program;
    int words = 1;
    for (int i = 0; i < argc; i++)
        if (argv[i] != NULL)
            rank_argv[words++] = argv[i];

    job_spec job = JOB_SPEC_DEFAULTS;
    job.argv = rank_argv;
    job.local_ranks = ranks;
    job.label = false;
    const int status = launch(&job);
    free(rank_argv);
    return status;
}

int bench_command(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "matmul") == 0)
        return matmul_command(argc, argv);
    if (argc > 1 && strcmp(argv[1], "kv") == 0)
        return kv_command(argc, argv);
    bench_options options = {
        .collectives = {0, 1},
        .types = {PLAIT_F32, PLAIT_F32 + 1},
        .ops = {PLAIT_SUM, PLAIT_SUM + 1},
        .factor = 2,
        .iterations = AUTOMATIC,
        .warmup = 1,
    };
    const char *min_text = NULL, *max_text = NULL, *name = NULL;
    int ranks = 0;
    /* The leading '-' hands over other words in order, as option 1. */
    const char *letters = "-:n:b:e:f:d:o:r:w:h";
    for (int first = optind, option;
         (option = next_option(argc, argv, letters, long_options)) != -1; first = optind) {
        switch (option) {
        case 1:
            if (name != NULL)
                usage_error("name one collective, or all, not both '%s' and '%s'", name, optarg);
            name = optarg;
            options.collectives =
                parse_selection("a collective", name, collective_name_at, collective_count);
            break;
        case 'n':
            ranks = parse_int("-n", optarg, 1, MAX_LOCAL_RANKS);
            while (first < optind) /* the ranks get every word but these */
                argv[first++] = NULL;
            break;
        case 'b':
            min_text = optarg;
            break;
        case 'e':
            max_text = optarg;
            break;
        case 'f':
            options.factor = parse_int("-f", optarg, 2, MAX_FACTOR);
            break;
        case 'd':
            options.types = parse_selection("a type", optarg, type_name_at, TYPES);
            break;
        case 'o':
            options.ops = parse_selection("an operator", optarg, op_name_at, OPS);
            break;
        case 'r':
            options.root = parse_int("-r", optarg, 0, PLAIT_MAX_RANKS - 1);
            break;
        case 'w':
            options.warmup = parse_int("-w", optarg, 0, INT_MAX);
            break;
        case ITERS:
            options.iterations = parse_int("--iters", optarg, 1, INT_MAX);
            break;
        case SHARED:
            options.shared = true;
            break;
        case JSON:
            options.json = true;
            break;
        default:
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
    }
    if (optind < argc)
        usage_error("nothing may follow '--'; remove it");
    settle_sizes(&options, min_text, max_text);
    require_matching_op(&options);
    if (ranks == 0)
        return sweep(&options);
    require_valid_root(&options, ranks);
    return start_ranks(ranks, argc, argv);
}
