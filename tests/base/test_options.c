/* PLAIT_* variables: a slip in a name or a value is reported, with what was meant. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static plait_status init_with(const char *name, const char *value)
{
    note("%s=%s", name, value);
    setenv(name, value, true);
    plait_comm *comm;
    const plait_status status = plait_comm_init_env(NULL, &comm);
    unsetenv(name);
    if (status != PLAIT_OK)
        return status;
    check_usable(comm);
    return plait_comm_destroy(comm);
}

static void bad_values_are_refused(player *me)
{
    (void)me;
    static const struct {
        const char *name, *value, *remedy;
    } slips[] = {
        {"PLAIT_TIMEOUT_MS", "10s", "whole number"},
        {"PLAIT_TIMEOUT_MS", "0", "whole number"},
        {"PLAIT_TIMEOUT_MS", "-5", "whole number"},
        {"PLAIT_TIMEOUT_MS", "18446744073709551617", "whole number"},
        {"PLAIT_ORDER", "stric", "strict"},
        {"PLAIT_ORDER", "stable,strict", "one of"},
        {"PLAIT_TRANSPORTS", "shm,udp", "tcp"},
        {"PLAIT_TRANSPORTS", ",", "tcp"},
        {"PLAIT_IP_VERSION", "5", "6"},
        {"PLAIT_ALGORITHM", "rings", "tree"},
        {"PLAIT_KERNELS", "sse", "plain"},
        {"PLAIT_LOG", "verbose", "debug"},
        {"PLAIT_SIZE", "0", "whole number"},
    };
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        FAILS(init_with(slips[i].name, slips[i].value), PLAIT_ERR_ARG, slips[i].name,
              slips[i].value, slips[i].remedy);
    OK(init_with("PLAIT_ORDER", "")); /* empty means unset */
}

static void kernels_that_the_cpu_lacks_are_refused(player *me)
{
    (void)me;
#ifdef __aarch64__
    const char *foreign = "avx2";
#else
    const char *foreign = "neon";
#endif
    FAILS(init_with("PLAIT_KERNELS", foreign), PLAIT_ERR_ARG, "PLAIT_KERNELS", foreign);
}

static void an_interface_that_does_not_exist_is_refused(player *me)
{
    (void)me;
    FAILS(init_with("PLAIT_IFNAME", "=l"), PLAIT_ERR_ARG, "PLAIT_IFNAME");
    FAILS(init_with("PLAIT_IFNAME", "no-such"), PLAIT_ERR_ARG, "PLAIT_IFNAME", "no-such");
    OK(init_with("PLAIT_IFNAME", "=no-such,lo"));
}

static void mistyped_names_are_refused(player *me)
{
    (void)me;
    static const char *const slips[][2] = {
        {"PLAIT_TIMEOUT", "PLAIT_TIMEOUT_MS"}, {"PLAIT_TRANSPORT", "PLAIT_TRANSPORTS"},
        {"PLAIT_ODRER", "PLAIT_ORDER"},        {"PLAIT_token", "PLAIT_TOKEN"},
        {"PLAIT_IF_NAME", "PLAIT_IFNAME"},
    };
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        FAILS(init_with(slips[i][0], "1"), PLAIT_ERR_ARG, slips[i][0], slips[i][1]);
}

/* Counts the lines with `words` that init writes to standard error. */
static int logged_with(const char *name, const char *value, const char *words)
{
    const int kept = dup(STDERR_FILENO);
    const int log = open("log", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK(kept >= 0 && log >= 0 && dup2(log, STDERR_FILENO) >= 0);
    const plait_status status = init_with(name, value);
    dup2(kept, STDERR_FILENO);
    close(kept);
    close(log);
    OK(status);
    return count_lines("log", words);
}

static void unknown_names_only_get_a_warning(player *me)
{
    (void)me;
    CHECK_EQUAL(logged_with("PLAIT_ORDER", "strict", ""), 0);
    CHECK_EQUAL(logged_with("PLAIT_CHECKOUT", "x", "PLAIT_CHECKOUT"), 1);
    setenv("PLAIT_LOG", "off", true);
    CHECK_EQUAL(logged_with("PLAIT_CHECKOUT", "x", ""), 0);
}

#define SECRET "not for anyone's eyes"

/* One line for each fact. */
static void write_fact(const plait_fact *fact, void *facts)
{
    CHECK(strstr(fact->value, SECRET) == NULL && strstr(fact->help, SECRET) == NULL);
    CHECK(strcmp(fact->section, "options") != 0 || *fact->help != '\0');
    dprintf(*(int *)facts, "%s %s=%s\n", fact->section, fact->name, fact->value);
}

static plait_status describe_to(const char *path)
{
    int facts = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const plait_status status = plait_describe(write_fact, &facts);
    close(facts);
    return status;
}

static void describe_shows_values_but_no_secret(player *me)
{
    (void)me;
    setenv("PLAIT_TOKEN", SECRET, true);
    const int descriptors = count_descriptors();
    OK(describe_to("facts"));
    static const char *const expected[] = {
        "cpu features=",          "links shm=",           "links tcp=",
        "devices host=",          "options PLAIT_TOKEN=", "options PLAIT_ORDER=stable",
        "options PLAIT_IFNAME=lo"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        note("%s", expected[i]);
        CHECK_EQUAL(count_lines("facts", expected[i]), 1);
    }
    CHECK(count_descriptors() == descriptors && count_threads() == 1);

    setenv("PLAIT_ORDER", "fastest", true);
    FAILS(describe_to("facts"), PLAIT_ERR_ARG, "PLAIT_ORDER");
    CHECK_EQUAL(count_lines("facts", "options PLAIT_ORDER=fastest"), 1);
    FAILS(plait_describe(NULL, NULL), PLAIT_ERR_ARG, "visit");
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(bad_values_are_refused),
        ALONE(kernels_that_the_cpu_lacks_are_refused),
        ALONE(an_interface_that_does_not_exist_is_refused),
        ALONE(mistyped_names_are_refused),
        ALONE(unknown_names_only_get_a_warning),
        ALONE(describe_shows_values_but_no_secret),
    };
    return RUN_JOBS(tests, argv);
}
