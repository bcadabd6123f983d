/* Puts a double in the place of a vendor's library. */
#ifndef TESTS_DOUBLES_USE_H
#define TESTS_DOUBLES_USE_H

#include "doubles/machine.h"

/* Loads a file of the build's doubles folder, such as "libcuda.so.1", so that plait finds it under
 * that name. Call it before plait looks. Returns a handle for dlsym. */
void *use_double(const char *file);

/* Whether TEST_BACKEND is "cuda". Then use_double does nothing, and the real libraries serve. */
bool is_on_real_gpu(void);

#endif
