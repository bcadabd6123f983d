#include "doubles/use.h"

#include "support/check.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

bool is_on_real_gpu(void)
{
    const char *backend = getenv("TEST_BACKEND");
    return backend != NULL && strcmp(backend, "cuda") == 0;
}

void *use_double(const char *file)
{
    if (is_on_real_gpu())
        return NULL;
    void *handle = dlopen(text("%s/%s", DOUBLES_FOLDER, file), RTLD_NOW);
    if (handle == NULL)
        FAIL("cannot load the double: %s", dlerror());
    return handle;
}
