/* plait info: the library's facts, each with its help beneath it. */
#include "args.h"
#include "commands.h"

#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_WIDTH = 100, VALUE_COLUMN = 22, SECTION_BYTES = 32 };

static const char help[] =
    "Usage: plait info\n"
    "Shows the CPU features, links and devices that plait can use here, and every PLAIT_*\n"
    "option with its value and meaning. Exits with 1 if such a variable is mistyped.\n";

/* Prints `text` in the value column, broken at spaces. The line already holds `used` columns. */
static void print_wrapped(int used, const char *text)
{
    const int room = PAGE_WIDTH - VALUE_COLUMN;
    do {
        int length = (int)strcspn(text, "\n");
        if (length > room) {
            const char *space = memrchr(text, ' ', room + 1);
            length = space != NULL ? (int)(space - text) : room;
        }
        printf("%*s%.*s\n", length > 0 ? VALUE_COLUMN - used : 0, "", length, text);
        text += length;
        text += strspn(text, " \n");
        used = 0;
    } while (*text != '\0');
}

static void print_fact(const plait_fact *fact, void *context)
{
    char *section = context;
    if (strcmp(section, fact->section) != 0) {
        snprintf(section, SECTION_BYTES, "%s", fact->section);
        printf("\n%s\n", section);
    }
    int used = printf("  %s", fact->name);
    if (used >= VALUE_COLUMN) {
        putchar('\n');
        used = 0;
    }
    print_wrapped(used, fact->value[0] != '\0' ? fact->value : "(none)");
    if (fact->help[0] != '\0')
        print_wrapped(0, fact->help);
}

int info_command(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    if (next_option(argc, argv, ":h", options) == 'h') {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    if (optind < argc)
        usage_error("it takes no arguments; remove '%s'", argv[optind]);

    char section[SECTION_BYTES] = "";
    printf("plait %s\n", plait_version());
    if (plait_describe(print_fact, section) == PLAIT_OK)
        return EXIT_SUCCESS;
    fflush(stdout); /* the error comes last, where it is seen */
    complain("%s", plait_last_error());
    return EXIT_FAILURE;
}
