#include "report.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct figures {
    double time_us, algbw, busbw; /* bandwidths in GB/s */
} figures;

static figures figures_of(const bench *b, size_t bytes, const measurement *m)
{
    const double algbw = m->time_s > 0 ? (double)bytes / m->time_s / 1e9 : 0;
    return (figures){m->time_s * 1e6, algbw, algbw * bus_factor(b->kind, b->args.ranks)};
}

static int count_hosts(const call *args)
{
    int hosts = 0;
    for (int rank = 0; rank < args->ranks; rank++)
        hosts += plait_comm_host(args->comm, rank) == hosts;
    return hosts;
}

static const char *type_name(const bench *b)
{
    return b->kind->recv == NO_BLOCK ? "none" : plait_dtype_name(b->work.type);
}

static const char *op_name(const bench *b)
{
    return b->work.op == NO_OP ? "none" : plait_op_name(b->args.op);
}

static int root_of(const bench *b)
{
    return has_root(b->kind) ? b->args.root : -1;
}

static void end_table(report *r)
{
    if (r->busbw_sum > 0)
        printf("# Avg bus bandwidth    : %.2f\n", r->busbw_sum / r->busbw_count);
    r->busbw_sum = 0;
    r->busbw_count = 0;
}

static void begin_table(const collective *kind)
{
    printf("#\n# %-41s%20s%27s\n", kind->name, "out-of-place", "in-place");
    printf("#%9s %10s %4s %10s %4s", "size", "count", "type", "redop", "root");
    for (int form = 0; form < FORMS; form++)
        printf(" %7s %6s %6s %6s", "time", "algbw", "busbw", "#wrong");
    printf("\n#%9s %10s %20s", "(B)", "(elements)", "");
    printf(" %7s %6s %6s %6s %7s %6s %6s\n", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)",
           "(GB/s)");
}

static void print_table_row(report *r, size_t bytes, const measurement forms[FORMS])
{
    const bench *b = r->bench;
    if (r->table != b->kind) {
        end_table(r);
        begin_table(b->kind);
    }
    printf("%10zu %10zu %4s %10s %4d", bytes, b->args.count, type_name(b), op_name(b), root_of(b));
    for (int form = 0; form < FORMS; form++) {
        if (forms[form].iterations == 0) {
            printf(" %7s %6s %6s %6s", "N/A", "N/A", "N/A", "N/A");
            continue;
        }
        const figures f = figures_of(b, bytes, &forms[form]);
        printf(" %7.*f %6.2f %6.2f %6" PRIu64, f.time_us < 9999 ? 2 : 0, f.time_us, f.algbw,
               f.busbw, forms[form].wrong);
        r->busbw_sum += f.busbw;
        r->busbw_count++;
    }
    putchar('\n');
}

/* Every string is a fixed name, so nothing needs escaping. */
static void print_json_row(const report *r, size_t bytes, const measurement forms[FORMS])
{
    static const char *const form_names[FORMS] = {"out_of_place", "in_place"};
    const bench *b = r->bench;
    printf("%s\n  {\"collective\": \"%s\", \"bytes\": %zu, \"count\": %zu, \"type\": \"%s\", "
           "\"op\": \"%s\", \"root\": %d",
           r->table != NULL ? "," : "", b->kind->name, bytes, b->args.count, type_name(b),
           op_name(b), root_of(b));
    for (int form = 0; form < FORMS; form++) {
        printf(", \"%s\": ", form_names[form]);
        if (forms[form].iterations == 0) {
            fputs("null", stdout);
            continue;
        }
        const figures f = figures_of(b, bytes, &forms[form]);
        printf("{\"iterations\": %d, \"time_us\": %.6g, \"algbw_gb_s\": %.6g, "
               "\"busbw_gb_s\": %.6g, \"wrong\": %" PRIu64 "}",
               forms[form].iterations, f.time_us, f.algbw, f.busbw, forms[form].wrong);
    }
    putchar('}');
}

void report_begin(report *r, const bench *b)
{
    *r = (report){.bench = b};
    const int ranks = b->args.ranks, hosts = count_hosts(&b->args);
    const char *memory = b->options->shared ? "plait_mem_alloc" : "malloc";
    if (b->options->json) {
        print_json_opening("collectives");
        printf("\"library\": \"%s\", \"ranks\": %d, \"hosts\": %d, \"memory\": \"%s\", "
               "\"results\": [",
               plait_version(), ranks, hosts, memory);
        return;
    }
    printf("# plait %s: %d rank%s on %d host%s, buffers from %s\n", plait_version(), ranks,
           ranks > 1 ? "s" : "", hosts, hosts > 1 ? "s" : "", memory);
    if (ranks == 1)
        puts("# One rank only copies; start more with -n.");
}

void report_row(report *r, size_t bytes, const measurement forms[FORMS])
{
    if (r->bench->options->json)
        print_json_row(r, bytes, forms);
    else
        print_table_row(r, bytes, forms);
    r->table = r->bench->kind;
    r->wrong += forms[OUT_OF_PLACE].wrong + forms[IN_PLACE].wrong;
    fflush(stdout);
}

void report_end(report *r)
{
    if (r->bench->options->json) {
        printf("\n], \"wrong\": %" PRIu64 "}\n", r->wrong);
    } else {
        end_table(r);
        printf("# Out of bounds values : %" PRIu64 " %s\n", r->wrong, r->wrong ? "FAILED" : "OK");
    }
    fflush(stdout);
}
