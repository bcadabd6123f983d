/* Where a job has no unique id, PLAIT_TOKEN or the user's key file decides who may join. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY ".plait/key"

static plait_status join_at(int port, int rank, int size, plait_comm **comm)
{
    plait_unique_id id;
    const plait_status status = plait_unique_id_from_address(text("127.0.0.1:%d", port), &id);
    return status == PLAIT_OK ? plait_comm_init_rank(&id, rank, size, NULL, comm) : status;
}

static unsigned permissions(const char *path)
{
    struct stat file;
    CHECK(stat(path, &file) == 0);
    return file.st_mode & 07777;
}

/* The last process asks for rank 1's place first. It is refused, and the group forms after all. */
static void check_outsider_is_refused(player *me)
{
    const int port = share_free_port(me), outsider = me->size - 1;
    if (me->rank == outsider) {
        FAILS(join_at(port, 1, outsider, &me->comm), PLAIT_ERR_AUTH, "PLAIT_TOKEN");
        CHECK(strstr(plait_last_error(), "sesame") == NULL);
        post(me);
        return;
    }
    await_posts(me, me->rank == 0 ? 0 : 1);
    OK(join_at(port, me->rank, outsider, &me->comm));
    check_usable(me->comm);
}

static void a_wrong_token_is_refused(player *me)
{
    setenv("PLAIT_TOKEN", me->rank == me->size - 1 ? "open sesame!" : "open sesame", true);
    check_outsider_is_refused(me);
    CHECK_EQUAL(count_entries("."), 0); /* with a token, no key file is made */
}

static void another_homes_key_is_refused(player *me)
{
    if (me->rank == me->size - 1) {
        CHECK(mkdir("other", 0700) == 0);
        setenv("HOME", text("%s/other", getenv("HOME")), true);
    }
    check_outsider_is_refused(me);
}

/* All ranks race to make it. */
static void the_key_file_is_made_private(player *me)
{
    umask(0);
    OK(join_at(share_free_port(me), me->rank, me->size, &me->comm));
    CHECK_EQUAL(permissions(KEY), 0600);
    CHECK_EQUAL(permissions(".plait"), 0700);
    CHECK_EQUAL(count_entries(".plait"), 1);
}

static void write_key(const char *contents)
{
    FILE *file = fopen(KEY, "we");
    CHECK(file != NULL && fputs(contents, file) >= 0 && fclose(file) == 0);
}

static plait_status make_id(plait_unique_id *id)
{
    return plait_unique_id_from_address("127.0.0.1:5000", id); /* connects to nothing */
}

static void a_loose_or_damaged_key_file_is_refused(player *me)
{
    (void)me;
    plait_unique_id first, again;
    OK(make_id(&first));
    static const mode_t loose[] = {0640, 0604, 0620, 0602};
    for (size_t i = 0; i < COUNT_OF(loose); i++) {
        CHECK(chmod(KEY, loose[i]) == 0);
        FAILS(make_id(&again), PLAIT_ERR_AUTH, KEY, "chmod 600");
    }
    CHECK(chmod(KEY, 0600) == 0);
    OK(make_id(&again));
    CHECK(memcmp(&first, &again, sizeof(first)) == 0);

    write_key("");
    FAILS(make_id(&again), PLAIT_ERR_AUTH, KEY);
    write_key("short\n");
    FAILS(make_id(&again), PLAIT_ERR_AUTH, KEY);
    CHECK(unlink(KEY) == 0);
    OK(make_id(&again));
    CHECK(memcmp(&first, &again, sizeof(first)) != 0);
}

static void an_editors_line_ends_do_not_change_the_key(player *me)
{
    (void)me;
    plait_unique_id plain, edited;
    OK(make_id(&plain));
    write_key("sixteen letters or more");
    OK(make_id(&plain));
    write_key("\xef\xbb\xbfsixteen letters or more\r\n");
    OK(make_id(&edited));
    CHECK(memcmp(&plain, &edited, sizeof(plain)) == 0);
}

static void with_no_home_the_error_suggests_a_token(player *me)
{
    plait_unique_id id;
    setenv("HOME", text("%s/missing", getenv("HOME")), true);
    FAILS(make_id(&id), PLAIT_ERR_SYSTEM, "PLAIT_TOKEN");
    unsetenv("HOME");
    FAILS(make_id(&id), PLAIT_ERR_AUTH, "PLAIT_TOKEN");
    me->comm = join_new(me, NULL); /* a unique id holds its own secret */
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(a_wrong_token_is_refused, 3, .unjoined = true),
        JOB(another_homes_key_is_refused, 3, TCP4, .unjoined = true),
        JOB(the_key_file_is_made_private, 8, SHM, .unjoined = true),
        ALONE(a_loose_or_damaged_key_file_is_refused),
        ALONE(an_editors_line_ends_do_not_change_the_key),
        ALONE(with_no_home_the_error_suggests_a_token),
    };
    return RUN_JOBS(tests, argv);
}
