/* Reading the command line. Whatever is wrong with it ends the process with EXIT_USAGE. */
#ifndef CLI_ARGS_H
#define CLI_ARGS_H

#include <getopt.h>
#include <stddef.h>

enum { EXIT_USAGE = 2, FIRST_LONG_ONLY_OPTION = 256 };

/* Names the subcommand in the messages below. */
void args_set_subcommand(const char *name);

/* Prints "plait SUBCOMMAND: " and the message on stderr. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* getopt_long with our own errors. `letters` must hold ':' before its first letter. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

int parse_int(const char *option, const char *text, int least, int most);
double parse_seconds(const char *option, const char *text);

/* A number of bytes, with an optional K, M or G for powers of 1024. */
size_t parse_bytes(const char *option, const char *text);

#endif
