#include "base/options.h"

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"

#include <plait/comm.h>
#include <plait/device.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "PLAIT_"

typedef enum option_type { TEXT, SECRET, NUMBER, ONE_OF, SOME_OF } option_type;

typedef struct option_row {
    const char *name, *fallback;
    option_type type;
    const char *help;
    const char *choices;
    uint64_t min, max;
} option_row;

static const option_row rows[OPTION_COUNT] = {
    [OPTION_TIMEOUT_MS] = {"PLAIT_TIMEOUT_MS", "600000", NUMBER,
                           "Deadline of each operation, and of forming a group, in milliseconds",
                           .min = 1, .max = TIMEOUT_MS_MAX},
    [OPTION_SILENCE_MS] = {"PLAIT_SILENCE_MS", "10000", NUMBER,
                           "Milliseconds with no heartbeat after which a rank counts as stopped or "
                           "cut off; 0 for never",
                           .max = TIMEOUT_MS_MAX},
    [OPTION_ORDER] = {"PLAIT_ORDER", "stable", ONE_OF, "Order in which reductions fold",
                      .choices = "stable, strict, any"},
    [OPTION_TRANSPORTS] = {"PLAIT_TRANSPORTS", "shm,ucx,tcp", SOME_OF,
                           "Links that may join processes, with commas between",
                           .choices = "shm, ucx, tcp"},
    [OPTION_IFNAME] =
        {"PLAIT_IFNAME", "", TEXT,
         .help = "Network interfaces, by prefix: eth,ib; a leading = means exact names, and "
                 "a leading ^ means all but these"},
    [OPTION_BACKUP_IFNAME] =
        {"PLAIT_BACKUP_IFNAME", "", TEXT,
         .help =
             "The interface of a second path, for when the first fails; written like PLAIT_IFNAME"},
    [OPTION_IP_VERSION] = {"PLAIT_IP_VERSION", "any", ONE_OF,
                           "Which of the interfaces' addresses to use", .choices = "any, 4, 6"},
    [OPTION_ROOT] = {"PLAIT_ROOT", "", TEXT,
                     .help = "host:port where rank 0 meets the others, if the launcher gives none"},
    [OPTION_TOKEN] = {"PLAIT_TOKEN", "", SECRET,
                      .help = "The job's secret, the same on every host; else ~/.plait/key serves"},
    [OPTION_JOIN_FILE] = {"PLAIT_JOIN_FILE", "", TEXT,
                          .help = "The file in which a group leaves invitations for newcomers"},
    [OPTION_TRACE_PREFIX] =
        {"PLAIT_TRACE_PREFIX", "", TEXT,
         .help = "Where the flight recorder dumps on failure: a path, to which the rank is added"},
    [OPTION_TRACE_ENTRIES] = {"PLAIT_TRACE_ENTRIES", "2048", NUMBER,
                              "Operations that the flight recorder remembers", .min = 16,
                              .max = 1 << 20},
    [OPTION_ALGORITHM] = {"PLAIT_ALGORITHM", "auto", ONE_OF,
                          "Runs collectives over links, with this algorithm where it applies",
                          .choices = "auto, direct, split, doubling, ring, tree, chain"},
    [OPTION_KERNELS] = {"PLAIT_KERNELS", "auto", ONE_OF,
                        "Instruction set of reductions and products",
                        .choices = "auto, plain, avx2, avx512, neon"},
    [OPTION_MATMUL_THREADS] = {"PLAIT_MATMUL_THREADS", "0", NUMBER,
                               "Threads of a matrix product; 0 for the rank's share of the cores",
                               .max = 256},
    [OPTION_LOG] = {"PLAIT_LOG", "warn", ONE_OF, "How much is written to standard error",
                    .choices = "off, warn, info, debug"},
    [OPTION_PROXY] = {"PLAIT_PROXY", "0", NUMBER,
                      "1 has the NCCL drop-in move data in a server that can be killed", .max = 1},
    [OPTION_PROXY_MAX_RESTARTS] = {"PLAIT_PROXY_MAX_RESTARTS", "16", NUMBER,
                                   "Restarts of servers in a row, after which a call fails",
                                   .max = 1000000},
    [OPTION_PROXY_SILENCE_MS] = {"PLAIT_PROXY_SILENCE_MS", "2000", NUMBER,
                                 "Milliseconds with no heartbeat after which a server is replaced",
                                 .min = 20, .max = 86400000},
    [OPTION_HOST_DEVICES] = {"PLAIT_HOST_DEVICES", "", NUMBER,
                             "Host devices, dealt in turn over the NUMA nodes; else one for each",
                             .min = 1, .max = PLAIT_MAX_DEVICES},
    [OPTION_RANK] = {"PLAIT_RANK", "", NUMBER, "This process's rank; set by plait run",
                     .max = PLAIT_MAX_RANKS - 1},
    [OPTION_SIZE] = {"PLAIT_SIZE", "", NUMBER, "Ranks in the job; set by plait run", .min = 1,
                     .max = PLAIT_MAX_RANKS},
    [OPTION_LOCAL_RANK] = {"PLAIT_LOCAL_RANK", "", NUMBER,
                           "This process's place on its host; set by plait run",
                           .max = PLAIT_MAX_RANKS - 1},
    [OPTION_LOCAL_SIZE] = {"PLAIT_LOCAL_SIZE", "", NUMBER, "Ranks on this host; set by plait run",
                           .min = 1, .max = PLAIT_MAX_RANKS},
    [OPTION_JOB_ID] = {"PLAIT_JOB_ID", "", TEXT,
                       .help = "Tells one job from another; set by plait run on a single host"},
    [OPTION_RESTARTS] = {"PLAIT_RESTARTS", "0", NUMBER,
                         "How often this rank has been replaced; set by plait run",
                         .max = UINT32_MAX},
};

const char *option_text(option which)
{
    const char *value = getenv(rows[which].name);
    return value != NULL && *value != '\0' ? value : rows[which].fallback;
}

bool option_is_set(option which)
{
    return option_text(which) != rows[which].fallback;
}

uint64_t option_number(option which)
{
    return strtoull(option_text(which), NULL, 10);
}

int option_choice(option which)
{
    const char *value = option_text(which);
    return text_find_item(rows[which].choices, value, strlen(value));
}

bool option_includes(option which, const char *word)
{
    return text_find_item(option_text(which), word, strlen(word)) >= 0;
}

static bool all_among(const char *words, const char *choices)
{
    const char *word;
    size_t length;
    bool any = false;
    for (; text_next_item(&words, &word, &length); any = true)
        if (text_find_item(choices, word, length) < 0)
            return false;
    return any;
}

static plait_status check_value(option which)
{
    const option_row *row = &rows[which];
    const char *value = option_text(which);
    uint64_t number;
    if (*value == '\0')
        return PLAIT_OK;
    if (row->type == NUMBER && !(text_to_number(value, row->max, &number) && number >= row->min))
        return fail(PLAIT_ERR_ARG,
                    "%s is \"%.80s\"; set it to a whole number from %" PRIu64 " to %" PRIu64,
                    row->name, value, row->min, row->max);
    if ((row->type == ONE_OF && option_choice(which) < 0) ||
        (row->type == SOME_OF && !all_among(value, row->choices)))
        return fail(PLAIT_ERR_ARG, "%s is \"%.80s\"; set it to %s of: %s", row->name, value,
                    row->type == ONE_OF ? "one" : "one or more", row->choices);
    return PLAIT_OK;
}

enum { NAME_BYTES = 64 };

/* Insertions, deletions, changes and swaps of neighbours; case counts for nothing. */
static size_t edit_distance(const char *typed, const char *known)
{
    const size_t n = strlen(typed), m = strlen(known);
    uint8_t d[NAME_BYTES][NAME_BYTES];
    for (size_t i = 0; i <= n; i++) {
        for (size_t j = 0; j <= m; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            const int letter = toupper((unsigned char)typed[i - 1]);
            d[i][j] = min_size(min_size(d[i - 1][j], d[i][j - 1]) + 1,
                               d[i - 1][j - 1] + (letter != known[j - 1]));
            if (i > 1 && j > 1 && letter == known[j - 2] && typed[i - 2] == known[j - 1])
                d[i][j] = min_size(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[n][m];
}

/* Other unknown names only get a warning: PLAIT_HOME, say, may be the user's own. */
static plait_status check_name(const char *name)
{
    const char *meant = NULL;
    size_t closest = SIZE_MAX;
    for (const option_row *row = rows; row < rows + OPTION_COUNT; row++) {
        if (strcmp(name, row->name) == 0)
            return PLAIT_OK;
        const size_t distance = edit_distance(name, row->name);
        if (distance < closest && distance <= (strlen(row->name) - strlen(PREFIX)) / 3)
            meant = row->name, closest = distance;
    }
    if (meant != NULL)
        return fail(PLAIT_ERR_ARG,
                    "%s is not an option; did you mean %s? `plait info` lists them all", name,
                    meant);
    log_warn("%s is not an option and has no effect; `plait info` lists them all", name);
    return PLAIT_OK;
}

plait_status options_check(void)
{
    plait_status status = PLAIT_OK;
    for (option which = 0; which < OPTION_COUNT && status == PLAIT_OK; which++)
        status = check_value(which);
    if (status == PLAIT_OK)
        log_threshold = option_choice(OPTION_LOG);

    for (char **entry = environ; entry != NULL && *entry != NULL && status == PLAIT_OK; entry++) {
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char name[NAME_BYTES];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        status = check_name(name);
    }
    return status;
}

void options_describe(plait_fact_visitor *visit, void *context)
{
    for (option which = 0; which < OPTION_COUNT; which++) {
        const option_row *row = &rows[which];
        char value[256], help[256] = "";
        text_copy_printable(value, sizeof(value), option_text(which));
        text_append(help, sizeof(help), "%s", row->help);
        if (row->choices != NULL)
            text_append(help, sizeof(help), " (%s)", row->choices);
        const bool hidden = row->type == SECRET && *value != '\0';
        visit(&(plait_fact){"options", row->name, hidden ? "(set)" : value, help}, context);
    }
}
