/* The libFuzzer target for rank tables. An input is the file. */
#include "fuzz.h"

#include <plait/rank_table.h>

#include <string.h>

static void require_printable(const char *text)
{
    for (const char *c = text; *c != '\0'; c++)
        REQUIRE((unsigned char)*c >= ' ' && *c != 0x7f);
}

static void check_entry(const plait_rank_entry *e, int servers)
{
    const char *const texts[] = {e->server_id, e->host_ip, e->device_ip, e->backup_ip};
    const int ports[] = {e->host_port, e->device_port, e->backup_port};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        require_printable(texts[i]);
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        REQUIRE(ports[i] >= 0 && ports[i] <= UINT16_MAX);
    REQUIRE(e->server >= 0 && e->server < servers && e->device_id >= -1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    plait_rank_table *table;
    const plait_status status = plait_rank_table_read(file_holding(data, size), &table);
    if (status != PLAIT_OK) {
        REQUIRE(status == PLAIT_ERR_ARG && table == NULL);
        require_printable(plait_last_error());
        return 0;
    }
    const int ranks = plait_rank_table_ranks(table);
    REQUIRE(ranks >= 1 && ranks <= PLAIT_MAX_RANKS);
    for (int rank = 0; rank < ranks; rank++)
        check_entry(plait_rank_table_entry(table, rank), plait_rank_table_servers(table));
    plait_rank_table_free(table);
    return 0;
}
