/* plait ranktable: checks a rank table, and shows what it says. */
#include "args.h"
#include "commands.h"

#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: plait ranktable [FILE]\n"
    "Checks an HCCL rank table, and prints a line for each rank. It connects to nothing.\n"
    "FILE may be - for stdin; the default is RANK_TABLE_FILE. Exits with 1 if the table is "
    "faulty.\n";

static void print_address(const char *name, const char *host, int port)
{
    const bool is_ipv6 = strchr(host, ':') != NULL;
    if (*host != '\0' && port != 0)
        printf(is_ipv6 ? ", %s [%s]:%d" : ", %s %s:%d", name, host, port);
    else if (*host != '\0')
        printf(", %s %s", name, host);
    else if (port != 0)
        printf(", %s port %d", name, port);
}

static void print_table(const plait_rank_table *table)
{
    const int ranks = plait_rank_table_ranks(table), servers = plait_rank_table_servers(table);
    for (int rank = 0; rank < ranks; rank++) {
        const plait_rank_entry *entry = plait_rank_table_entry(table, rank);
        printf("rank %d: server %s", rank, entry->server_id);
        print_address("host", entry->host_ip, entry->host_port);
        if (entry->device_id >= 0)
            printf(", device %d", entry->device_id);
        print_address("address", entry->device_ip, entry->device_port);
        print_address("backup", entry->backup_ip, entry->backup_port);
        putchar('\n');
    }
    printf("%d rank%s on %d server%s\n", ranks, ranks > 1 ? "s" : "", servers,
           servers > 1 ? "s" : "");
}

int ranktable_command(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    if (next_option(argc, argv, ":h", options) == 'h') {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    if (argc - optind > 1)
        usage_error("it takes one file, not %d", argc - optind);
    const char *path = optind < argc ? argv[optind] : getenv("RANK_TABLE_FILE");
    if (path == NULL || *path == '\0')
        usage_error("name a file, or set RANK_TABLE_FILE");

    plait_rank_table *table;
    if (plait_rank_table_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &table) != PLAIT_OK) {
        complain("%s", plait_last_error() + strlen("plait_rank_table_read: "));
        return EXIT_FAILURE;
    }
    print_table(table);
    plait_rank_table_free(table);
    return EXIT_SUCCESS;
}
