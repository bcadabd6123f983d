#include "join_file.h"

#include "args.h"
#include "environment.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define VARIABLE "PLAIT_JOIN_FILE"

static char own_folder[PATH_MAX + 32];

static bool make_folder_in(const char *parent)
{
    char absolute[PATH_MAX]; /* ranks may change their working directory */
    if (realpath(parent, absolute) == NULL)
        return false;
    snprintf(own_folder, sizeof(own_folder), "%s/plait-XXXXXX", absolute);
    if (mkdtemp(own_folder) != NULL)
        return true;
    own_folder[0] = '\0';
    return false;
}

bool join_file_prepare(void)
{
    if (environment_has(VARIABLE))
        return true;
    const char *parent = environment_has("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    if (make_folder_in(parent)) {
        char path[sizeof(own_folder) + 16];
        snprintf(path, sizeof(path), "%s/invitation", own_folder);
        if (setenv(VARIABLE, path, 1) == 0)
            return true;
    }
    complain("cannot make a folder for invitations in '%s': %s; set TMPDIR or " VARIABLE, parent,
             strerror(errno));
    return false;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void join_file_clean_up(void)
{
    if (own_folder[0] != '\0')
        nftw(own_folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* `part` is dirname or basename, which write to their argument. */
static const char *path_part(char *(*part)(char *), char copy[PATH_MAX])
{
    const char *path = getenv(VARIABLE);
    snprintf(copy, PATH_MAX, "%s", path != NULL ? path : "");
    return part(copy);
}

int join_file_watch(void)
{
    char copy[PATH_MAX];
    const int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch < 0 || inotify_add_watch(watch, path_part(dirname, copy), IN_ACCESS) >= 0)
        return watch;
    close(watch);
    return -1;
}

bool join_file_was_read(int watch)
{
    char copy[PATH_MAX];
    const char *name = path_part(basename, copy);
    _Alignas(struct inotify_event) char events[4096];
    bool was_read = watch < 0;
    for (ssize_t bytes; watch >= 0 && (bytes = read(watch, events, sizeof(events))) > 0;) {
        for (const char *next = events; next < events + bytes;) {
            const struct inotify_event *event = (const void *)next;
            const bool lost_track = !(event->mask & IN_ACCESS);
            was_read |= lost_track || (event->len > 0 && strcmp(event->name, name) == 0);
            next += sizeof(*event) + event->len;
        }
    }
    return was_read;
}
