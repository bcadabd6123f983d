/* plait trace, called like the subcommands of commands.h. */
#ifndef CLI_TRACE_COMMAND_H
#define CLI_TRACE_COMMAND_H

int trace_command(int argc, char **argv);

#endif
