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

enum { WATCHED = IN_ACCESS | IN_DELETE | IN_MOVED_TO };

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

static const char *file_path(void)
{
    return environment_has(VARIABLE) ? getenv(VARIABLE) : "";
}

/* `part` is dirname or basename, which write to their argument. */
static const char *path_part(char *(*part)(char *), char copy[PATH_MAX])
{
    snprintf(copy, PATH_MAX, "%s", file_path());
    return part(copy);
}

join_watch join_file_watch(void)
{
    char copy[PATH_MAX];
    const int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, path_part(dirname, copy), WATCHED) >= 0)
        return (join_watch){.fd = fd};
    close(fd);
    return (join_watch){.fd = -1};
}

/* True if that uses it up. */
static bool went_away(join_watch *watch)
{
    const bool was_read = watch->is_read;
    watch->is_read = false;
    return was_read;
}

bool join_file_was_used(join_watch *watch)
{
    if (watch->fd < 0)
        return true;
    char copy[PATH_MAX];
    const char *name = path_part(basename, copy);
    _Alignas(struct inotify_event) char events[4096];
    bool was_used = false;
    for (ssize_t bytes; (bytes = read(watch->fd, events, sizeof(events))) > 0;) {
        for (const char *next = events; next < events + bytes;) {
            const struct inotify_event *event = (const void *)next;
            next += sizeof(*event) + event->len;
            if (!(event->mask & WATCHED))
                was_used = true; /* events were lost */
            else if (event->len == 0 || strcmp(event->name, name) != 0)
                continue;
            else if (event->mask & IN_ACCESS)
                watch->is_read = true;
            else
                was_used |= went_away(watch);
        }
    }
    /* What other hosts do to a shared file raises no event. */
    return (access(file_path(), F_OK) != 0 && went_away(watch)) || was_used;
}
