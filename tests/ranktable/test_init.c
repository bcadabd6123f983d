/* Groups formed from rank tables. What the reader accepts is tested through `plait ranktable`. */
#include "support/job.h"
#include "support/network.h"
#include "support/trial.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY "plait_comm_init_rank_table: "
#define NOT_READY "{'status': 'initializing'}"

/* Writes this rank's own copy, with ' for ", and returns its path. */
__attribute__((format(printf, 2, 3))) static const char *write_table(int rank, const char *format,
                                                                     ...)
{
    char json[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(json, sizeof(json), format, values);
    va_end(values);
    for (char *quote; (quote = strchr(json, '\'')) != NULL;)
        *quote = '"';
    const char *path = text("table%d.json", rank);
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && fputs(json, file) >= 0 && fclose(file) == 0);
    return path;
}

/* Rank 0 comes last in the file, with the given keys. No server's id is a name to look up. */
static const char *two_servers(int rank, const char *server, const char *device)
{
    return write_table(rank,
                       "{'status': 'completed', 'server_list': ["
                       " {'server_id': 'the other', 'device': [{'rank_id': 1}]},"
                       " {%s, 'device': [{'rank_id': 0, %s}]}]}",
                       server, device);
}

static void check_joins(const player *me, const char *path)
{
    plait_comm *comm;
    OK(plait_comm_init_rank_table(path, me->rank, NULL, &comm));
    CHECK_EQUAL(plait_comm_rank(comm), me->rank);
    CHECK_EQUAL(plait_comm_size(comm), me->size);
    check_usable(comm);
    OK(plait_comm_destroy(comm));
}

/* Rank 1 goes straight to `root`, so the group forms only if the table sends rank 0 there. */
static void check_meets_at(const player *me, const char *root, const char *server,
                           const char *device)
{
    note("meeting at %s", root);
    if (me->rank == 1)
        setenv("PLAIT_ROOT", root, true);
    check_joins(me, two_servers(me->rank, server, device));
}

static void meeting_places(player *me)
{
    const int port = share_free_port(me);
    char device[128];
    snprintf(device, sizeof(device), "'device_ip': '127.0.0.4', 'host_port': '%d'", port);
    check_meets_at(me, text("127.0.0.2:%d", port),
                   "'server_id': '127.0.0.3', 'host_ip': '127.0.0.2'", device);
    check_meets_at(me, text("127.0.0.3:%d", port), "'server_id': '127.0.0.3'", device);
    check_meets_at(me, text("localhost:%d", port), "'server_id': 'localhost'", device);
    check_meets_at(me, text("127.0.0.4:%d", port), "'server_id': '0'", device);

    /* An address of this test's own, since the port is fixed. */
    const pid_t pid = pid_of(me, 0);
    char host[32];
    snprintf(host, sizeof(host), "127.%d.%d.%d", 1 + (pid >> 16), pid >> 8 & 255, pid & 255);
    check_meets_at(me, text("%s:%d", host, PLAIT_RANK_TABLE_PORT), text("'server_id': '%s'", host),
                   "'device_id': 0");
}

static void one_server_needs_no_address(player *me)
{
    const char *path = write_table(me->rank,
                                   "{'status': 'completed', 'server_list': [{'server_id': 7, "
                                   "'device': [{'rank_id': 0, 'host_port': %d}, {'rank_id': 1}]}]}",
                                   share_free_port(me));
    setenv("RANK_TABLE_FILE", path, true);
    check_joins(me, NULL);
}

static void one_rank_meets_nobody(player *me)
{
    check_joins(me, write_table(0, "{'status': 'completed', 'server_list': "
                                   "[{'server_id': 'a b', 'device': [{'rank_id': 0}]}]}"));
}

static bool is_taken(const char *ip, int port)
{
    const struct sockaddr_in place = {AF_INET, htons(port), {inet_addr(ip)}, {0}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    const bool taken = bind(fd, (const void *)&place, sizeof(place)) != 0 && errno == EADDRINUSE;
    close(fd);
    return taken;
}

static void listens_where_the_table_says(player *me)
{
    leave_the_real_network();
    IP("link", "set", "lo", "up");
    unsetenv("PLAIT_IFNAME");
    check_joins(me, write_table(0, "{'status': 'completed', 'server_list': [{'server_id': 'a b', "
                                   "'device': [{'rank_id': 0, 'device_ip': '127.0.0.7', "
                                   "'device_port': 7001, 'backup_device_ip': '127.0.0.8', "
                                   "'backup_device_port': 7002}]}]}"));
    CHECK(is_taken("127.0.0.7", 7001) && is_taken("127.0.0.8", 7002));
    CHECK(!is_taken("127.0.0.7", 7002));
}

static void waits_while_the_table_is_written(player *me)
{
    setenv("PLAIT_ROOT", text("127.0.0.1:%d", share_free_port(me)), true);
    if (me->rank == 1)
        write_table(0, NOT_READY);
    meet(me);
    if (me->rank == 1) {
        let_others_wait();
        two_servers(1, "'server_id': 'a b'", "'device_id': 0");
        CHECK(link("table1.json", "new.json") == 0 && rename("new.json", "table0.json") == 0);
    }
    check_joins(me, text("table%d.json", me->rank));
}

/* Through a pipe, the writer knows when each version has been read. */
static void outlasts_a_half_written_table(player *me)
{
    static const char *const versions[] = {NOT_READY, "{'status': 'compl", "{'rank_list': []}"};
    if (me->rank == 0)
        CHECK(mkfifo("table0.json", 0600) == 0);
    meet(me);
    plait_comm *comm;
    if (me->rank == 0)
        FAILS(plait_comm_init_rank_table("table0.json", 0, NULL, &comm), PLAIT_ERR_ARG, "no ranks");
    for (size_t i = 0; me->rank == 1 && i < COUNT_OF(versions); i++) {
        CHECK(link("table0.json", "table1.json") == 0);
        CHECK(mkfifo("next", 0600) == 0);
        FILE *held = fopen("table1.json", "w");
        CHECK(held != NULL && rename("next", "table0.json") == 0);
        write_table(1, "%s", versions[i]);
        CHECK(fclose(held) == 0 && unlink("table1.json") == 0);
    }
}

static void waits_no_longer_than_the_deadline(player *me)
{
    plait_comm *comm;
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.timeout_ms = 30;
    FAILS(plait_comm_init_rank_table(write_table(me->rank, NOT_READY), 0, &options, &comm),
          PLAIT_ERR_TIMEOUT, ENTRY "table0.json", "initializing");
    CHECK(comm == NULL && mkfifo("pipe", 0600) == 0);
    setenv("PLAIT_TIMEOUT_MS", "30", true);
    FAILS(plait_comm_init_rank_table("pipe", 0, NULL, &comm), PLAIT_ERR_TIMEOUT, "writer");
    FAILS(plait_comm_init_rank_table(two_servers(0, "'server_id': '127.0.0.1'",
                                                 text("'host_port': %d", share_free_port(me))),
                                     0, NULL, &comm),
          PLAIT_ERR_TIMEOUT, "plait_comm_init_rank_table", "in time");
}

static void refusals(player *me)
{
    plait_comm *comm;
    unsetenv("RANK_TABLE_FILE");
    FAILS(plait_comm_init_rank_table(NULL, 0, NULL, &comm), PLAIT_ERR_ARG, "RANK_TABLE_FILE");
    FAILS(plait_comm_init_rank_table("none", 0, NULL, &comm), PLAIT_ERR_SYSTEM, ENTRY "none: ");

    two_servers(me->rank, "'server_id': 'a b'", "'device_id': 0");
    const char *path = "table0.json";
    FAILS(plait_comm_init_rank_table(path, 0, NULL, NULL), PLAIT_ERR_ARG, "`out`");
    FAILS(plait_comm_init_rank_table(path, 2, NULL, &comm), PLAIT_ERR_ARG, "from 0 to 1");
    FAILS(plait_comm_init_rank_table(path, -1, NULL, &comm), PLAIT_ERR_ARG, "from 0 to 1");
    FAILS(plait_comm_init_rank_table(path, 1, NULL, &comm), PLAIT_ERR_ARG, "host_ip", "PLAIT_ROOT");
    setenv("PLAIT_ROOT", "no port", true);
    FAILS(plait_comm_init_rank_table(path, 1, NULL, &comm), PLAIT_ERR_ARG, ENTRY "\"no port\"");
}

static void queries(player *me)
{
    plait_rank_table *table;
    OK(plait_rank_table_read(two_servers(me->rank, "'server_id': 'a b'", "'device_id': 3"),
                             &table));
    CHECK_EQUAL(plait_rank_table_entry(table, 0)->server, 1);
    CHECK_EQUAL(plait_rank_table_entry(table, 0)->device_id, 3);
    CHECK_EQUAL(plait_rank_table_entry(table, 1)->device_id, -1);
    CHECK(plait_rank_table_entry(table, 2) == NULL && plait_rank_table_entry(table, -1) == NULL);
    plait_rank_table_free(table);

    FAILS(plait_rank_table_read(write_table(0, NOT_READY), &table), PLAIT_ERR_ARG, "initializing");
    CHECK(table == NULL && plait_rank_table_entry(NULL, 0) == NULL);
    CHECK(plait_rank_table_ranks(NULL) == -1 && plait_rank_table_servers(NULL) == -1);
    FAILS(plait_rank_table_read("table0.json", NULL), PLAIT_ERR_ARG, "`out`");
    plait_rank_table_free(NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(meeting_places, 2, .unjoined = true),
        JOB(one_server_needs_no_address, 2, SHM, .unjoined = true),
        ALONE(one_rank_meets_nobody),
        ALONE(listens_where_the_table_says),
        JOB(waits_while_the_table_is_written, 2, SHM, .unjoined = true),
        JOB(outlasts_a_half_written_table, 2, SHM, .unjoined = true),
        ALONE(waits_no_longer_than_the_deadline),
        ALONE(refusals),
        ALONE(queries),
    };
    return RUN_JOBS(tests, argv);
}
