/* GCC's AddressSanitizer does not take its allocator's locks for a fork, so a child hangs if
 * another thread held one, as one that is starting often does. In that build alone, a fork
 * therefore waits until the other threads sleep. */
#include <dirent.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MS = 2000 };

static bool is_awake(long thread)
{
    char text[256];
    snprintf(text, sizeof(text), "/proc/self/task/%ld/stat", thread);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    const char *name_end = fgets(text, sizeof(text), file) != NULL ? strrchr(text, ')') : NULL;
    fclose(file);
    return name_end != NULL && (name_end[2] == 'R' || name_end[2] == 'D');
}

static bool is_another_awake(void)
{
    DIR *threads = opendir("/proc/self/task");
    if (threads == NULL)
        return false;
    bool is = false;
    for (const struct dirent *entry; !is && (entry = readdir(threads)) != NULL;) {
        const long thread = strtol(entry->d_name, NULL, 10);
        is = thread > 0 && thread != gettid() && is_awake(thread);
    }
    closedir(threads);
    return is;
}

static void await_calm(void)
{
    for (int waited_ms = 0; waited_ms < PATIENCE_MS && is_another_awake(); waited_ms++)
        usleep(1000);
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(await_calm, NULL, NULL);
}
