/* plait trace: gathers a job's dumps, and says what they show. */
#include "trace/command.h"

#include "args.h"
#include "trace/job.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { REQUEST = FIRST_LONG_ONLY_OPTION, PERFETTO, PICKLE };

static const struct option options[] = {
    {"request", required_argument, NULL, REQUEST},
    {"perfetto", required_argument, NULL, PERFETTO},
    {"pickle", required_argument, NULL, PICKLE},
    {"help", no_argument, NULL, 'h'},
    {0},
};

typedef struct wishes {
    int *pids;
    size_t pid_count;
    const char *perfetto, *pickle;
    char **paths; /* ends with NULL */
} wishes;

static int print_help(void)
{
    puts(
        "Usage: plait trace [OPTION]... [DIR | FILE]...\n"
        "Merges the flight recorder's dumps, and says who is missing, late or mismatched, and at\n"
        "which call. Ranks dump on failure if PLAIT_TRACE_PREFIX is set, such as to DIR/.\n"
        "\n"
        "  --request PID,...   first ask these running ranks of this host for dumps; they are\n"
        "                      saved in the first DIR, if there is one\n"
        "  --perfetto FILE     also write a timeline, for ui.perfetto.dev\n"
        "  --pickle FOLDER     also write the dumps in the form that torchfrtrace reads\n"
        "  -h, --help          show this text\n"
        "\n"
        "The exit status is 0 if all is well, 1 if not, and 2 if a dump could not be had or read.\n"
        "\n"
        "Example: plait trace --request $(pgrep -d, train)");
    return EXIT_SUCCESS;
}

static void add_pids(wishes *w, char *list)
{
    if (*list == '\0')
        usage_error("--request needs a pid, or several with commas between");
    for (char *word; (word = strsep(&list, ",")) != NULL;)
        w->pids[w->pid_count++] = parse_int("--request", word, 1, INT_MAX);
}

static int report(job *j, const wishes *w)
{
    if (j->dump_count == 0) {
        if (j->unreadable == 0)
            complain("there are no dumps in %s; run the job with PLAIT_TRACE_PREFIX=%s/, or ask "
                     "running ranks with --request",
                     w->paths[0], w->paths[0]);
        return EXIT_USAGE;
    }
    job_merge(j);
    printf("Merged %zu dump%s", j->dump_count, j->dump_count == 1 ? "" : "s");
    if (j->strangers > 0)
        printf(" of the latest job, and set aside %zu of others", j->strangers);
    puts(".");
    const bool is_well = job_diagnose(j);
    if (is_well && j->unreadable == 0)
        puts("All is well.");
    const bool written = (w->perfetto == NULL || job_write_perfetto(j, w->perfetto)) &&
                         (w->pickle == NULL || job_write_pickles(j, w->pickle));
    if (!written || j->unreadable > 0)
        return EXIT_USAGE;
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int trace(const wishes *w)
{
    if (w->paths[0] == NULL && w->pid_count == 0)
        usage_error("name a folder of dumps, or running ranks with --request");
    job j = {0};
    for (size_t i = 0; i < w->pid_count; i++)
        job_request(&j, w->pids[i], w->paths[0]);
    for (char **path = w->paths; *path != NULL; path++)
        job_read_path(&j, *path);
    const int status = report(&j, w);
    job_free(&j);
    return status;
}

int trace_command(int argc, char **argv)
{
    size_t most_pids = 0;
    for (int i = 0; i < argc; i++)
        most_pids += strlen(argv[i]);
    wishes w = {.pids = allocate(most_pids, sizeof(int))};
    bool wants_help = false;
    for (int option; (option = next_option(argc, argv, ":h", options)) != -1;) {
        if (option == REQUEST)
            add_pids(&w, optarg);
        else if (option == PERFETTO)
            w.perfetto = optarg;
        else if (option == PICKLE)
            w.pickle = optarg;
        else
            wants_help = true;
    }
    w.paths = argv + optind;
    const int status = wants_help ? print_help() : trace(&w);
    free(w.pids);
    return status;
}
