/* The plait command. */
#include "args.h"
#include "commands.h"
#include "trace/command.h"

#include <errno.h>
#include <fcntl.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    int (*function)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", run_command, "start a program as the ranks of a job"},
    {"bench", bench_command, "time a collective and check its results"},
    {"info", info_command, "show CPU features, links, devices and options"},
    {"trace", trace_command, "say from flight recorder dumps who held a job up"},
    {"ranktable", ranktable_command, "check an HCCL rank table and show its ranks"},
};
enum { COMMANDS = sizeof(commands) / sizeof(commands[0]) };

static int print_help(void)
{
    puts("Usage: plait COMMAND [ARGUMENT]...\n"
         "Runs and measures jobs that use the plait collectives library.\n");
    for (int i = 0; i < COMMANDS; i++)
        printf("  %-12s%s\n", commands[i].name, commands[i].summary);
    puts("\n  -h, --help  show this text; 'plait COMMAND --help' describes a command\n"
         "  --version   show the version");
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        usage_error("name a command, such as run, bench or info");
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return print_help();
    if (strcmp(word, "--version") == 0) {
        printf("plait %s\n", plait_version());
        return EXIT_SUCCESS;
    }
    for (int i = 0; i < COMMANDS; i++) {
        if (strcmp(word, commands[i].name) == 0) {
            args_set_subcommand(word);
            return commands[i].function(argc - 1, argv + 1);
        }
    }
    usage_error("'%s' is not a command; start with one such as run, bench or info", word);
}

/* Otherwise the next pipe or socket would take a closed stream's number, and get its text. */
static void open_closed_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

int main(int argc, char **argv)
{
    open_closed_standard_streams();
    const int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write to stdout: %s", strerror(errno));
    return status != EXIT_SUCCESS ? status : EXIT_FAILURE;
}
