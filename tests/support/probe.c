#include "probe.h"

#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder != NULL);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}

int count_descriptors(void)
{
    return count_entries("/proc/self/fd") - 1; /* one is for reading the folder */
}

int count_threads(void)
{
    return count_entries("/proc/self/task");
}

int count_lines(const char *path, const char *words)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return 0;
    int count = 0;
    for (char line[1024]; fgets(line, sizeof(line), file) != NULL;)
        count += strstr(line, words) != NULL;
    fclose(file);
    return count;
}

unsigned long long read_field(const char *path, const char *field, int base)
{
    FILE *file = fopen(path, "re");
    CHECK(file != NULL);
    for (char line[1024]; fgets(line, sizeof(line), file) != NULL;) {
        if (strncmp(line, field, strlen(field)) == 0) {
            fclose(file);
            return strtoull(line + strlen(field), NULL, base);
        }
    }
    FAIL("%s has no %s", path, field);
}

/* A sanitizer replaces malloc, and then defines this. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

size_t heap_in_use(void)
{
    if (__sanitizer_get_current_allocated_bytes != NULL)
        return __sanitizer_get_current_allocated_bytes();
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

int reserve_port(void)
{
    const int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1, no = 0;
    struct sockaddr_in6 address = {.sin6_family = AF_INET6};
    socklen_t length = sizeof(address);
    CHECK(setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no)) == 0);
    CHECK(bind(fd, (struct sockaddr *)&address, length) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    return ntohs(address.sin6_port);
}

bool process_is_stopped(pid_t pid)
{
    DIR *threads = opendir(text("/proc/%d/task", pid));
    CHECK(threads != NULL);
    bool stopped = true;
    for (const struct dirent *entry; stopped && (entry = readdir(threads)) != NULL;)
        stopped = entry->d_name[0] == '.' ||
                  count_lines(text("/proc/%d/task/%s/status", pid, entry->d_name), "(stopped)") > 0;
    closedir(threads);
    return stopped;
}

void check_child_succeeds(pid_t child)
{
    CHECK(child > 0);
    int status;
    while (waitpid(child, &status, 0) < 0)
        CHECK_EQUAL(errno, EINTR);
    if (status != 0)
        FAIL("a child process ended with wait status 0x%x", status);
}

void run_program(const char *const *words)
{
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        execvp(words[0], (char *const *)words);
        FAIL("cannot run %s: %s", words[0], strerror(errno));
    }
    check_child_succeeds(child);
}
