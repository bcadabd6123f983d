#include "descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number that `text` starts with; 0 if there is none. */
static pid_t to_pid(const char *text)
{
    return (pid_t)strtol(text, NULL, 10);
}

/* A /proc of another PID namespace would name strangers. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && to_pid(self) == getpid();
}

/* 0 if the process has no parent or is gone. */
static pid_t parent_of(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    char text[128] = "";
    const ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);

    /* "pid (name) state parent ...", where the name may hold anything. */
    const char *name_end = length > 0 ? strrchr(text, ')') : NULL;
    const size_t skipped = strlen(") S ");
    return name_end != NULL && strlen(name_end) > skipped ? to_pid(name_end + skipped) : 0;
}

static bool descends_from(pid_t ancestor, pid_t pid)
{
    do
        pid = parent_of(pid);
    while (pid != 0 && pid != ancestor);
    return pid == ancestor;
}

int signal_descendants(int number)
{
    DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
    if (proc == NULL)
        return 0;
    const pid_t self = getpid();
    int signalled = 0;
    for (const struct dirent *entry; (entry = readdir(proc)) != NULL;) {
        const pid_t pid = to_pid(entry->d_name);
        if (pid > 0 && descends_from(self, pid) && kill(pid, number) == 0)
            signalled++;
    }
    closedir(proc);
    return signalled;
}
