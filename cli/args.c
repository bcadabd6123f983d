#include "args.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_SECONDS = 86400, MAX_GIB = 1 << 20 };

static char command[32] = "plait";

void args_set_subcommand(const char *name)
{
    snprintf(command, sizeof(command), "plait %s", name);
}

/* One write per message, because ranks may share a stderr. */
__attribute__((format(printf, 1, 0))) static void print_message(const char *format, va_list values)
{
    char message[4000];
    vsnprintf(message, sizeof(message), format, values);
    fprintf(stderr, "%s: %s\n", command, message);
}

void complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
}

void usage_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    fprintf(stderr, "See '%s --help'.\n", command);
    exit(EXIT_USAGE);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    const int first_unread = optind;
    const int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        usage_error("%s needs a value after it", argv[optind - 1]);
    if (option != '?')
        return option;

    const char *word = argv[optind - 1];
    if (optind == first_unread || strncmp(word, "--", 2) != 0)
        usage_error("unknown option '-%c'", optopt);
    if (optopt != 0)
        usage_error("%.*s takes no value", (int)strcspn(word, "="), word);
    usage_error("unknown option '%s'", word);
}

int parse_int(const char *option, const char *text, int least, int most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end != '\0' || value < least || value > most)
        usage_error("%s takes a whole number from %d to %d, not '%s'", option, least, most, text);
    return (int)value;
}

/* Reads digits with an optional fraction. Unlike strtod it takes no sign, NaN or hexadecimal. */
static bool read_decimal(const char *text, double *value, const char **rest)
{
    char *end;
    *value = strtod(text, &end);
    *rest = end;
    return end != text && end == text + strspn(text, "0123456789.");
}

double parse_seconds(const char *option, const char *text)
{
    double seconds;
    const char *rest;
    if (!read_decimal(text, &seconds, &rest) || *rest != '\0' || seconds > MAX_SECONDS)
        usage_error("%s takes seconds from 0 to %d, such as 0.5, not '%s'", option, MAX_SECONDS,
                    text);
    return seconds;
}

size_t parse_bytes(const char *option, const char *text)
{
    static const char prefixes[] = "KMG";
    double bytes;
    const char *unit;
    const bool is_number = read_decimal(text, &bytes, &unit);

    const char *prefix = *unit != '\0' ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix != NULL) {
        bytes *= (double)((size_t)1024 << 10 * (prefix - prefixes));
        unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    }
    if (!is_number || (*unit != '\0' && strcasecmp(unit, "B") != 0))
        usage_error("%s takes a size such as 8, 64K, 1.5M or 2G, not '%s'", option, text);
    if (bytes > (double)((size_t)MAX_GIB << 30))
        usage_error("%s takes at most %dG, not '%s'", option, MAX_GIB, text);
    return (size_t)bytes;
}
