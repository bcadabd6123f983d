#include "scene.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int my_rank, job_size;

static int argument_count;
static char **arguments;

void scene_fail(const char *file, int line, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

long scene_argument(int index)
{
    CHECK(index < argument_count);
    return strtol(arguments[index], NULL, 10);
}

static int variable(const char *name)
{
    const char *text = getenv(name);
    CHECK(text != NULL);
    return (int)strtol(text, NULL, 10);
}

int scenes_play(const scene *scenes, size_t count, int argc, char **argv)
{
    my_rank = variable("PLAIT_RANK"), job_size = variable("PLAIT_SIZE");
    argument_count = argc - 2, arguments = argv + 2;
    for (size_t i = 0; i < count && argc > 1; i++) {
        if (strcmp(scenes[i].name, argv[1]) == 0) {
            scenes[i].play();
            puts("played");
            return EXIT_SUCCESS;
        }
    }
    FAIL("name a scene");
}

void publish(const char *name, const void *bytes, size_t count)
{
    char draft[128];
    snprintf(draft, sizeof(draft), "%s.draft", name);
    FILE *file = fopen(draft, "wb");
    CHECK(file != NULL && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
    CHECK(rename(draft, name) == 0);
}

void collect(const char *name, void *bytes, size_t count)
{
    FILE *file;
    for (int naps = 0; (file = fopen(name, "rb")) == NULL; naps++) {
        CHECK(naps < 60000);
        nap_us(1000);
    }
    CHECK(fread(bytes, 1, count, file) == count && fclose(file) == 0);
}

void rendezvous(const char *name)
{
    rendezvous_of(job_size, name);
}

void rendezvous_of(int ranks, const char *name)
{
    char path[128], mark = 0;
    snprintf(path, sizeof(path), "%s.%d", name, my_rank);
    publish(path, &mark, 1);
    for (int r = 0; r < ranks; r++) {
        snprintf(path, sizeof(path), "%s.%d", name, r);
        collect(path, &mark, 1);
    }
}

void nap_us(long microseconds)
{
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

enum { STAT_BYTES = 128 };

/* "pid (name) state parent ..." */
static const char *read_stat(const char *pid, char text[STAT_BYTES])
{
    char path[300];
    snprintf(path, sizeof(path), "/proc/%s/stat", pid);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return "";
    const char *line = fgets(text, STAT_BYTES, file);
    fclose(file);
    return line != NULL ? line : "";
}

bool main_thread_sleeps(void)
{
    char text[STAT_BYTES];
    return strstr(read_stat("self", text), ") S ") != NULL;
}

static bool is_our_server(const char *pid)
{
    static const char name[] = " (plait-proxy) ";
    char text[STAT_BYTES];
    const char *found = strstr(read_stat(pid, text), name);
    return found != NULL && found[strlen(name)] != 'Z' &&
           strtol(found + strlen(name) + 1, NULL, 10) == getpid();
}

int server_pid(void)
{
    DIR *all = opendir("/proc");
    CHECK(all != NULL);
    int pid = 0;
    for (const struct dirent *entry; pid == 0 && (entry = readdir(all)) != NULL;)
        if (entry->d_name[0] <= '9' && entry->d_name[0] > '0' && is_our_server(entry->d_name))
            pid = (int)strtol(entry->d_name, NULL, 10);
    closedir(all);
    return pid;
}
