/* ThreadSanitizer starts a thread of its own along with a program's first. Having that over with
 * lets the tests count plait's. */
#include <pthread.h>

static void *do_nothing(void *unused)
{
    return unused;
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) == 0)
        pthread_join(thread, NULL);
}
