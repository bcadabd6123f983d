/* What the test programs share. They know nothing of plait: each is a list of scenes, of which
 * `plait run` has every rank play the one named on the command line. */
#ifndef TESTS_COMPAT_SCENE_H
#define TESTS_COMPAT_SCENE_H

#include "support/random.h"

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define FAIL(...) scene_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

__attribute__((format(printf, 3, 4), noreturn)) void scene_fail(const char *file, int line,
                                                                const char *format, ...);

extern int my_rank, job_size;

/* The numbers after the scene's name. */
long scene_argument(int index);

typedef struct scene {
    const char *name;
    void (*play)(void);
} scene;

/* clang-format off */
#define SCENE(function) {#function, function}
/* clang-format on */

/* Prints "played" if the scene comes to its end. */
int scenes_play(const scene *scenes, size_t count, int argc, char **argv);

/* Through files in the working folder. Collecting waits. */
void publish(const char *name, const void *bytes, size_t count);
void collect(const char *name, void *bytes, size_t count);

/* Waits until all ranks of the job have come to the one of this name. */
void rendezvous(const char *name);

/* Likewise, for the first `ranks` of them. */
void rendezvous_of(int ranks, const char *name);

void nap_us(long microseconds);

bool main_thread_sleeps(void);

/* This process's proxy server; 0 if it has none just now. */
int server_pid(void);

#endif
